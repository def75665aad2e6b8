"""One small room, written in each layout without the readers' help."""

import json
import pickle
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

WIDTH, HEIGHT, FRAMES = 32, 24, 12
INTRINSICS = np.array([[20.0, 0, 15.25], [0, 21, 11.75], [0, 0, 1]])
LABELS = ["sofa", "chair"]
CENTERS = np.array([[0.5, 3.0, 0.5], [-0.5, 2.5, 0.25]])
SIZES = np.array([[2.0, 1.0, 1.0], [0.5, 0.75, 0.5]])
YAWS = [0.4, -2.0]


def rigid(degrees, position):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), position
    return matrix


def padded(intrinsics):
    matrix = np.eye(4)
    matrix[:3, :3] = intrinsics
    return matrix


POSES = np.array([rigid([-100, 0, 3 * frame - 15], [frame / 10, 0, 1.4]) for frame in range(FRAMES)])
"""Upright OpenCV cameras that look along +y."""
ALIGNMENT = rigid([0, 0, 35], [-2, 1, -0.1])
SCAN_POSES = np.linalg.inv(ALIGNMENT) @ POSES


def color(frame, size=(WIDTH, HEIGHT)):
    """RGB whose red tells the frame."""
    return np.full((size[1], size[0], 3), (20 * frame, 100, 250), np.uint8)


