"""Rooms and their boxes in a viser scene, with controls."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
import viser

from nerfdets_ns.data.frames import spread_evenly
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.viz.colors import box_colors
from nerfdets_ns.viz.display import CONFIDENT_SCORE, Display
from nerfdets_ns.viz.viewer import SceneViewer

ALL_CLASSES = "all classes"
MAX_BOXES = 150
MAX_CAMERAS = 24
TRUTH_COLOR = (255, 255, 255)
# viser has no wireframe box, so one line runs over all twelve edges.
OUTLINE = [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4]


class RoomViewer(SceneViewer):
    display: Display

    def __init__(
        self,
        server: viser.ViserServer,
        room_ids: Sequence[str],
        classes: Sequence[str],
        load: Callable[[str], Display],
        *,
        scale: float = 1.0,
        min_score: float = CONFIDENT_SCORE,
    ) -> None:
        super().__init__(server, "Detection", "Scene", room_ids, scale)
        self.load, gui = load, server.gui
        with self.folder:
            self.min_score = gui.add_slider("Min score", 0.0, 1.0, 0.01, min_score)
            self.only_class = gui.add_dropdown("Class", [ALL_CLASSES, *classes])
            self.show_truth = gui.add_checkbox("True boxes", False)
            self.show_cameras = gui.add_checkbox("Cameras", True)
            self.show_points = gui.add_checkbox("Point cloud", True)
        for control in (self.min_score, self.only_class, self.show_truth):
            control.on_update(lambda _: self._redraw(self._draw_boxes))
        for control in (self.show_cameras, self.show_points):
            control.on_update(lambda _: self._redraw(self._draw_room))
        self.listen()

    def _load_and_draw(self) -> None:
        self.display = self.load(self.picker.value)
        self._draw_boxes()
        self._draw_room()

    def _overview(self) -> tuple[np.ndarray, float, np.ndarray]:
        low, high = self.display.bounds().numpy()
        return (low + high) / 2, max(1.0, 0.5 * float(np.linalg.norm(high - low))), np.array([0.2, -0.45, 0.87])

    def _redraw(self, draw: Callable[[], None]) -> None:
        with self._lock:
            if self.loaded:
                draw()

    def _draw_boxes(self) -> None:
        display, classes = self.display, self.display.classes
        wanted = torch.tensor([self.only_class.value in (ALL_CLASSES, name) for name in classes])
        confident = display.confident(self.min_score.value)
        chosen = confident[wanted[confident.label]]
        boxes = chosen[:MAX_BOXES]
        self.status.value = f"{len(boxes)} of {len(display.boxes)} boxes"
        texts = [f"{classes[label]} {score:.2f}" for label, score in zip(boxes.label, boxes.score, strict=True)]
        self._add_boxes("boxes", boxes, texts, box_colors(boxes, classes), label_at=slice(4, 8))
        truth = display.truth[wanted[display.truth.label]] if self.show_truth.value and display.truth else boxes[:0]
        texts = [f"true {classes[label]}" for label in truth.label]
        self._add_boxes("truth", truth, texts, [TRUTH_COLOR] * len(truth), label_at=slice(0, 1))

    def _add_boxes(
        self, layer: str, boxes: Boxes, texts: list[str], colors: list[tuple[int, int, int]], label_at: slice
    ) -> None:
        """A label stands amid the corners that `label_at` picks."""
        scene, nodes = self.server.scene, self._cleared(layer)
        for index, corners in enumerate(boxes.corners().numpy() * self.scale):
            outline = scene.add_spline_catmull_rom(
                f"/{layer}/outline_{index}",
                corners[OUTLINE],
                curve_type="catmullrom",
                tension=0.0,
                segments=len(OUTLINE) - 1,
                line_width=3,
                color=colors[index],
            )
            nodes += [
                outline,
                scene.add_label(f"/{layer}/label_{index}", texts[index], position=corners[label_at].mean(0)),
            ]

    def _draw_room(self) -> None:
        views, points, nodes = self.display.views, self.display.points, self._cleared("points")
        self._draw_cameras(views[spread_evenly(len(views), MAX_CAMERAS * self.show_cameras.value)], size=0.07)
        if self.show_points.value and len(points):
            size, colors = min(0.03, 8 / math.sqrt(len(points))) * self.scale, self.display.colors.numpy()
            nodes.append(
                self.server.scene.add_point_cloud("/points", points.numpy() * self.scale, colors, size, "circle")
            )
