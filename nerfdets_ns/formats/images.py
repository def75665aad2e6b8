"""Colour and depth images. OpenCV's BGR order goes no further than this module."""

import io
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Float, Integer, Shaped, UInt8, UInt16
from PIL import Image

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.reading import accessing, parsing, read_bytes
from nerfdets_ns.messages import DataError

MILLIMETRES_PER_METRE = 1000
EXR_BACKGROUND = 65504
"""The largest half float, which Blender writes where a ray meets nothing."""
EXR_FARTHEST = 1e4
PALETTE_SAMPLES = 20_000

_NOT_DEPTH = "this is not a depth image. Store depth as a 16-bit grey PNG, in millimetres."
_DAMAGED = "the image is damaged, or is neither JPEG nor PNG. Copy or download it again."
_TOO_LARGE = "the image has over 178 megapixels, which is the limit. Shrink it."
_JPEG_OPTIONS = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)
_PNG_OPTIONS = (cv2.IMWRITE_PNG_COMPRESSION, 1)
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
_EXIF_ORIENTATION, _EXIF_SIDEWAYS = 0x0112, (5, 6, 7, 8)
_EXIF_ANTICLOCKWISE_TURNS = {6: -1, 8: 1}
_JPEG_START = b"\xff\xd8"


def decode_color(data: bytes, source: str | Path) -> UInt8[np.ndarray, "height width 3"]:
    """RGB. `source` names the data in errors."""
    # Cameras describe the pixels as they are stored, so an EXIF turn must not be applied.
    return cv2.cvtColor(_decode(data, source, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION), cv2.COLOR_BGR2RGB)


def decode_halved(data: bytes, source: str | Path) -> UInt8[np.ndarray, "half_height half_width 3"] | None:
    """RGB at half its size, which only a JPEG gives without being decoded whole."""
    if not data.startswith(_JPEG_START):
        return None
    return cv2.cvtColor(_decode(data, source, _REDUCED[2] | cv2.IMREAD_IGNORE_ORIENTATION), cv2.COLOR_BGR2RGB)


def decode_depth(data: bytes, source: str | Path) -> UInt16[np.ndarray, "height width"]:
    depth = _decode(data, source, cv2.IMREAD_UNCHANGED)
    if depth.dtype != np.uint16 or depth.ndim != 2:
        raise DataError(f"{source}: {_NOT_DEPTH}")
    return depth


def read_color(path: Path) -> UInt8[np.ndarray, "height width 3"]:
    return decode_color(read_bytes(path), path)


def read_depth(path: Path) -> UInt16[np.ndarray, "height width"]:
    return decode_depth(read_bytes(path), path)


def read_photo(path: Path, shape: tuple[int, int], long_side: int) -> UInt8[np.ndarray, "height width 3"]:
    """RGB in the proportions of `shape`, its camera's width and height. A JPEG may shrink towards `long_side`."""
    data = read_bytes(path)
    with _photo_header(data, path) as header:
        size, by_exif = _photo_size(header, path, shape)
    # JPEG decodes faster at a fraction of its size, but a last part block would shift the picture.
    fits = [factor for factor in _REDUCED if max(size) >= factor * long_side and not any(np.mod(size, factor))]
    flags = _REDUCED[fits[0]] if fits and data.startswith(_JPEG_START) else cv2.IMREAD_COLOR
    image = _decode_unlimited(data, path, flags if by_exif else flags | cv2.IMREAD_IGNORE_ORIENTATION)
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def read_photo_size(path: Path, shape: tuple[int, int]) -> tuple[int, int]:
    """The width and height of what `read_photo` reads, before any shrinking."""
    with _photo_header(read_bytes(path), path) as header:
        return _photo_size(header, path, shape)[0]


