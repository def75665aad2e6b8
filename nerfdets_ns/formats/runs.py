"""dataparser_transforms.json: where a run of one of Nerfstudio's own methods put its scene."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.formats.captures import TRANSFORMS_FILE
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.frames import is_rigid
from nerfdets_ns.formats.reading import accessing, read_json, read_text, such_as
from nerfdets_ns.formats.transforms import Row
from nerfdets_ns.messages import DataError

RUN_FILE, CONFIG_FILE = "dataparser_transforms.json", "config.yml"
_STOCK_PARSER = "NerfstudioDataParserConfig"

_OLD_COLMAP_TRANSFORM = [(0.0, 1.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0), (0.0, 0.0, -1.0, 0.0)]
"""What Nerfstudio takes to have been applied to a capture that has COLMAP's folder and does not say."""


@dataclass
class _Saved:
    transform: list[Row]
    scale: float
    scene: str | None = None
    """Only our dataparsers write it."""


@dataclass
class _Applied:
    applied_transform: list[Row] | None = None
    applied_scale: float = 1.0


@dataclass(frozen=True)
class RunFrame:
    scene: str
    run_from_data: Float[np.ndarray, "4 4"]
    """A rotation, a scale and a shift, from the world of the scene's boxes.json."""


def split_scale(similarity: Float[np.ndarray, "4 4"]) -> tuple[Float[np.ndarray, "3 4"], float]:
    """As Nerfstudio has it: a rigid transform, and a scale that comes after it."""
    scale = float(np.cbrt(np.linalg.det(similarity[:3, :3])))
    return similarity[:3] / scale, scale


def write_run_frame(path: Path, frame: RunFrame) -> None:
    transform, scale = split_scale(frame.run_from_data)
    with atomic_path(path) as partial:
        partial.write_text(
            json.dumps({"transform": transform.tolist(), "scale": scale, "scene": frame.scene}, indent=4)
        )


def read_run_frame(run: Path, entries: Sequence[RoomEntry]) -> RunFrame:
    """`run` is a run's folder, its config.yml or its dataparser_transforms.json. It must be of one of `entries`."""
    with accessing(run := run.expanduser()):
        path = run / RUN_FILE if run.is_dir() else run.with_name(RUN_FILE) if run.name == CONFIG_FILE else run
        if not path.is_file():
            raise DataError(
                f"{path}: there is no such file. Give the folder in which `ns-train nerfacto`, `splatfacto` or "
                f"another of Nerfstudio's own methods wrote {CONFIG_FILE} and {RUN_FILE}."
            )
    saved = read_json(path, _Saved, f"Give a run's {RUN_FILE}.")
    run_from_source = _similarity(saved.transform, saved.scale, path)
    ids = [entry.id for entry in entries]
    if saved.scene is not None:
        if saved.scene not in ids:
            raise DataError(f"{path}: this run is of {saved.scene}, not of {such_as(ids)}. Give that scene's folder.")
        return RunFrame(saved.scene, run_from_source)
    if len(entries) != 1:
        raise DataError(f"{path} does not say which of the {len(ids)} scenes it is for. Give that scene's folder.")
    return RunFrame(ids[0], _from_capture(run_from_source, path, entries[0]))


def _from_capture(run_from_source: Float[np.ndarray, "4 4"], path: Path, entry: RoomEntry) -> Float[np.ndarray, "4 4"]:
    """`nerfstudio-data` starts from the world that COLMAP or the like made, and not from that of transforms.json."""
    # A config.yml can run code when it is loaded, so it is only searched.
    config = read_text(path.with_name(CONFIG_FILE)) if path.with_name(CONFIG_FILE).is_file() else ""
    parser = re.search(r"dataparser:[^!\n]*!!python/object:(\S+)", config)
    if parser and parser[1].startswith("nerfdets_ns."):
        return run_from_source
    folder = entry.sources[0]
    if not (folder / TRANSFORMS_FILE).is_file() or (parser and not parser[1].endswith(_STOCK_PARSER)):
        raise DataError(
            f"{path}: this run's dataparser does not record how its world relates to that of {entry.id}. Train with "
            "`scannetv2-data`, `arkitscenes-data` or `captures-data`, or on a capture with `nerfstudio-data`."
        )
    applied = read_json(folder / TRANSFORMS_FILE, _Applied)
    unstated = _OLD_COLMAP_TRANSFORM if (folder / "colmap/sparse/0").exists() else np.eye(4)[:3].tolist()
    data_from_source = _similarity(applied.applied_transform or unstated, 1.0, folder / TRANSFORMS_FILE)
    # Nerfstudio multiplies `applied_scale` into the saved scale, and into no position.
    unscaled = _similarity(np.eye(4).tolist(), applied.applied_scale, folder / TRANSFORMS_FILE)
    return np.linalg.inv(unscaled) @ run_from_source @ np.linalg.inv(data_from_source)


def _similarity(rows: Sequence[Sequence[float]], scale: float, source: Path) -> Float[np.ndarray, "4 4"]:
    matrix = np.array([*rows[:3], (0, 0, 0, 1)], dtype=np.float64)
    if len(rows) not in (3, 4) or not is_rigid(matrix) or scale <= 0:
        raise DataError(
            f"{source}: the transform must be a 3 x 4 rotation and translation, and the scale above 0. "
            "Restore the file that Nerfstudio wrote."
        )
    matrix[:3] *= scale
    return matrix
