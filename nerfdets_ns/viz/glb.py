"""A room as one glTF binary, which any 3D viewer opens."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.formats.meshes import GAMMA, Y_UP_FROM_Z_UP, regraded
from nerfdets_ns.geometry.boxes import CORNER_SIGNS, EDGES, Boxes
from nerfdets_ns.geometry.similarity import Z_UP, Vector, levelling
from nerfdets_ns.viz.colors import box_colors

EDGE_METRES = 0.015
# Of a box's corners, anticlockwise from outside.
SIDES = np.array([(3, 2, 1, 0), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)])


def glb_bytes(
    boxes: Boxes,
    classes: Sequence[str],
    *,
    points: Float[Tensor, "point 3"] | None = None,
    colors: UInt8[Tensor, "point 3"] | None = None,
    up: Vector = Z_UP,
    metres_per_unit: float = 1.0,
) -> bytes:
    """A node "room" that turns `up` to glTF's +y, over "points" and a node "<label>_<index>" for each box."""
    import trimesh
    from trimesh.exchange.gltf import export_glb

    scene = trimesh.Scene()
    scene.graph.update("room", matrix=Y_UP_FROM_Z_UP @ levelling(up).numpy())

    def add(name: str, geometry: trimesh.Trimesh | trimesh.PointCloud) -> None:
        scene.add_geometry(geometry, node_name=name, geom_name=name, parent_node_name="room")

    triangles = SIDES[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
    faces = (len(CORNER_SIGNS) * np.arange(len(EDGES))[:, None, None] + triangles).reshape(-1, 3)
    all_bars = _edge_bars(boxes, EDGE_METRES / metres_per_unit)
    for index, (bars, tint) in enumerate(zip(all_bars, box_colors(boxes, classes), strict=True)):
        name, color = classes[int(boxes.label[index])], regraded(np.tile(tint, (len(bars), 1)), GAMMA)
        add(f"{name}_{index}", trimesh.Trimesh(bars, faces, vertex_colors=color, process=False))
    if points is not None and (finite := points.isfinite().all(1).cpu()).any():
        paint = None if colors is None else regraded(colors.cpu()[finite].numpy(), GAMMA)
        add("points", trimesh.PointCloud(points.detach().cpu()[finite].numpy(), paint))
    return export_glb(scene)


def _edge_bars(boxes: Boxes, thickness: float) -> Float[np.ndarray, "box vertex 3"]:
    """The corners of a thin bar along each edge: most viewers draw glTF's lines one pixel wide, or not at all."""
    boxes = boxes.to("cpu").to(torch.float64)
    signs = boxes.size.new_tensor(CORNER_SIGNS)
    start, end = signs[torch.tensor(EDGES).T][:, :, None]
    on_edge = (start + end + (end - start).abs() * signs) / 2
    local = on_edge.flatten(0, 1) * boxes.size[:, None] / 2 + signs.repeat(len(EDGES), 1) * thickness / 2
    return boxes.at(local).detach().numpy()