def depth(frame):
    return np.full((HEIGHT // 2, WIDTH // 2), 1000 + frame, np.uint16)


def encoded(image, suffix):
    return cv2.imencode(suffix, image[..., ::-1] if image.ndim == 3 else image)[1].tobytes()


def put(path: Path, content) -> Path:
    """Writes bytes, text, JSON, an image or a matrix."""
    if isinstance(content, np.ndarray):
        content = spaced(content) if path.suffix == ".txt" else encoded(content, path.suffix)
    if isinstance(content, dict):
        content = json.dumps(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def spaced(rows):
    return "".join(" ".join(str(float(number)) for number in row) + "\n" for row in rows)


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    put(path, content)


def sens_header(intrinsics, sizes, frames, color_codec=2, depth_codec=1):
    matrices = np.array([padded(intrinsics), *[np.eye(4)] * 3], "<f4").tobytes()
    calibration = struct.pack("<2i4IfQ", color_codec, depth_codec, *sizes, 1000, frames)
    return struct.pack("<IQ", 4, 6) + b"sensor" + matrices + calibration


def sens_frame(pose, pixels, ranges):
    return pose.astype("<f4").tobytes() + struct.pack("<4Q", 0, 0, len(pixels), len(ranges)) + pixels + ranges


def sens_bytes(poses=SCAN_POSES, color_codec=2, depth_codec=1):
    data = sens_header(INTRINSICS, (WIDTH, HEIGHT, WIDTH // 2, HEIGHT // 2), len(poses), color_codec, depth_codec)
    for frame, pose in enumerate(poses):
        pixels = encoded(color(frame), [".png", ".jpg"][color_codec - 1]) if color_codec else color(frame).tobytes()
        ranges = zlib.compress(depth(frame).tobytes()) if depth_codec else depth(frame).tobytes()
        data += sens_frame(pose, pixels, ranges)
    return data + struct.pack("<Q", 0)


def write_scan_labels(root, folder):
    """A segment for each box, then one for a wall and one that no object names."""
    signs = np.array(np.meshgrid(*[[-0.5, 0.5]] * 3)).reshape(3, -1).T
    aligned = np.concatenate([*(CENTERS[:, None] + signs * SIZES[:, None]), signs * 8, signs * 9])
    shuffle = np.random.default_rng(0).permutation(len(aligned))
    vertices = ((aligned - ALIGNMENT[:3, 3]) @ ALIGNMENT[:3, :3])[shuffle].astype("<f4")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n"
    header += "property float x\nproperty float y\nproperty float z\n"
    header += "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    name = folder.name
    put(folder / f"{name}_vh_clean_2.ply", header.encode() + vertices.tobytes() + struct.pack("<B3i", 3, 0, 1, 2))
    segments = np.repeat([70, 50, 30, 10], 8)[shuffle].tolist()
    put(folder / f"{name}_vh_clean_2.0.010000.segs.json", {"segIndices": segments})
    groups = [
        {"segments": [segment], "label": label} for segment, label in [(70, "couch"), (50, "chair"), (30, "wall")]
    ]
    put(folder / f"{name}.aggregation.json", {"segGroups": groups})
    alignment = spaced([ALIGNMENT.ravel()])
    put(folder / f"{name}.txt", f"axisAlignment = {alignment}colorHeight = {HEIGHT}\ncolorWidth = {WIDTH}\n")
    put(root / "scannetv2-labels.combined.tsv", "raw_category\tid\tnyu40id\ncouch\t1\t6\nchair\t2\t5\nwall\t3\t1\n")


def write_split_lists(root, **lists):
    for split, ids in lists.items():
        put(root / f"scannetv2_{split}.txt", "".join(f"{name}\n" for name in ids))


def write_raw(root, name="scene0000_00", **options):
    folder = root / "scans" / name
    put(folder / f"{name}.sens", sens_bytes(**options))
    write_scan_labels(root, folder)
    return folder


def write_export(root, name="scene0000_00", suffix=".jpg", size=(WIDTH, HEIGHT)):
    folder = root / "scans" / name
    for frame, pose in enumerate(SCAN_POSES):
        put(folder / "color" / f"{frame}{suffix}", color(frame, size))
        put(folder / "depth" / f"{frame}.png", depth(frame))
        put(folder / "pose" / f"{frame}.txt", pose)
    put(folder / "intrinsic" / "intrinsic_color.txt", padded(INTRINSICS))
    write_scan_labels(root, folder)
    return folder


def write_posed(root, name="scene0000_00", arrays=True):
    folder = root / "posed_images" / name
    for frame, pose in enumerate(SCAN_POSES):
        put(folder / f"{frame:05d}.jpg", color(frame))
        put(folder / f"{frame:05d}.png", depth(frame))
        put(folder / f"{frame:05d}.txt", pose)
    put(folder / "intrinsic.txt", padded(INTRINSICS))
    if arrays:
        (root / "scannet_instance_data").mkdir(exist_ok=True)
        np.save(root / f"scannet_instance_data/{name}_aligned_bbox.npy", np.column_stack([CENTERS, SIZES, [6, 5]]))
        np.save(root / f"scannet_instance_data/{name}_axis_align_matrix.npy", ALIGNMENT)
    return folder


def infos(schema, name="scene0000_00", poses=SCAN_POSES):
    images, rows = [f"posed_images/{name}/{frame:05d}.jpg" for frame in range(FRAMES)], np.hstack([CENTERS, SIZES])
    if schema == "list":
        annos = {"gt_num": np.int64(2), "name": np.array(LABELS), "class": np.array([3, 2])}
        annos |= {"gt_boxes_upright_depth": rows, "axis_align_matrix": ALIGNMENT}
        cameras = {"img_paths": images, "extrinsics": list(poses), "intrinsics": padded(INTRINSICS)}
        return [{"point_cloud": {"lidar_idx": name}, "annos": annos} | cameras]
    pairs = zip([*rows.tolist(), [1.0] * 6], [1, 0, -1], strict=True)
    scene = {"instances": [{"bbox_3d": box, "bbox_label_3d": label} for box, label in pairs]}
    scene |= {"axis_align_matrix": ALIGNMENT.tolist()}
    if schema == "stock":
        scene |= {"lidar_points": {"lidar_path": f"{name}.bin"}}
    else:
        scene |= {"img_paths": images, "lidar2cam": list(poses), "cam2img": padded(INTRINSICS)}
    return {"metainfo": {"categories": {"chair": 0, "sofa": 1}}, "data_list": [scene]}


def write_infos(root, content, file="scannet_infos_val.pkl", protocol=2):
    return put(root / file, pickle.dumps(content, protocol))


def frame_time(frame):
    """It passes 100 s, where the order of names and that of numbers part."""
    return 99.5 + frame / 10


def write_video(root, name="41000001", fold="3dod/Training", turns=0, nested=True, poses=POSES):
    """A video whose images need `turns` clockwise quarter turns."""
    folder = root / fold / name
    frames = folder / f"{name}_frames" if nested else folder
    (fx, _, cx), (_, fy, cy), _ = INTRINSICS
    width, height = WIDTH, HEIGHT
    for _ in range(turns):  # Anticlockwise, the image's right edge becomes its top.
        fx, fy, cx, cy, width, height = fy, fx, cy, width - 1 - cx, height, width
    rows = []
    for frame, pose in enumerate(poses):
        stem, inverse = f"{name}_{frame_time(frame):.3f}", np.linalg.inv(pose @ rigid([0, 0, 90 * turns], 0))
        put(frames / "lowres_wide" / f"{stem}.png", np.rot90(color(frame), turns))
        put(frames / "lowres_depth" / f"{stem}.png", np.rot90(depth(frame), turns))
        put(frames / "lowres_wide_intrinsics" / f"{stem}.pincam", f"{width} {height} {fx} {fy} {cx} {cy}")
        rows.append([frame_time(frame) + 0.0007, *Rotation.from_matrix(inverse[:3, :3]).as_rotvec(), *inverse[:3, 3]])
    put(frames / "lowres_wide.traj", spaced(rows))
    objects = []
    for label, center, size, yaw in zip(LABELS, CENTERS.tolist(), SIZES.tolist(), YAWS, strict=True):
        axes = [np.cos(yaw), np.sin(yaw), 0, -np.sin(yaw), np.cos(yaw), 0, 0, 0, 1]
        box = {"centroid": center, "axesLengths": size, "normalizedAxes": axes}
        objects.append({"label": label, "segments": {"obbAligned": box}})
    put(folder / f"{name}_3dod_annotation.json", {"data": objects})
    return folder


def write_transforms(root, name="kitchen"):
    folder, frames = root / name, []
    for frame, pose in enumerate(POSES):
        put(folder / f"images/{frame}.png", color(frame))
        put(folder / f"depth/{frame}.png", depth(frame))
        files = {"file_path": f"./images/{frame}.png", "depth_file_path": f"depth/{frame}.png"}
        frames.append(files | {"transform_matrix": (pose @ rigid([180, 0, 0], 0)).tolist()})
    (fx, _, cx), (_, fy, cy), _ = INTRINSICS
    lens = {"fl_x": fx, "fl_y": fy, "cx": cx + 0.5, "cy": cy + 0.5, "w": WIDTH, "h": HEIGHT, "k1": 0}
    put(folder / "transforms.json", lens | {"frames": frames})
    rows = zip(LABELS, CENTERS.tolist(), SIZES.tolist(), YAWS, strict=True)
    keys = ("label", "center", "size", "yaw")
    put(folder / "boxes.json", {"boxes": [dict(zip(keys, row, strict=True)) for row in rows]})
    return folder
