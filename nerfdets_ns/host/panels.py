"""The detection controls in Nerfstudio's viewer."""

import math
import time
from contextlib import nullcontext

import torch
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer
from nerfstudio.viewer.viewer_elements import ViewerControl

from nerfdets_ns.detection.cloud import affordable_rays
from nerfdets_ns.host.datamanager import RoomsDataManager
from nerfdets_ns.host.models import DetectionModel
from nerfdets_ns.jobs.detect import display_encoded
from nerfdets_ns.viz.display import Display
from nerfdets_ns.viz.scene3d import RoomViewer

# Of training time, the most that goes to keeping a watched room up to date.
REFRESH_SHARE = 0.1


class DetectionPanel(ViewerControl):
    def __init__(self, model: DetectionModel, data: RoomsDataManager) -> None:
        super().__init__()
        self._model, self._data = model, data
        # Rooms that training has not seen come first.
        self._entries = {entry.id: entry for entry in (data.shown, *data.eval_entries, *data.dataset.entries)}
        self._rooms: RoomViewer | None = None
        self._refresh_at = 0.0

    def refresh_if_watched(self) -> None:
        """The trainer calls this between steps, without its lock."""
        rooms = self._rooms
        if rooms and rooms.display and rooms.server.get_clients() and time.monotonic() > self._refresh_at:
            rooms.refresh()

    def _setup(self, viewer: Viewer) -> None:
        super()._setup(viewer)
        gui, controls = viewer.viser_server.gui, viewer.control_panel
        # Without the title bar and the Share button, the page fetches no logo and offers no public tunnel.
        gui.configure_theme(control_layout="collapsible", dark_mode=True, show_share_button=False, show_logo=False)
        # Our cameras follow the chosen scene, and Nerfstudio's would not.
        viewer.config.max_num_display_images = 0
        viewer.hide_images.visible = False
        controls._max_res.value = max(64, round(math.sqrt(affordable_rays(self._model.detector))))
        controls._layer_depth.value = False  # A blurry surface would hide the boxes' edges.
        classes, scale = self._model.detector.classes, VISER_NERFSTUDIO_SCALE_RATIO
        self._rooms = RoomViewer(viewer.viser_server, list(self._entries), classes, self._load, scale=scale)
        with self._rooms.folder:
            renders = gui.add_checkbox("Field render", True)

        @renders.on_update
        def _(_: object) -> None:
            self._model.renders = renders.value
            viewer._trigger_rerender()

    @torch.no_grad()
    def _load(self, room_id: str) -> Display:
        model, room = self._model, self._data.eval_cache.room(self._entries[room_id])
        views = room.load_all()
        truth = None if room.boxes is None else room.require_boxes(model.detector.classes)
        with self.viewer.train_lock or nullcontext():
            start = time.monotonic()
            model.eval()  # Each training step switches back.
            model.encoded = model.detector.encode(views)
            display = display_encoded(model.detector, model.encoded, views, truth)
            model.cutaway = display.bounds()
            self._refresh_at = start + (time.monotonic() - start) / REFRESH_SHARE
        self.viewer._trigger_rerender()
        return display
