"""What the viewers of rooms and of objects share. They serve `--view` and Nerfstudio's viewer alike."""

import math
import threading
from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np
import viser
from jaxtyping import Float
from viser.transforms import SO3

from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Views


def plain_theme(server: viser.ViserServer, width: Literal["medium", "large"] = "medium") -> None:
    """No title bar, whose logo comes from the network. The Share button stays: an open page crashes on losing it."""
    server.gui.configure_theme(control_layout="collapsible", control_width=width, dark_mode=True, show_logo=False)


class SceneViewer:
    """Shows one scene at a time, and loads none until someone looks. `scale` is viser's units to one of ours."""

    def __init__(self, server: viser.ViserServer, title: str, picker: str, ids: Sequence[str], scale: float) -> None:
        self.server, self.scale, self.loaded = server, scale, False
        self._nodes: dict[str, list[viser.SceneNodeHandle]] = {}
        self._lock = threading.RLock()
        self.folder = server.gui.add_folder(title, order=-1)
        with self.folder:
            self.picker = server.gui.add_dropdown(picker, list(ids))
            self.status = server.gui.add_text("Showing", "", disabled=True)
        self.picker.on_update(lambda _: self.open_scene())

    def listen(self) -> None:
        # viser holds its lock on the clients during this callback, and loading a scene needs that lock.
        self.server.on_client_connect(
            lambda client: threading.Thread(target=self._welcome, args=[client], daemon=True).start()
        )

    def open_scene(self) -> None:
        with self._lock:
            self.status.value = "loading"
            self.refresh()
            for client in self.server.get_clients().values():
                self._frame(client)

    def refresh(self) -> None:
        """Loads the scene again, as after more training. The browser's camera stays where it is."""
        with self._lock:
            try:
                self._load_and_draw()
                self.loaded = True
            except DataError as error:
                self.loaded, self.status.value = False, str(error)
                for layer in list(self._nodes):
                    self._cleared(layer)

    def close(self) -> None:
        """Called when the program is about to end."""

    def follows_training(self) -> bool:
        return self.loaded and bool(self.server.get_clients())

    def _load_and_draw(self) -> None:
        raise NotImplementedError

    def _overview(self) -> tuple[Float[np.ndarray, "3"], float, Float[np.ndarray, "3"]]:
        """The centre and radius of a ball around the scene, and the unit direction to look at it from."""
        raise NotImplementedError

    def _welcome(self, client: viser.ClientHandle) -> None:
        with self._lock:
            if not self.loaded:
                self.open_scene()
            self._frame(client)

    def _frame(self, client: viser.ClientHandle) -> None:
        if self.loaded:
            middle, radius, direction = self._overview()
            half_angle = math.atan(math.tan(client.camera.fov / 2) * min(1.0, client.camera.aspect))
            client.camera.position = (middle + direction * radius / math.sin(half_angle)) * self.scale
            client.camera.look_at = middle * self.scale

    def _draw_cameras(self, views: Views, size: float) -> None:
        """A click on one looks through it."""
        nodes, cameras, thumbnail = self._cleared("cameras"), views.cameras, 128 / views.cameras.width

        def look_through(click: viser.SceneNodePointerEvent) -> None:
            forward = SO3(click.target.wxyz).as_matrix()[:, 2] * self.scale
            click.client.camera.position = click.target.position + 2 * size * forward
            click.client.camera.look_at = click.target.position + 12 * size * forward

        for index, pose in enumerate(cameras.world_from_camera.numpy()):
            frustum = self.server.scene.add_camera_frustum(
                f"/views/{index}",
                fov=2 * math.atan(cameras.height / 2 / cameras.intrinsics[index, 1, 1]),
                aspect=cameras.width / cameras.height,
                scale=size * self.scale,
                color=(150, 150, 150),
                image=cv2.resize(views.images[index].permute(1, 2, 0).numpy(), None, fx=thumbnail, fy=thumbnail),
                wxyz=SO3.from_matrix(pose[:3, :3]).wxyz,
                position=pose[:3, 3] * self.scale,
            )
            frustum.on_click(look_through)
            nodes.append(frustum)

    def _cleared(self, layer: str) -> list[viser.SceneNodeHandle]:
        for node in self._nodes.pop(layer, []):
            node.remove()
        return self._nodes.setdefault(layer, [])
