"""Nerfstudio captures: a folder with transforms.json and perhaps boxes.json, or a folder of such folders."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float

from nerfdets_ns.dataset import RoomDataset, RoomEntry
from nerfdets_ns.formats.boxes import BOXES_FILE, distinct_classes, read_boxes, write_boxes
from nerfdets_ns.formats.capture_files import DOWNSCALES, CaptureFiles
from nerfdets_ns.formats.capture_frames import CaptureFrames, downscale_for
from nerfdets_ns.formats.findings import Finding, summarise
from nerfdets_ns.formats.frames import keep_posed, lacking, make_cameras, pinhole
from nerfdets_ns.formats.images import MILLIMETRES_PER_METRE, encode_image, read_photo_size, to_millimetres
from nerfdets_ns.formats.meshes import read_mesh
from nerfdets_ns.formats.reading import subfolders, such_as
from nerfdets_ns.formats.transforms import Transforms, lens_of, poses_of, read_transforms, write_transforms
from nerfdets_ns.formats.up import up_text
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.edges import frames_for_edges
from nerfdets_ns.geometry.placement import estimate_origin
from nerfdets_ns.geometry.similarity import Z_UP, Vector
from nerfdets_ns.geometry.up import find_up, held_with_z_up
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room

TRANSFORMS_FILE = "transforms.json"
MAX_LEAN_DEGREES = 10


def find_captures(path: Path) -> RoomDataset | None:
    candidates = [path] if (path / TRANSFORMS_FILE).is_file() else subfolders(path)
    folders = [folder for folder in candidates if (folder / TRANSFORMS_FILE).is_file()]
    if not folders:
        return None
    names: set[str] = set()
    for folder in folders:
        with suppress(DataError):  # A faulty boxes.json is reported when its room is opened.
            names.update(read_boxes(folder / BOXES_FILE)[1] if (folder / BOXES_FILE).is_file() else ())
    classes = distinct_classes(names)
    findings = [_capture(folder, classes) for folder in candidates]
    entries = tuple(finding.entry for finding in findings if finding.entry)
    return RoomDataset(
        path, "captures", classes=classes, oriented=True, entries=entries, problems=tuple(summarise(findings))
    )


def read_capture(folder: Path, classes: tuple[str, ...]) -> Room:
    """The scale is taken to be metres unless the file gives it. Up is found unless the file gives it."""
    transforms = read_transforms(folder / TRANSFORMS_FILE)
    photos, file_cameras, problems = read_photos(transforms, folder)
    up = transforms.up or _find_up(photos, file_cameras, reconstructed=transforms.applied_transform is not None)
    frames, cameras = photos.fitted(file_cameras, up)
    boxes, cloud = _read_labels(folder / BOXES_FILE, classes), CaptureFiles(folder).find(transforms.ply_file_path)
    room = Room(
        folder.name,
        classes,
        frames,
        cameras,
        boxes,
        problems=(*problems, *_leaning(boxes, up)),
        up=up,
        file_cameras=file_cameras,
        scale_is_known=False,
        read_points=partial(_read_points, cloud) if cloud else None,
    ).placed(metres_per_unit=transforms.metres_per_unit)
    # A world that needs no levelling or scaling keeps to its own axes, as ARKitScenes' rooms do.
    return replace(room, origin=estimate_origin(cameras)) if (up, room.metres_per_unit) == (Z_UP, 1) else room


def write_capture(folder: Path, room: Room) -> None:
    """Writes a room as it is stored. transforms.json comes last, so a folder that has one is whole."""
    (folder / TRANSFORMS_FILE).unlink(missing_ok=True)
    records = []
    for index, name in enumerate(room.frames.names):
        record: dict[str, object] = {}
        images = {"file_path": (f"images/{name}.jpg", encode_image(room.frames.color(index), ".jpg"))}
        if (depth := room.depth(index)) is not None:
            images["depth_file_path"] = (f"depth/{name}.png", encode_image(to_millimetres(depth), ".png"))
        for key, (relative, data) in images.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(data)
            record[key] = relative
        records.append(record)
    if room.stored_boxes is None:
        (folder / BOXES_FILE).unlink(missing_ok=True)
    else:
        write_boxes(folder / BOXES_FILE, room.stored_boxes, room.classes, scores=False)
    document: dict[str, object] = {"up": room.up}
    if room.scale_is_known:
        document["metres_per_unit"] = room.metres_per_unit
    if room.metres_per_unit != 1:
        document["depth_unit_scale_factor"] = 1 / MILLIMETRES_PER_METRE / room.metres_per_unit
    write_transforms(folder / TRANSFORMS_FILE, room.stored_cameras, records, document)


def _capture(folder: Path, classes: tuple[str, ...]) -> Finding:
    transforms, boxes = folder / TRANSFORMS_FILE, folder / BOXES_FILE
    if not transforms.is_file():
        return Finding(folder.name, None, [TRANSFORMS_FILE])
    labelled = boxes.is_file()
    sources = (folder, transforms, boxes) if labelled else (folder, transforms)
    entry = RoomEntry(folder.name, None, labelled, sources, partial(read_capture, folder, classes))
    return Finding(folder.name, entry, [] if labelled else [BOXES_FILE])


def read_photos(transforms: Transforms, folder: Path) -> tuple[CaptureFrames, Cameras, list[str]]:
    """The usable frames, not yet fitted to one size, their cameras as the file has them, and the problems."""
    files, path = CaptureFiles(folder), folder / TRANSFORMS_FILE
    listed, first = transforms.frames, next(iter(transforms.frames), transforms)
    downscale = downscale_for(first.w or transforms.w or 0, first.h or transforms.h or 0)
    images = {frame.file_path: files.find(frame.file_path, "images", downscale) for frame in listed}
    present = [frame for frame in listed if images[frame.file_path]]
    absent = [frame.file_path for frame in listed if not images[frame.file_path]]
    if absent and not present:
        raise DataError(f"{path}: none of its images is there: {such_as(absent)}. Give paths from this file's folder.")
    kept, poses, lost = keep_posed(present, [frame.file_path for frame in present], poses_of(present), path)

    lenses = [lens_of(frame, transforms, path) for frame in kept]
    size = lenses[0].width, lenses[0].height
    cameras = make_cameras(
        poses, np.array([pinhole(lens.fx, lens.fy, lens.cx, lens.cy) for lens in lenses]), size, path
    )
    colors = [image for frame in kept if (image := images[frame.file_path])]
    depths = [files.find(frame.depth_file_path, "depths", downscale) for frame in kept]
    masks = [files.find(frame.mask_path, "masks", downscale) for frame in kept]
    stored = read_photo_size(colors[0], size)
    shrink = max(stored) / max(size)
    frames = CaptureFrames(colors, depths, masks, lenses, transforms.depth_unit, shrink)

    problems = [*lacking("image file", absent, len(listed)), *lost, *frames.problems]
    if not frames.has_depth and any(frame.depth_file_path for frame in kept):
        problems.append(f"None of the depth files that {TRANSFORMS_FILE} names is there.")
    unmasked = [frame.file_path for frame, mask in zip(kept, masks, strict=True) if frame.mask_path and not mask]
    problems += lacking("mask file", unmasked, len(kept), "are used whole")
    return frames, cameras, problems + _resized(colors[0], stored, size)


def _resized(image: Path, stored: Sequence[int], size: Sequence[int]) -> list[str]:
    if stored == size or any(image.parent.name.endswith(f"_{factor}") for factor in DOWNSCALES):
        return []
    sizes = f"{stored[0]} x {stored[1]}, but its camera is for {size[0]} x {size[1]}"
    return [f"{image.name} is {sizes}. The images are taken to have been resized."]


def _find_up(photos: CaptureFrames, file_cameras: Cameras, *, reconstructed: bool) -> Vector:
    # A reconstruction's z is near up only by chance, so it gets the closer look.
    if not reconstructed and held_with_z_up(file_cameras):
        return Z_UP
    frames, cameras = photos.fitted(file_cameras)
    images = {}
    for index in frames_for_edges(len(cameras)):
        with suppress(DataError):  # A damaged frame is reported when it is used.
            images[index] = frames.color(index)
    return find_up(cameras, images.values(), cameras[list(images)], favour_axes=not reconstructed)


def _leaning(boxes: Boxes | None, up: Vector) -> list[str]:
    """The detector's boxes are upright, so others are stood up. If all lean, up is wrong."""
    if not boxes:
        return []
    level = (boxes.yaw.new_tensor(up) @ boxes.rotation).abs().amax(-1)
    if not (count := int((level < math.cos(math.radians(MAX_LEAN_DEGREES))).sum())):
        return []
    return [
        f"{count} of the {len(boxes)} boxes lean away from up, which is taken to be {up_text(up)}, and are stood "
        f"upright. If up is wrong, give `up` in {TRANSFORMS_FILE}."
    ]


def _read_points(path: Path) -> Float[np.ndarray, "point 3"]:
    return read_mesh(path).vertices


def _read_labels(path: Path, classes: tuple[str, ...]) -> Boxes | None:
    if not path.is_file():
        return None
    boxes, names = read_boxes(path)
    return boxes.relabelled(names, classes)
