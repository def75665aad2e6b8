import struct

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nerfdets_ns.formats import images
from nerfdets_ns.messages import DataError
from tests.formats.writers import color, encoded


@pytest.mark.parametrize(("suffix", "error"), [(".png", 0), (".jpg", 8)])
def test_colour_one_pixel_wide_survives_writing(tmp_path, suffix, error):
    image = color(0)
    image[:, ::2] = (200, 30, 30)
    images.write_image(tmp_path / f"image{suffix}", image)
    assert_allclose(images.read_color(tmp_path / f"image{suffix}").astype(int), image, atol=error)


def test_depth_keeps_millimetres_and_what_does_not_fit_becomes_unknown(tmp_path):
    images.write_image(tmp_path / "depth.png", images.to_millimetres(np.array([[1.2344, 65.535, 66, -1, np.nan]])))
    assert_array_equal(images.read_depth(tmp_path / "depth.png"), [[1234, 65535, 0, 0, 0]])


def test_an_exif_turn_is_not_applied():
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    plain = encoded(color(0), ".jpg")
    turned = plain[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + plain[2:]
    assert images.decode_color(turned, "photo").shape == color(0).shape


@pytest.mark.parametrize("decode", [images.decode_color, images.decode_depth])
@pytest.mark.parametrize("data", [b"", b"<html>", encoded(color(0), ".png")[:60]], ids=["empty", "page", "cut"])
def test_undecodable_data_is_named(decode, data):
    with pytest.raises(DataError, match="frame 7"):
        decode(data, "frame 7")


def test_a_cut_photo_is_named_when_its_depth_needs_its_turn(tmp_path):
    whole = encoded(np.random.default_rng(0).integers(256, size=(80, 60, 3), dtype=np.uint8), ".png")
    (photo := tmp_path / "photo.png").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(DataError, match=r"photo\.png: the image is damaged"):
        images.turned_like_photo(np.ones((60, 80)), tmp_path / "depth.png", photo, (60, 80))


def test_a_picture_is_not_taken_for_depth():
    with pytest.raises(DataError, match="16-bit"):
        images.decode_depth(encoded(color(0), ".png"), "depth")


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.uint8([[[0, 0, 9], [0, 0, 0]]]), [[9, 0, 0, 255], [0, 0, 0, 255]]),
        (np.uint8([[7, 0]]), [[7, 7, 7, 255], [0, 0, 0, 255]]),
        (np.uint16([[[0, 257, 65535, 128 * 257]]]), [[255, 1, 0, 128]]),
    ],
)
def test_any_png_gives_rgba(tmp_path, stored, expected):
    cv2.imwrite(str(tmp_path / "image.png"), stored)
    assert images.read_rgba(tmp_path / "image.png").tolist() == [expected]


def test_a_jpeg_mask_has_no_ripples(tmp_path):
    disc = cv2.circle(np.zeros((40, 40), np.uint8), (20, 20), 13, 255, -1)
    cv2.imwrite(str(tmp_path / "mask.jpg"), disc)
    assert_array_equal(images.read_mask(tmp_path / "mask.jpg"), disc > 0)


def test_exr_depth_has_0_on_the_background(tmp_path):
    images.write_exr_depth(tmp_path / "depth.exr", np.array([[3.001, 0, np.inf, np.nan, -1, 65504]]))
    assert_allclose(images.read_exr_depth(tmp_path / "depth.exr"), [[3.001, 0, 0, 0, 0, 0]], atol=0.001)


@pytest.mark.parametrize("length", [0, 50, -20])
def test_a_cut_exr_is_named_and_prints_nothing(tmp_path, capfd, length):
    images.write_exr_depth(path := tmp_path / "depth.exr", np.ones((40, 40)))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(DataError, match=r"depth\.exr"):
        images.read_exr_depth(path)
    assert not capfd.readouterr().out