def read_mask(path: Path) -> UInt8[np.ndarray, "height width"]:
    """0 where the pixel is to be ignored."""
    data = read_bytes(path)
    mask = _decode(data, path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    # JPEG leaves faint ripples around every edge.
    return (mask > (mask.max() // 2 if data.startswith(_JPEG_START) else 0)).astype(np.uint8)


def read_alpha(path: Path) -> UInt8[np.ndarray, "height width"] | None:
    """None if nothing in the image is transparent."""
    data = read_bytes(path)
    if data.startswith(_JPEG_START):
        return None
    image = _decode_8_bit(data, path)
    return image[..., 3].copy() if image.shape[2:] == (4,) and image[..., 3].min() < 255 else None


def turned_like_photo(
    image: Shaped[np.ndarray, "height width"], path: Path, photo: Path, shape: tuple[int, int]
) -> Shaped[np.ndarray, "rows columns"]:
    """A mask or depth map the way round of `read_photo`'s image. Some tools apply a photo's EXIF turn, and some not."""
    height, width = image.shape
    if (width - height) * (shape[0] - shape[1]) >= 0:
        return image
    with _photo_header(read_bytes(photo), photo) as header:
        _, by_exif = _photo_size(header, photo, shape)
        turns = _EXIF_ANTICLOCKWISE_TURNS.get(header.getexif().get(_EXIF_ORIENTATION, 1))
    if turns is None:
        raise DataError(
            f"{path}: it is {width} x {height}, but its camera is for {shape[0]} x {shape[1]}. Turn it as its photo is."
        )
    return np.ascontiguousarray(np.rot90(image, turns if by_exif else -turns))


def read_any_depth(path: Path) -> Float[np.ndarray, "height width"]:
    """The numbers in a 16-bit or 32-bit image or a NumPy file, with 0 for those that are no depth."""
    if path.suffix.lower() == ".exr":
        return read_exr_depth(path)
    if path.suffix.lower() == ".npy":
        with parsing(path, "a NumPy array"):
            depth = np.load(path, allow_pickle=False).astype(np.float32)
        depth = depth[..., 0] if depth.shape[2:] == (1,) else depth
    else:
        depth = _decode(read_bytes(path), path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    if depth.dtype == np.uint8 or depth.ndim != 2 or not depth.size:
        raise DataError(f"{path}: {_NOT_DEPTH}")
    return np.where(np.isfinite(depth) & (depth > 0), depth, 0).astype(np.float32)


def read_rgba(path: Path) -> UInt8[np.ndarray, "height width 4"]:
    """With straight alpha, which is 255 if the file has none."""
    image = _decode_8_bit(read_bytes(path), path)
    if image.shape[2:] == (4,):
        return cv2.cvtColor(image, cv2.COLOR_BGRA2RGBA)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGBA if image.ndim == 2 else cv2.COLOR_BGR2RGBA)


def read_size(path: Path) -> tuple[int, int]:
    """Width and height. A PNG's header gives them without decoding."""
    with accessing(path), path.open("rb") as file:
        header = file.read(24)
    if len(header) == 24 and header[12:16] == b"IHDR":
        return struct.unpack(">II", header[16:])
    height, width, _ = read_color(path).shape
    return width, height


def read_exr_depth(path: Path) -> Float[np.ndarray, "height width"]:
    """The red channel, or else the first, with 0 on the background."""
    import OpenEXR

    # The library prints its warnings, which would spoil JSON on standard output.
    with parsing(path, "a whole EXR image"), redirect_stdout(sys.stderr):
        channels = OpenEXR.File(str(path), separate_channels=True).channels()
        depth = channels["R" if "R" in channels else min(channels)].pixels.astype(np.float32)
    return np.where((depth > 0) & (depth < EXR_FARTHEST), depth, np.float32(0))


def write_exr_depth(path: Path, depth: Float[np.ndarray, "height width"], *, as_blender: bool = True) -> None:
    """The same in R, G and B. `depth` is 0 on the background.

    Blender's half floats and far background suit only units near the object's size. Others need it as it is.
    """
    import OpenEXR

    if as_blender:
        depth = np.where((depth > 0) & (depth < EXR_FARTHEST), depth, EXR_BACKGROUND)
    stored = depth.astype(np.float16 if as_blender else np.float32, order="C")
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    with atomic_path(path) as partial:
        partial.touch()  # An unwritable folder then raises OSError, which the library would not.
        OpenEXR.File(header, dict.fromkeys("RGB", stored)).write(str(partial))


def to_metres(depth: UInt16[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
    return depth.astype(np.float32) / MILLIMETRES_PER_METRE


def to_millimetres(depth: Float[np.ndarray, "height width"]) -> UInt16[np.ndarray, "height width"]:
    """Depth that 16 bits cannot hold becomes 0, which means unknown."""
    scaled = np.rint(depth * MILLIMETRES_PER_METRE)
    return np.where((scaled > 0) & (scaled < 2**16), scaled, 0).astype(np.uint16)


def encode_image(image: Integer[np.ndarray, "height width *channel"], suffix: Literal[".jpg", ".png"]) -> bytes:
    """Encodes 8-bit RGB or, as PNG only, RGBA or 16-bit depth."""
    if suffix == ".jpg" and image.dtype != np.uint8:
        raise ValueError(f"JPEG cannot hold {image.dtype} pixels.")
    swap = cv2.COLOR_RGBA2BGRA if image.shape[2:] == (4,) else cv2.COLOR_RGB2BGR
    stored = cv2.cvtColor(image, swap) if image.ndim == 3 else image
    return cv2.imencode(suffix, stored, _JPEG_OPTIONS if suffix == ".jpg" else _PNG_OPTIONS)[1].tobytes()


def write_image(path: Path, image: Integer[np.ndarray, "height width *channel"]) -> None:
    """Writes a PNG if the path says so, and a JPEG otherwise."""
    with atomic_path(path) as partial:
        partial.write_bytes(encode_image(image, ".png" if path.suffix.lower() == ".png" else ".jpg"))


def write_gif(path: Path, frames: UInt8[np.ndarray, "frame height width 3"], seconds: float) -> None:
    """It loops. One palette for all frames is faster than one for each, and does not flicker."""
    pixels = frames.reshape(-1, 1, 3)
    palette = Image.fromarray(pixels[np.random.default_rng(0).integers(len(pixels), size=PALETTE_SAMPLES)]).quantize()
    first, *others = (Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    options = {"duration": 1000 * seconds / len(frames), "loop": 0, "optimize": False}
    with atomic_path(path) as partial:
        first.save(partial, "GIF", save_all=True, append_images=others, **options)


@contextmanager
def _photo_header(data: bytes, path: Path) -> Iterator[Image.Image]:
    """Within the limit on pixels. The block is guarded too, since Pillow reads a whole PNG to look for its EXIF."""
    try:
        with Image.open(io.BytesIO(data)) as header:
            yield header
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise DataError(f"{path}: {_TOO_LARGE}") from error
    except Exception as error:  # Pillow meets a damaged file with any exception at all.
        raise DataError(f"{path}: {_DAMAGED}") from error


def _photo_size(header: Image.Image, path: Path, shape: tuple[int, int]) -> tuple[tuple[int, int], bool]:
    """The size, and whether it is that of the photo turned as its EXIF says.

    Cameras describe the stored pixels, as in Nerfstudio, unless only the turned photo has their proportions.
    """

    def fits(width: int, height: int) -> bool:
        return abs(width * shape[1] - height * shape[0]) <= sum(shape)  # Each side may have been rounded.

    width, height = header.size
    if fits(width, height):
        return (width, height), False
    if fits(height, width) and header.getexif().get(_EXIF_ORIENTATION) in _EXIF_SIDEWAYS:
        return (height, width), True
    raise DataError(
        f"{path}: the image is {width} x {height}, but its camera is for {shape[0]} x {shape[1]}. Give the size and "
        "intrinsics of the images as they are stored."
    )


def _decode_8_bit(data: bytes, path: Path) -> UInt8[np.ndarray, "height width *channel"]:
    """With the channels that the file has, in OpenCV's order."""
    image = _decode(data, path, cv2.IMREAD_UNCHANGED)
    if image.dtype == np.uint8:
        return image
    return cv2.convertScaleAbs(image, alpha=255 / 65535 if image.dtype == np.uint16 else 255)


def _decode(data: bytes, source: str | Path, flags: int) -> np.ndarray:
    """A small file can claim gigabytes of pixels. Pillow has a limit, and reads only the header for it."""
    try:
        with suppress(OSError, ValueError):  # Whether the file is sound is for the decoder to say.
            Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "TIFF", "WEBP"))
    except Image.DecompressionBombError as error:
        raise DataError(f"{source}: {_TOO_LARGE}") from error
    return _decode_unlimited(data, source, flags)


def _decode_unlimited(data: bytes, source: str | Path, flags: int) -> np.ndarray:
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise DataError(f"{source}: {_DAMAGED}")
    return image
