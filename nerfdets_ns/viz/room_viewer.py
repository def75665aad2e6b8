"""Rooms and their boxes in a viser scene, with controls."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
import viser

from nerfdets_ns.data.frames import spread_evenly
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.scene import Inspector
from nerfdets_ns.viz.colors import box_colors
from nerfdets_ns.viz.display import CONFIDENT_SCORE, MAX_CAMERAS, Display
from nerfdets_ns.viz.viewer import SceneViewer
from nerfdets_ns.viz.workings import WorkingsPanel

ALL_CLASSES = "all classes"
MAX_BOXES = 150
TRUTH_COLOR = (255, 255, 255)
# viser has no wireframe box, so one line runs over all twelve edges.
OUTLINE = [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4]
TOP_FACE = slice(4, 8)


def class_choices(classes: Sequence[str]) -> list[str]:
    return [ALL_CLASSES, *sorted(set(classes) - {ALL_CLASSES}, key=str.casefold)]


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
        inspector: Inspector | None = None,
        listen: bool = True,
    ) -> None:
        """A subclass that has more to set up calls `listen` itself."""
        super().__init__(server, "Detection", "Scene", room_ids, scale)
        self.load, gui = load, server.gui
        with self.folder:
            self.min_score = gui.add_slider("Min score", 0.0, 1.0, 0.01, min_score)
            self.only_class = gui.add_dropdown("Class", class_choices(classes))
            self.show_truth = gui.add_checkbox("True boxes", False)
            self.show_cameras = gui.add_checkbox("Cameras", True)
            self.show_points = gui.add_checkbox("Point cloud", True)
        self.workings = inspector and WorkingsPanel(server, inspector, scale, lambda: self._redraw(self._draw_workings))
        for control in (self.min_score, self.only_class, self.show_truth):
            control.on_update(lambda _: self._redraw(self._draw_boxes))
        for control in (self.show_cameras, self.show_points):
            control.on_update(lambda _: self._redraw(self._draw_room))
        if listen:
            self.listen()

    def _load_and_draw(self) -> None:
        self._load_display()
        self._draw_boxes()
        self._draw_room()

    def _load_display(self) -> None:
        self.display = self.load(self.picker.value)
        if self.workings:
            self.workings.forget()

    def _overview(self) -> tuple[np.ndarray, float, np.ndarray]:
        low, high = self.display.bounds().numpy()
        return (low + high) / 2, max(1.0, 0.5 * float(np.linalg.norm(high - low))), np.array([0.2, -0.45, 0.87])

    def _redraw(self, draw: Callable[[], None]) -> None:
        with self._lock:
            if self.loaded:
                draw()

    def _wanted(self, name: str) -> bool:
        return self.only_class.value in (ALL_CLASSES, name)

    def _of_wanted_class(self, boxes: Boxes, classes: Sequence[str]) -> Boxes:
        return boxes[torch.tensor([self._wanted(name) for name in classes])[boxes.label]]

    def _chosen_boxes(self) -> Boxes:
        return self._of_wanted_class(self.display.confident(self.min_score.value), self.display.classes)[:MAX_BOXES]

    def _truth(self) -> tuple[Boxes, Sequence[str]]:
        return self.display.truth or self.display.boxes[:0], self.display.classes

    def _draw_boxes(self) -> None:
        boxes, classes = self._chosen_boxes(), self.display.classes
        self.status.value = f"{len(boxes)} of {len(self.display.boxes)} boxes"
        texts = [f"{classes[label]} {score:.2f}" for label, score in zip(boxes.label, boxes.score, strict=True)]
        self._add_boxes("boxes", boxes, texts, box_colors(boxes, classes))
        self._draw_truth()
        self._draw_workings()

    def _draw_workings(self) -> None:
        nodes = self._cleared("workings")
        if self.workings:
            nodes += self.workings.draw(self.picker.value, self._chosen_boxes(), self.display.classes)

    def _draw_truth(self) -> None:
        truth, classes = self._truth()
        truth = self._of_wanted_class(truth, classes) if self.show_truth.value else truth[:0]
        texts = [f"true {classes[label]}" for label in truth.label.tolist()]
        self._add_boxes("truth", truth, texts, [TRUTH_COLOR] * len(truth), label_at=slice(0, 1))

    def _add_boxes(
        self,
        layer: str,
        boxes: Boxes,
        texts: list[str],
        colors: list[tuple[int, int, int]],
        *,
        label_at: slice = TOP_FACE,
        line_width: float = 3,
    ) -> None:
        """A label stands amid the corners that `label_at` picks. `texts` may be empty."""
        scene, nodes, corners = self.server.scene, self._cleared(layer), boxes.corners().numpy() * self.scale
        for index, color in enumerate(colors):
            outline = scene.add_spline_catmull_rom(
                f"/{layer}/outline_{index}",
                corners[index, OUTLINE],
                curve_type="catmullrom",
                tension=0.0,
                segments=len(OUTLINE) - 1,
                line_width=line_width,
                color=color,
            )
            nodes.append(outline)
        for index, text in enumerate(texts):
            nodes.append(scene.add_label(f"/{layer}/label_{index}", text, position=corners[index, label_at].mean(0)))

    def _draw_room(self) -> None:
        views, points, nodes = self.display.views, self.display.points, self._cleared("points")
        self._draw_cameras(views[spread_evenly(len(views), MAX_CAMERAS * self.show_cameras.value)], size=0.07)
        if self.show_points.value and len(points):
            size, colors = min(0.03, 8 / math.sqrt(len(points))) * self.scale, self.display.colors.numpy()
            nodes.append(
                self.server.scene.add_point_cloud("/points", points.numpy() * self.scale, colors, size, "circle")
            )
