"""ScanNet as MMDetection3D prepares it: posed_images/, scannet_instance_data/ and infos in any of three schemas."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from jaxtyping import Float

from nerfdets_ns.formats.pickles import read_pickle
from nerfdets_ns.formats.reading import accessing, numbered_files, parsing, read_matrix
from nerfdets_ns.formats.scannet_labels import CLASS_OF_NYU40, CLASSES, class_boxes
from nerfdets_ns.formats.scannet_scans import (
    aligned_room,
    checked_alignment,
    exported_footage,
    read_poses,
    read_scan_info,
)
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.scene import Room

POSED_IMAGES = "posed_images"
INSTANCE_DATA = "scannet_instance_data"
INTRINSICS_FILE = "intrinsic.txt"


@dataclass(frozen=True)
class SceneInfo:
    """What an infos file says of one scene. Only annotated scenes have an alignment and boxes."""

    alignment: Float[np.ndarray, "4 4"] | None = None
    boxes: Boxes | None = None
    intrinsics: Float[np.ndarray, "3 3"] | None = None
    poses: dict[float, Float[np.ndarray, "4 4"]] = field(default_factory=dict)
    """Scan from camera, by the number in the image's name."""


def read_infos(path: Path) -> dict[str, SceneInfo]:
    """By scene id. A file serves a thousand scenes, so it is parsed once for as long as it stays the same."""
    with accessing(path):
        status = path.stat()
    return _parse_infos(path, (status.st_mtime_ns, status.st_size))


def read_posed_scene(
    folder: Path, infos: Path | None, box_file: Path | None, alignment_file: Path | None, scan_info: Path | None
) -> Room:
    """Labels come from the infos where those have them, and cameras from the files beside the images."""
    listed = read_infos(infos).get(folder.name, SceneInfo()) if infos else SceneInfo()
    info = read_scan_info(scan_info)
    alignment, boxes = listed.alignment, listed.boxes
    if alignment is None:
        alignment = info.alignment
        if alignment_file:
            alignment = checked_alignment(_read_array(alignment_file, 4, 4), alignment_file)
        if alignment_file and box_file:
            rows = _read_array(box_file, -1, 7)
            boxes = class_boxes(rows[:, :6], [CLASS_OF_NYU40.get(number) for number in rows[:, 6]], box_file)

    # Each export draws its frames anew and renumbers them, so older infos pair images with the wrong poses.
    own, problems = read_poses(numbered_files(folder, "txt")), []
    shared = [number for number in listed.poses if number in own]
    stale = not np.allclose([own[n] for n in shared], [listed.poses[n] for n in shared], atol=1e-3, equal_nan=True)
    if stale:
        problems.append(f"The poses in {infos} are not those beside the images, which are used. Make the infos again.")
    intrinsics = listed.intrinsics
    if intrinsics is None or (folder / INTRINSICS_FILE).is_file():
        intrinsics = read_matrix(folder / INTRINSICS_FILE)[:3, :3]
    colors, depths = numbered_files(folder, "jpe?g"), numbered_files(folder, "png")
    footage = exported_footage(folder, colors, depths, own if stale else listed.poses | own, intrinsics, info)
    return aligned_room(folder.name, footage, alignment, boxes, problems)


@lru_cache(maxsize=3)
def _parse_infos(path: Path, _version: tuple[int, int]) -> dict[str, SceneInfo]:
    content = read_pickle(path)
    with parsing(path, "a ScanNet infos file of MMDetection3D"):
        if isinstance(content, list):
            return dict(_parse_scene(_from_list_schema(scene), dict(enumerate(CLASSES)), path) for scene in content)
        categories = content.get("metainfo", {}).get("categories")
        names = {label: name for name, label in categories.items()} if categories else dict(enumerate(CLASSES))
        return dict(_parse_scene(scene, names, path) for scene in content["data_list"])


def _from_list_schema(scene: dict[str, Any]) -> dict[str, Any]:
    """A scene of the oldest schema, under the keys of the newer ones."""
    annotations = scene.get("annos", {})
    pairs = zip(annotations.get("gt_boxes_upright_depth", ()), annotations.get("class", ()), strict=True)
    return {
        "lidar_points": {"lidar_path": f"{scene['point_cloud']['lidar_idx']}.bin"},
        "img_paths": scene.get("img_paths", ()),
        "lidar2cam": scene.get("extrinsics", ()),
        "cam2img": scene.get("intrinsics"),
        "axis_align_matrix": annotations.get("axis_align_matrix"),
        "instances": [{"bbox_3d": box, "bbox_label_3d": label} for box, label in pairs],
    }


def _parse_scene(scene: dict[str, Any], names: dict[int, str], path: Path) -> tuple[str, SceneInfo]:
    # The paths give only an id and frame numbers, and are never opened. Either slash may part them.
    images = [image.replace("\\", "/").split("/") for image in scene.get("img_paths", ())]
    scene_id = images[0][-2] if images else PureWindowsPath(scene["lidar_points"]["lidar_path"]).stem
    # In spite of its name, lidar2cam takes the camera to the scan.
    matrices = _floats(scene.get("lidar2cam", ()), -1, 4, 4)
    numbers = [float(image[-1].partition(".")[0]) for image in images]
    poses = dict(zip(numbers, matrices, strict=True)) if len(numbers) == len(matrices) else {}
    intrinsics = None if scene.get("cam2img") is None else _floats(scene["cam2img"], -1, 4, 4)[0, :3, :3]
    if scene.get("axis_align_matrix") is None:
        return scene_id, SceneInfo(None, None, intrinsics, poses)
    instances = scene.get("instances", ())
    rows = _floats([instance["bbox_3d"][:6] for instance in instances], len(instances), 6)
    boxes = class_boxes(rows, [names.get(instance["bbox_label_3d"]) for instance in instances], path)
    return scene_id, SceneInfo(
        checked_alignment(_floats(scene["axis_align_matrix"], 4, 4), path), boxes, intrinsics, poses
    )


def _read_array(path: Path, *shape: int) -> np.ndarray:
    with parsing(path, f"an array of numbers in {shape[-1]} columns"):
        return _floats(np.load(path, allow_pickle=False), *shape)


def _floats(values: Any, *shape: int) -> np.ndarray:
    array = np.array(values, dtype=np.float64)
    if array.size and array.shape[-1] != shape[-1]:
        raise ValueError(f"found the shape {array.shape}")
    return array.reshape(shape)
