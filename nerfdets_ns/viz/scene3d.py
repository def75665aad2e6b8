"""Rooms and their boxes in a viser scene, with controls. `--view` and Nerfstudio's viewer both use it."""

import math
import threading
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
import viser
from viser.transforms import SO3

from nerfdets_ns.data.frames import spread_evenly
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.messages import DataError
from nerfdets_ns.viz.colors import box_colors
from nerfdets_ns.viz.display import CONFIDENT_SCORE, Display

ALL_CLASSES = "all classes"
MAX_BOXES = 150
MAX_CAMERAS = 24
TRUTH_COLOR = (255, 255, 255)
# viser has no wireframe box, so one line runs over all twelve edges.
OUTLINE = [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4]


class RoomViewer:
    """Shows one room at a time. `load` is not called until someone looks. `scale` is viser's units a metre."""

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
        self.server, self.load, self.scale = server, load, scale
        self.display: Display | None = None
        self._nodes: dict[str, list[viser.SceneNodeHandle]] = {}
        self._lock = threading.RLock()
        gui = server.gui
        self.folder = gui.add_folder("Detection", order=-1)
        with self.folder:
            self.room = gui.add_dropdown("Scene", list(room_ids))
            self.min_score = gui.add_slider("Min score", 0.0, 1.0, 0.01, min_score)
            self.only_class = gui.add_dropdown("Class", [ALL_CLASSES, *classes])
            self.show_truth = gui.add_checkbox("True boxes", False)
            self.show_cameras = gui.add_checkbox("Cameras", True)
            self.show_points = gui.add_checkbox("Point cloud", True)
            self.status = gui.add_text("Showing", "", disabled=True)
        self.room.on_update(lambda _: self.open_room())
        for control in (self.min_score, self.only_class, self.show_truth):
            control.on_update(lambda _: self._draw_boxes())
        self.show_cameras.on_update(lambda _: self._draw_cameras())
        self.show_points.on_update(lambda _: self._draw_points())
        server.on_client_connect(self._welcome)

    def open_room(self) -> None:
        with self._lock:
            self.status.value = "loading"
            self.refresh()
            self._draw_cameras()
            for client in self.server.get_clients().values():
                self._frame_room(client)

    def refresh(self) -> None:
        """Loads the room again, as after more training. The camera stays where it is."""
        with self._lock:
            try:
                self.display = self.load(self.room.value)
            except DataError as error:
                self.display, self.status.value = None, str(error)
            self._draw_boxes()
            self._draw_points()

    def _welcome(self, client: viser.ClientHandle) -> None:
        with self._lock:
            if self.display is None:
                self.open_room()
            self._frame_room(client)

    def _frame_room(self, client: viser.ClientHandle) -> None:
        if self.display is None:
            return
        low, high = self.display.bounds().numpy() * self.scale
        middle, radius = (low + high) / 2, max(float(np.linalg.norm(high - low)) / 2, self.scale)
        half_angle = math.atan(math.tan(client.camera.fov / 2) * min(1.0, client.camera.aspect))
        client.camera.position = middle + np.array([0.2, -0.45, 0.87]) * 0.9 * radius / math.sin(half_angle)
        client.camera.look_at = middle

    def _draw_boxes(self) -> None:
        with self._lock:
            nodes = self._cleared("boxes")
            if (display := self.display) is None:
                return
            boxes = self._of_chosen_class(display.confident(self.min_score.value), display.classes)
            count, boxes = len(boxes), boxes[:MAX_BOXES]
            self.status.value = f"{count} boxes" if count == len(boxes) else f"{len(boxes)} of {count} boxes"
            texts = [
                f"{display.classes[label]} {score:.2f}" for label, score in zip(boxes.label, boxes.score, strict=True)
            ]
            nodes += self._add_boxes(
                "/boxes", boxes, texts, box_colors(boxes, display.classes), label_corner=slice(4, 8)
            )
            if self.show_truth.value and display.truth is not None:
                truth = self._of_chosen_class(display.truth, display.classes)
                texts = [f"true {display.classes[label]}" for label in truth.label]
                nodes += self._add_boxes("/truth", truth, texts, [TRUTH_COLOR] * len(truth), label_corner=slice(0, 1))

    def _of_chosen_class(self, boxes: Boxes, classes: Sequence[str]) -> Boxes:
        wanted = torch.tensor([self.only_class.value in (ALL_CLASSES, name) for name in classes])
        return boxes[wanted[boxes.label]]

    def _add_boxes(
        self, folder: str, boxes: Boxes, texts: list[str], colors: list[tuple[int, int, int]], label_corner: slice
    ) -> list[viser.SceneNodeHandle]:
        scene, nodes = self.server.scene, []
        for index, (corners, text, color) in enumerate(
            zip(boxes.corners().numpy() * self.scale, texts, colors, strict=True)
        ):
            outline = scene.add_spline_catmull_rom(
                f"{folder}/outline_{index}",
                corners[OUTLINE],
                curve_type="catmullrom",
                tension=0.0,
                segments=len(OUTLINE) - 1,
                line_width=3,
                color=color,
            )
            nodes += [outline, scene.add_label(f"{folder}/label_{index}", text, position=corners[label_corner].mean(0))]
        return nodes

    def _draw_points(self) -> None:
        with self._lock:
            nodes = self._cleared("points")
            if self.display is not None and self.show_points.value and len(self.display.points):
                points, colors = self.display.points.numpy() * self.scale, self.display.colors.numpy()
                size = min(0.06, 10 / math.sqrt(len(points))) * self.scale
                nodes.append(self.server.scene.add_point_cloud("/points", points, colors, size, "circle"))

    def _draw_cameras(self) -> None:
        with self._lock:
            nodes = self._cleared("cameras")
            if self.display is None or not self.show_cameras.value:
                return
            views = self.display.views[spread_evenly(len(self.display.views), MAX_CAMERAS)]
            cameras, thumbnail = views.cameras, 96 / views.cameras.width
            for index, pose in enumerate(cameras.world_from_camera.numpy()):
                frustum = self.server.scene.add_camera_frustum(
                    f"/views/{index}",
                    fov=2 * math.atan(cameras.height / 2 / cameras.intrinsics[index, 1, 1]),
                    aspect=cameras.width / cameras.height,
                    scale=0.07 * self.scale,
                    color=(150, 150, 150),
                    image=cv2.resize(views.images[index].permute(1, 2, 0).numpy(), None, fx=thumbnail, fy=thumbnail),
                    wxyz=SO3.from_matrix(pose[:3, :3]).wxyz,
                    position=pose[:3, 3] * self.scale,
                )
                frustum.on_click(self._look_through)
                nodes.append(frustum)

    def _look_through(self, click: viser.SceneNodePointerEvent) -> None:
        forward = SO3(click.target.wxyz).as_matrix()[:, 2]
        click.client.camera.position = click.target.position + 0.15 * self.scale * forward
        click.client.camera.look_at = click.target.position + self.scale * forward

    def _cleared(self, layer: str) -> list[viser.SceneNodeHandle]:
        for node in self._nodes.pop(layer, []):
            node.remove()
        return self._nodes.setdefault(layer, [])
