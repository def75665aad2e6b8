"""Boxes drawn on photos and on a floor plan. Pictures are RGB."""

import unicodedata
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.geometry.boxes import EDGES, Boxes, turn
from nerfdets_ns.geometry.cameras import Cameras, in_view, project
from nerfdets_ns.viz.colors import box_colors
from nerfdets_ns.viz.lettering import lettering

Picture = UInt8[np.ndarray, "height width 3"]
Color = tuple[int, int, int]

NEAR_METRES = 0.05
MIN_SHARE_IN_VIEW = 0.12
"""A box is left out if less than this share of it is in the picture, unless it fills `MIN_SHARE_OF_PICTURE`."""
MIN_SHARE_OF_PICTURE = 0.3
SUBPIXEL_BITS = 4
FONT = cv2.FONT_HERSHEY_SIMPLEX
INK, PAPER, GRID, CAMERA = (20, 20, 24), (250, 250, 247), (218, 218, 214), (70, 80, 100)


def draw_boxes(
    image: Picture, camera: Cameras, boxes: Boxes, classes: Sequence[str], *, scores: bool = True, thickness: int = 0
) -> Picture:
    """A copy of one view's image, at any resolution, with the boxes in view. Lines suit its size by default."""
    picture = image.copy()
    height, width = picture.shape[:2]
    camera, boxes = camera.to("cpu").to(torch.float64).resized(width, height), boxes.to("cpu").to(torch.float64)
    boxes = boxes[_worth_drawing(boxes, camera)]
    boxes = boxes[(boxes.center - camera.positions).norm(dim=-1).argsort(descending=True)]
    side = max(width, height)
    anchors = []
    for corners, tint in zip(boxes.corners(), box_colors(boxes, classes), strict=True):
        edges = _clipped_edges(corners, camera)
        _draw_lines(picture, edges, tint, thickness or max(1, round(side / 480)))
        ends = edges.reshape(-1, 2) if len(edges) else np.zeros((1, 2))
        anchors.append(ends[(ends @ [0.4, 1]).argmin()])  # The top, and for choice the left.
    _draw_labels(picture, boxes, classes, anchors, max(7, round(side / 56)), scores=scores)
    return picture


