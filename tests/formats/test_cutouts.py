import cv2
import numpy as np
import pytest

from nerfdets_ns.data.objects import on_black
from nerfdets_ns.formats.cutouts import cut_out
from nerfdets_ns.formats.images import write_image
from tests.formats import spheres

BACKGROUNDS = [(0, 0, 0), (255, 255, 255), (128, 128, 128), (0, 177, 64)]


def ring_on(background):
    """With soft edges, and a speck of the background's own colour. Returns the photo, and the truth on black."""
    cover = cv2.resize(cv2.circle(np.zeros((800, 800), np.uint8), (400, 400), 220, 255, 160), (100, 100), None, 0, 0, 3)
    paint = np.dstack(np.broadcast_arrays(200.0, np.linspace(20, 90, 100), np.linspace(150, 240, 100)[:, None]))
    paint[50, 22:24] = background
    share = cover[..., None] / 255
    photo = (share * paint + (1 - share) * background).round().astype(np.uint8)
    return photo, np.dstack([share * paint, cover])


def as_a_render(folder, photo, suffix):
    spheres.write_100(folder, [0], with_depth=False).joinpath("render/images/r_0.png").unlink()
    write_image(folder / f"render/images/r_0{suffix}", photo)
    return spheres.only_object(folder).shots.frames.rgba(0)


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_a_plain_background_leaves_no_fringe_and_no_pinhole(tmp_path, caplog, background):
    photo, truth = ring_on(background)
    rgba = as_a_render(tmp_path, photo, ".png")
    assert ((rgba[..., 3] > 0) == (truth[..., 3] > 0)).mean() > 0.999 and rgba[50, 22, 3] == 255
    assert abs(on_black(rgba) - truth).max() < 24 and not caplog.text
    assert (cut_out(photo, None, "a capture's photo") == rgba).all()


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_a_jpegs_ripples_are_background(tmp_path, background):
    photo, truth = ring_on(background)
    assert ((as_a_render(tmp_path, photo, ".jpg")[..., 3] > 127) == (truth[..., 3] > 127)).mean() > 0.995


def test_a_photo_on_black_keeps_every_value(tmp_path):
    photo = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    photo[::5] = photo[:, ::5] = photo[-1] = photo[:, -1] = 0
    assert (on_black(as_a_render(tmp_path, photo, ".png"))[..., :3] == photo).all()


def test_a_grainy_background_is_left_to_grabcut(tmp_path, caplog):
    photo, truth = ring_on((120, 120, 120))
    rgba = as_a_render(tmp_path, photo + np.random.default_rng(0).integers(9, size=photo.shape, dtype=np.uint8), ".png")
    assert "GrabCut" in caplog.text and ((rgba[..., 3] > 127) == (truth[..., 3] > 127)).mean() > 0.95
