"""The meshes that the shipped weights learn from, packed into one small file that loads in seconds."""

import io
import lzma
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.images import decode_color, encode_image
from nerfdets_ns.jobs.common import with_progress
from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.assets import find_assets, load_asset
from nerfdets_ns.synthetic.models import BLANK, Model, Picture, join, shrunk
from nerfdets_ns.synthetic.sweet_home import Piece, read_pieces

SCORED_SCANS = ("banana", "mustard_bottle", "pitcher_base", "potted_meat_can", "power_drill", "tomato_soup_can")
"""The weights are scored on these, so they never see them."""
NOT_OBJECTS = ("Doors and windows", "Staircases")
MAX_TRIANGLES = 12_000
FURNITURE_PIXELS, SCAN_PIXELS = 192, 512
STEPS_PER_UNIT = 2048


@dataclass(frozen=True)
class Models:
    furniture: list[Model]
    scans: list[Model]


def pack_models(furniture: Path, scans: Path, path: Path) -> None:
    pieces = [piece for archive in sorted(furniture.glob("*.sh3f")) for piece in read_pieces(archive)]
    meshes = [scan for scan in find_assets(scans) if not any(name in scan.as_posix() for name in SCORED_SCANS)]
    if not pieces:
        raise DataError(f"{furniture} holds no .sh3f library. Install Debian's sweethome3d-furniture.")
    pieces = [piece for piece in pieces if piece.category not in NOT_OBJECTS]
    models = (_opaque_parts(piece) for piece in with_progress(pieces, "Reading furniture", len(pieces)))
    packed = {
        "furniture": [_packed(model, FURNITURE_PIXELS) for model in models if len(model.positions) <= MAX_TRIANGLES],
        "scans": [_packed(load_asset(scan), SCAN_PIXELS) for scan in meshes],
    }
    named = {
        f"{kind}/{index}/{name}": array
        for kind, models in packed.items()
        for index, model in enumerate(models)
        for name, array in model.items()
    }
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **named)
    with atomic_path(path) as partial:
        partial.write_bytes(lzma.compress(buffer.getvalue()))


def load_models(path: Path) -> Models:
    packed: dict[str, dict[str, dict[str, np.ndarray]]] = {"furniture": {}, "scans": {}}
    for key, array in np.load(io.BytesIO(lzma.decompress(path.read_bytes()))).items():
        kind, index, name = key.split("/")
        packed[kind].setdefault(index, {})[name] = array
    return Models(**{kind: [_unpacked(model, path) for model in models.values()] for kind, models in packed.items()})


def _opaque_parts(piece: Piece) -> Model:
    """Glass is left out, unless it is all that there is."""
    parts = piece.parts()
    return join([part for part, is_glass in parts if not is_glass] or [part for part, _ in parts])


def _packed(model: Model, picture_side: int) -> dict[str, np.ndarray]:
    uv = model.uv - np.floor(model.uv.min(1, keepdims=True))
    corners = np.concatenate([model.fitted().positions, uv / 2, model.colors / 8], axis=-1).reshape(-1, 8)
    steps = np.rint(corners * STEPS_PER_UNIT).clip(-(2**14), 2**14).astype(np.int16)
    _, first, inverse = np.unique(steps, axis=0, return_index=True, return_inverse=True)
    # Vertices in the order of their first use differ little from one to the next, which compresses well.
    order = first.argsort()
    faces = order.argsort()[inverse.ravel()].astype(np.int32)
    arrays = {"vertices": np.diff(steps[first[order]].T, prepend=np.int16(0)), "faces": np.diff(faces, prepend=0)}
    pictures = {f"picture {place}": _jpeg(picture, picture_side) for place, picture in enumerate(model.pictures)}
    return {**arrays, "materials": model.picture.astype(np.int16), **pictures}


def _unpacked(arrays: dict[str, np.ndarray], source: Path) -> Model:
    corners = arrays["vertices"].cumsum(1).T[arrays["faces"].cumsum()].reshape(-1, 3, 8) / STEPS_PER_UNIT
    pictures = (
        decode_color(jpeg.tobytes(), source) if len(jpeg) else BLANK
        for name, jpeg in arrays.items()
        if name.startswith("picture")
    )
    materials = arrays["materials"].astype(int)
    return Model(corners[..., :3], corners[..., 5:] * 8, corners[..., 3:5] * 2, materials, tuple(pictures))


def _jpeg(picture: Picture, side: int) -> UInt8[np.ndarray, " byte"]:
    return np.frombuffer(b"" if picture is BLANK else encode_image(shrunk(picture, side), ".jpg"), np.uint8)
