"""What both pipelines' controls in Nerfstudio's viewer share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from nerfstudio.viewer.viewer import Viewer
from nerfstudio.viewer.viewer_elements import ViewerControl

from nerfdets_ns.host.model import HostedModel
from nerfdets_ns.viz.viewer import SceneViewer, plain_theme

# Of training time, the most that goes to keeping a watched scene up to date.
REFRESH_SHARE = 0.1
# A render can be dropped only between chunks.
MIN_CHUNKS = 8


class Panel(ViewerControl):
    def __init__(self, model: HostedModel) -> None:
        super().__init__()
        self._model = model
        self._scenes: SceneViewer | None = None
        self._refresh_at = 0.0

    def refresh_if_watched(self) -> None:
        """The trainer calls this between steps, without its lock."""
        if self._scenes is not None and self._scenes.follows_training() and time.monotonic() > self._refresh_at:
            start = time.monotonic()
            self._scenes.refresh()
            self._refresh_at = start + (time.monotonic() - start) / REFRESH_SHARE

    def _install(self, viewer: Viewer, scenes: SceneViewer, render_side: int) -> None:
        super()._setup(viewer)
        self._scenes = scenes
        plain_theme(viewer.viser_server)
        # If the port that was asked for is in use, viser takes the next, and Nerfstudio would print the wrong one.
        ports = f":{viewer.config.websocket_port}", f":{viewer.viser_server.get_port()}"
        viewer.viewer_info = [line.replace(*ports) for line in viewer.viewer_info]
        # Our cameras follow the chosen scene, and Nerfstudio's would not.
        viewer.config.max_num_display_images = 0
        viewer.hide_images.visible = False
        viewer.control_panel._max_res.value = side = max(64, render_side)
        config = self._model.config
        config.eval_num_rays_per_chunk = min(config.eval_num_rays_per_chunk, side**2 // MIN_CHUNKS)
        viewer.control_panel._layer_depth.value = False  # A blurry surface would hide boxes and meshes.
        with scenes.folder:
            renders = viewer.viser_server.gui.add_checkbox("Field render", True)

        @renders.on_update
        def _(_: object) -> None:
            self._model.renders = renders.value
            viewer._trigger_rerender()

    @contextmanager
    def _changing_the_scene(self) -> Iterator[None]:
        """Training and rendering wait, and the picture is then rendered again."""
        with self.viewer.train_lock or nullcontext(), torch.no_grad():
            self._model.eval()  # Each training step switches back.
            yield
        self.viewer._trigger_rerender()
