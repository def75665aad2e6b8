"""One ScanNet scan: a .sens recording or frames exported from it, and the <id>.txt that describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float

from nerfdets_ns.formats.frames import HALF_PIXEL, FileFrames, Footage, is_rigid, keep_posed, lacking, make_cameras
from nerfdets_ns.formats.reading import FETCH_AGAIN, numbered_files, parse_numbers, read_matrix, read_text
from nerfdets_ns.formats.scannet_labels import CLASSES, MeshLabels, read_mesh_boxes
from nerfdets_ns.formats.sens import read_sens
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.placement import estimate_origin
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room

EXPORT_PARTS = ("color", "pose", "intrinsic/intrinsic_color.txt")
EXPORT_DEPTH = "depth"
MAX_CENTRE_OFFSET = 0.1
"""How far from the middle of its image a principal point may lie, as a fraction of the image."""
USUAL_CENTRE_OFFSET = 0.04


@dataclass(frozen=True)
class ScanInfo:
    alignment: Float[np.ndarray, "4 4"] | None = None
    """Takes the scan's frame to the axis-aligned world. Test scans have none."""
    color_size: tuple[int, int] | None = None


def read_scan_info(path: Path | None) -> ScanInfo:
    if path is None:
        return ScanInfo()
    pairs = (line.partition("=") for line in read_text(path).lower().splitlines())
    values = {key.strip(): value for key, equals, value in pairs if equals}
    if not values:
        raise DataError(f"{path}: it has no lines of the form `key = value`. {FETCH_AGAIN}")
    alignment = size = None
    if "axisalignment" in values:
        alignment = parse_numbers(values["axisalignment"], 16, f"{path}, axisAlignment").reshape(4, 4)
    if "colorwidth" in values and "colorheight" in values:
        sides = parse_numbers(f"{values['colorwidth']} {values['colorheight']}", 2, f"{path}, colour size")
        size = (int(sides[0]), int(sides[1])) if np.isfinite(sides).all() and sides.min() >= 1 else None
    return ScanInfo(checked_alignment(alignment, path), size)


def checked_alignment(alignment: Float[np.ndarray, "4 4"] | None, source: Path) -> Float[np.ndarray, "4 4"] | None:
    if alignment is not None and not is_rigid(alignment):
        raise DataError(f"{source}: the axis alignment is not a rotation and translation. {FETCH_AGAIN}")
    return alignment


def read_scan(folder: Path, sens: Path | None, info_path: Path | None, labels: MeshLabels | None) -> Room:
    """A raw scan or, without `sens`, SensReader's export of one."""
    info = read_scan_info(info_path)
    footage = read_sens(sens) if sens else _read_export(folder, info)
    if labels is None:
        return aligned_room(folder.name, footage, info.alignment, None)
    boxes, problems = read_mesh_boxes(labels, np.eye(4) if info.alignment is None else info.alignment)
    if info.alignment is None:
        problems.append(f"{info_path} has no axisAlignment, so the boxes follow the scan's axes and not the walls.")
    return aligned_room(folder.name, footage, info.alignment, boxes, problems)


def aligned_room(
    name: str,
    footage: Footage,
    alignment: Float[np.ndarray, "4 4"] | None,
    boxes: Boxes | None,
    problems: Sequence[str] = (),
) -> Room:
    """The room in the axis-aligned world, which `boxes` are in already. There it stays, as in the papers."""
    cameras, problems = footage.cameras, (*footage.problems, *problems)
    room = Room(name, CLASSES, footage.frames, cameras, boxes, pixel_shift=HALF_PIXEL, fixed_grid=True)
    if alignment is not None:
        return replace(room, stored_cameras=cameras.moved(torch.tensor(alignment)), problems=problems)
    # A scan's own origin need not be near its middle, and the papers' grid would then miss most of the room.
    unaligned = (
        "There is no axis alignment, so the room is placed by its cameras and boxes are in the scan's own world."
    )
    # True boxes lie along the scan's axes, and turning the room would give them a yaw that ScanNet's heads lack.
    turned = boxes is None
    return replace(room, origin=estimate_origin(cameras), fixed_grid=not turned, problems=(*problems, unaligned))


def read_poses(paths: dict[float, Path]) -> dict[float, Float[np.ndarray, "4 4"]]:
    """A file that cannot be read counts as lost tracking, so that it costs one frame and not the scene."""

    def pose(path: Path) -> np.ndarray:
        try:
            return read_matrix(path)
        except DataError:
            return np.full((4, 4), np.nan)

    return {number: pose(path) for number, path in paths.items()}


def exported_footage(
    folder: Path,
    colors: dict[float, Path],
    depths: dict[float, Path],
    poses: dict[float, Float[np.ndarray, "4 4"]],
    intrinsics: Float[np.ndarray, "3 3"],
    info: ScanInfo,
) -> Footage:
    """Frames that were exported to a file each, matched by their numbers."""
    matched = np.array([poses.get(number, np.zeros((4, 4))) for number in colors]).reshape(-1, 4, 4)
    kept, matched, problems = keep_posed(list(colors), [path.name for path in colors.values()], matched, folder)
    frames = FileFrames([colors[number] for number in kept], [depths.get(number) for number in kept])
    problems += lacking("image", [f"{number:.0f}" for number in poses if number not in colors], len(colors | poses))
    size = frames.image_size()

    # Exporters resize images and leave the intrinsics alone, though some users then correct them.
    def centre_offset(candidate: tuple[int, int]) -> float:
        return np.abs(intrinsics[:2, 2] / candidate - 0.5).max()

    calibrated = min(size, info.color_size or size, key=centre_offset)
    cameras = make_cameras(matched, intrinsics, calibrated, folder, pixel_shift=HALF_PIXEL).resized(*size)
    if calibrated != info.color_size and centre_offset(calibrated) > USUAL_CENTRE_OFFSET:
        doubt = (
            f"principal point is off the centre of {size[0]} x {size[1]} images, so the frames seem to have been "
            f"resized. Scale the intrinsics to match, or put the scan's {folder.name}.txt in this folder."
        )
        if centre_offset(calibrated) > MAX_CENTRE_OFFSET:
            raise DataError(f"{folder}: the {doubt}")
        problems.append(f"The {doubt}")
    if calibrated != size:
        problems.append(f"The images were resized from {calibrated[0]} x {calibrated[1]}; the intrinsics now match.")
    return Footage(frames, cameras, problems + frames.problems)


def _read_export(folder: Path, info: ScanInfo) -> Footage:
    color, pose, intrinsics = (folder / part for part in EXPORT_PARTS)
    colors, depths = numbered_files(color, "jpe?g|png"), numbered_files(folder / EXPORT_DEPTH, "png")
    poses = read_poses(numbered_files(pose, "txt"))
    return exported_footage(folder, colors, depths, poses, read_matrix(intrinsics)[:3, :3], info)