def floor_plan(
    boxes: Boxes,
    classes: Sequence[str],
    cameras: Cameras,
    *,
    points: Float[Tensor, "point 3"] | None = None,
    colors: UInt8[Tensor, "point 3"] | None = None,
    size: int = 900,
) -> UInt8[np.ndarray, "size size 3"]:
    """The room from above, with x to the right and y up, on a grid of metres."""
    footprints, eyes = _floats(boxes.corners()[:, :4, :2]), _floats(cameras.positions[:, :2])
    cloud = np.zeros((0, 3)) if points is None else _floats(points)
    paint = np.full(cloud.shape, 170, np.uint8) if colors is None else colors.cpu().numpy()
    upwards = cloud[:, 2].argsort()
    upwards = upwards[np.isfinite(cloud[upwards]).all(1)]
    cloud, paint = cloud[upwards, :2], paint[upwards]

    # A few stray points must not shrink the room.
    bulk = np.quantile(cloud, [0.005, 0.995], axis=0) if len(cloud) else cloud
    shown = np.concatenate([footprints.reshape(-1, 2), eyes, bulk])
    low, high = (shown.min(0), shown.max(0)) if len(shown) else np.zeros((2, 2))
    middle, metres = (low + high) / 2, 1.1 * max(high - low) + 1

    def pixels(places: np.ndarray) -> np.ndarray:
        return size * (0.5 + (places - middle) * [1, -1] / metres)

    picture = np.full((size, size, 3), PAPER, np.uint8)
    thickness, text_height = max(1, round(size / 450)), max(7, round(size / 70))
    if metres < size / 4:  # A finer grid would be solid grey.
        for column, row in pixels(middle.round() + np.arange(-(metres // 2) - 1, metres // 2 + 2)[:, None]):
            _draw_lines(picture, np.array([[(column, 0), (column, size)], [(0, row), (size, row)]]), GRID, 1)
    _draw_points(picture, pixels(cloud), paint)

    outlines, washed = pixels(footprints), picture.copy()
    tints = box_colors(boxes, classes)
    for outline, tint in zip(outlines, tints, strict=True):
        cv2.fillConvexPoly(washed, _fixed_point(outline), tint, cv2.LINE_AA, SUBPIXEL_BITS)
    picture = cv2.addWeighted(picture, 0.75, washed, 0.25, 0)
    for outline, tint in zip(outlines, tints, strict=True):
        _draw_lines(picture, outline[None, [0, 1, 2, 3, 0]], tint, thickness)

    for eye, gaze in zip(pixels(eyes), _floats(cameras.world_from_camera[:, :2, 2]) * [1, -1], strict=True):
        for color, rim in ((PAPER, 2), (CAMERA, 0)):  # The rim keeps a camera visible on a dark floor.
            _draw_lines(picture, np.array([[eye, eye + gaze * size / 50]]), color, 1 + rim)
            _draw_lines(picture, np.array([[eye, eye]]), color, 3 * thickness + rim)

    _draw_labels(picture, boxes, classes, list(outlines.mean(1)), text_height, scores=False, centred=True)
    left, right, base = 0.03 * size, 0.03 * size + size / metres, 0.97 * size
    _draw_lines(picture, np.array([[(left, base), (right, base)]]), INK, thickness)
    _draw_text(picture, "1 m", (round(left), round(base - 0.7 * text_height)), text_height)
    return picture


def _worth_drawing(boxes: Boxes, camera: Cameras) -> Tensor:
    steps = torch.linspace(-0.45, 0.45, 6, dtype=torch.float64)
    lattice = torch.cartesian_prod(steps, steps, steps)
    samples = boxes.center[:, None] + turn(lattice * boxes.size[:, None], boxes.yaw[:, None])
    pixels, depth = project(samples.flatten(0, 1), camera)
    seen = in_view(pixels, depth - NEAR_METRES, camera).reshape(samples.shape[:2])
    shares = (pixels / pixels.new_tensor([camera.width, camera.height])).reshape(*seen.shape, 2)
    spread = (shares.where(seen[..., None], 0).amax(1) - shares.where(seen[..., None], 1).amin(1)).clamp(min=0)
    return (seen.double().mean(1) >= MIN_SHARE_IN_VIEW) | (spread.prod(1) >= MIN_SHARE_OF_PICTURE)


def _clipped_edges(corners: Float[Tensor, "8 3"], camera: Cameras) -> Float[np.ndarray, "edge 2 2"]:
    """Pixel positions of the ends of the edges, cut to what lies within the camera's frustum."""
    local = (corners - camera.positions) @ camera.world_from_camera[0, :3, :3]
    # Before the division by depth, each side of the frustum is a linear inequality.
    u, v, z = scaled = _floats(camera.intrinsics[0] @ local.T)
    margins = np.stack([z - NEAR_METRES, u, v, camera.width * z - u, camera.height * z - v])
    first, second = np.transpose(EDGES)
    start, end = margins[:, first], margins[:, second]
    crossing = start / np.where(start == end, 1, start - end)
    enter, leave = np.where(start < 0, crossing, 0).max(0), np.where(end < 0, crossing, 1).min(0)
    kept = (enter < leave) & ~((start < 0) & (end < 0)).any(0)
    ends = (scaled[:, None, first] + np.stack([enter, leave]) * (scaled[:, None, second] - scaled[:, None, first])).T
    return ends[kept, :, :2] / ends[kept, :, 2:]


def _draw_lines(picture: Picture, lines: Float[np.ndarray, "line vertex 2"], color: Color, thickness: int) -> None:
    cv2.polylines(picture, list(_fixed_point(lines)), False, color, thickness, cv2.LINE_AA, SUBPIXEL_BITS)


def _draw_points(picture: Picture, pixels: Float[np.ndarray, "point 2"], colors: UInt8[np.ndarray, "point 3"]) -> None:
    """Later points cover earlier ones. The fewer they are, the larger they are drawn."""
    size = len(picture)
    inside = ((pixels >= 0) & (pixels < size)).all(1)
    if not inside.any():
        return
    column, row = pixels[inside].astype(int).T
    latest = np.full((size, size), -1.0)
    np.maximum.at(latest, (row, column), np.flatnonzero(inside))
    dot = int(np.clip(2 * size / np.sqrt(len(row)), 2, max(2, size / 130)))
    near, far = (cv2.dilate(latest, np.ones((reach, reach), np.uint8)).astype(int) for reach in (dot, 2 * dot + 1))
    latest = np.where(near >= 0, near, far)  # Larger dots fill the gaps without blurring the detail.
    picture[latest >= 0] = colors[latest[latest >= 0]]


def _draw_labels(
    picture: Picture,
    boxes: Boxes,
    classes: Sequence[str],
    anchors: list[Float[np.ndarray, "2"]],
    text_height: int,
    *,
    scores: bool,
    centred: bool = False,
) -> None:
    """A tag on or above each anchor, moved if need be to stay in the picture and off the other tags."""
    taken = np.zeros(picture.shape[:2], dtype=bool)
    labels: list[int] = boxes.label.tolist()
    for anchor, label, score, tint in zip(anchors, labels, boxes.score, box_colors(boxes, classes), strict=True):
        tag = _tag(classes[label], label, f" {score:.2f}" if scores else "", tint, text_height)
        extent = np.array(tag.shape[1::-1])
        corner = anchor - extent * ([0.5, 0.5] if centred else [0, 1])
        options = corner + np.outer([0, 1, -1, 2, -2], [0, extent[1] + 1])
        options = options.clip(0, np.maximum(picture.shape[1::-1] - extent, 0)).astype(int)
        areas = [np.s_[top : top + extent[1], left : left + extent[0]] for left, top in options]
        best = np.argmin([taken[area].sum() for area in areas])
        rows, columns = taken[areas[best]].shape  # A long name is cut at the picture's edge.
        taken[areas[best]], picture[areas[best]] = True, tag[:rows, :columns]


def _tag(name: str, label: int, suffix: str, tint: Color, height: int) -> Picture:
    pad = round(height / 3)
    if not name.isascii() and (ink := lettering(name + suffix, height, pad)) is not None:
        return (tint + ink[..., None] / 255 * np.subtract(INK, tint)).round().astype(np.uint8)
    text = _printable(name, label) + suffix
    width = cv2.getTextSize(text, FONT, *_font_size(height))[0][0]
    tag = np.full((height + 2 * pad, width + 2 * pad, 3), tint, np.uint8)
    _draw_text(tag, text, (pad, pad + height - 1), height)
    return tag


def _draw_text(picture: Picture, text: str, baseline: tuple[int, int], height: int) -> None:
    scale, thickness = _font_size(height)
    cv2.putText(picture, text, baseline, FONT, scale, INK, thickness, cv2.LINE_AA)


def _font_size(height: int) -> tuple[float, int]:
    return height / 22, max(1, round(height / 11))


def _printable(name: str, label: int) -> str:
    """For OpenCV's ASCII font: accents are dropped, and a name in another script gives way to its number."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    return plain if plain.isascii() and plain.isprintable() else f"class {label}"


def _fixed_point(pixels: np.ndarray) -> np.ndarray:
    # OpenCV centres its pixels on integers.
    return np.ascontiguousarray(((pixels - 0.5) * 2**SUBPIXEL_BITS).round(), dtype=np.int32)


def _floats(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()
