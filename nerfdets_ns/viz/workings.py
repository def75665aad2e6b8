"""A look inside the papers' detectors, as layers of a viser scene with their controls."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import viser
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.scene import Inspector, Workings
from nerfdets_ns.viz.display import annotated
from nerfdets_ns.viz.edit_panel import NO_BOX, as_markdown, offer

SHOWN_VIEWS, PHOTOS = 8, 3
TRAIL = torch.linspace(0, 1, 6)[:-1, None, None]
"""viser has no line segments, so a row of dots leads from each point of the grid to where it has moved."""
SIGHT_COLOR = (255, 214, 10)


class WorkingsPanel:
    def __init__(
        self, server: viser.ViserServer, inspector: Inspector, scale: float, redraw: Callable[[], None]
    ) -> None:
        self.scene, self.inspector, self.scale, gui = server.scene, inspector, scale, server.gui
        self._workings: Workings | None = None
        with gui.add_folder("Inside the detector"):
            self.stage = gui.add_dropdown("Samples", [NO_BOX, *(f"stage {n + 1}" for n in range(inspector.stages))])
            self.show_opacity = gui.add_checkbox("Opacity", False)
            self.share = gui.add_slider("Densest %", 1, 100, 1, 15, hint="Of the grid's points that a view sees.")
            self.box = gui.add_dropdown("Views for", [NO_BOX], hint="The views that fusion relied on for this box.")
            self.note = gui.add_markdown("", image_root=Path())
        for control in (self.stage, self.show_opacity, self.share, self.box):
            control.on_update(lambda event: redraw() if event.client else None)

    def forget(self) -> None:
        """The room or the weights have changed."""
        self._workings = None

    def draw(self, room_id: str, boxes: Boxes, classes: Sequence[str]) -> list[viser.SceneNodeHandle]:
        names = [f"{index + 1}: {classes[label]}" for index, label in enumerate(boxes.label.tolist())]
        offer(self.box, [NO_BOX, *names], self.box.value if self.box.value in names else NO_BOX)
        samples, sights = self.stage.value != NO_BOX and len(boxes), self.box.value != NO_BOX
        if self._workings is None and (self.show_opacity.value or samples or sights):
            self._workings = self.inspector.load(room_id)
        drawn, workings = [], self._workings
        if workings and workings.opacity.numel():
            if self.show_opacity.value:
                drawn.append(self._opacity(workings))
            if samples:
                drawn.append(self._samples(workings, boxes))
            if sights:
                drawn.append(self._sights(workings, boxes[torch.tensor([names.index(self.box.value)])], classes))
        self.note.content = "\n\n".join(note for note, _ in drawn)
        return [node for _, nodes in drawn for node in nodes]

    def _opacity(self, workings: Workings) -> tuple[str, list[viser.SceneNodeHandle]]:
        opacity, dense = workings.opacity[0].topk(max(1, int(workings.opacity.shape[1] * self.share.value / 100)))
        colors = _shades(opacity / opacity.max().clamp(min=1e-6), cv2.COLORMAP_VIRIDIS)
        note = f"Opacity is from {opacity.min():.2f} to {opacity.max():.2f}, which is yellow."
        return note, [self._dots("opacity", workings.sampled_at[0, dense], colors, 0.08)]

    def _samples(self, workings: Workings, boxes: Boxes) -> tuple[str, list[viser.SceneNodeHandle]]:
        stage = self.stage.options.index(self.stage.value) - 1
        within = torch.stack([workings.within(boxes[index : index + 1]) for index in range(len(boxes))]).any(0)
        start, end = workings.sampled_at[[0, stage]][:, within]
        moved = (end - start).norm(dim=-1)
        colors = _shades(moved / moved.max().clamp(min=1e-6), cv2.COLORMAP_TURBO)
        trails = self._dots("trails", start.lerp(end, TRAIL).flatten(0, 1), np.tile(colors, (len(TRAIL), 1)), 0.012)
        note = f"The samples lie {moved.mean():.2f} m off the grid on average, and {moved.max():.2f} m where red."
        return note, [self._dots("samples", end, colors, 0.04), trails]

    def _sights(
        self, workings: Workings, box: Boxes, classes: Sequence[str]
    ) -> tuple[str, list[viser.SceneNodeHandle]]:
        shares, views = workings.reliance(box).topk(min(SHOWN_VIEWS, len(workings.views)))
        shares, views, nodes = shares[shares > 0].tolist(), views[shares > 0].tolist(), []
        for share, view in zip(shares, views, strict=True):
            ends = torch.stack([workings.views.cameras.positions[view], box.center[0]]).numpy() * self.scale
            width, name = 1 + 5 * share / shares[0], f"/workings/view_{view}"
            nodes.append(self.scene.add_spline_catmull_rom(name, ends, line_width=width, color=SIGHT_COLOR))
            nodes.append(self.scene.add_label(f"{name}_share", f"{share:.0%}", position=ends[0]))
        photos = annotated(workings.views[views[:PHOTOS]], box, tuple(classes), scores=False)
        notes = (f"Weight {share:.0%}: {as_markdown(photo)}" for share, photo in zip(shares, photos, strict=False))
        return "\n\n".join(notes) or "Fusion finds nothing in this box.", nodes

    def _dots(
        self, name: str, points: Float[Tensor, "point 3"], colors: UInt8[np.ndarray, "point 3"], size: float
    ) -> viser.SceneNodeHandle:
        places = points.numpy() * self.scale
        return self.scene.add_point_cloud(f"/workings/{name}", places, colors, size * self.scale, "circle")


def _shades(values: Float[Tensor, " point"], colormap: int) -> UInt8[np.ndarray, "point 3"]:
    return cv2.applyColorMap((255 * values).byte().numpy()[:, None], colormap)[:, 0, ::-1].copy()
