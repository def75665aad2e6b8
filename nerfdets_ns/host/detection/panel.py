"""The detection controls in Nerfstudio's viewer."""

import math

from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer

from nerfdets_ns.detection.workings import inspector_of
from nerfdets_ns.host.detection.datamanager import RoomsDataManager
from nerfdets_ns.host.detection.model import DetectionModel
from nerfdets_ns.host.panel import Panel
from nerfdets_ns.jobs.detect import display_encoded
from nerfdets_ns.scene import Views
from nerfdets_ns.viz.display import Display
from nerfdets_ns.viz.room_viewer import RoomViewer


class DetectionPanel(Panel):
    _model: DetectionModel

    def __init__(self, model: DetectionModel, data: RoomsDataManager) -> None:
        super().__init__(model)
        self._cache, self._entries = data.eval_cache, data.entries_to_show()

    def _setup(self, viewer: Viewer) -> None:
        detector, scale = self._model.detector, VISER_NERFSTUDIO_SCALE_RATIO
        rooms = RoomViewer(
            viewer.viser_server,
            list(self._entries),
            detector.classes,
            self._load,
            scale=scale,
            min_score=detector.confident_score,
            inspector=inspector_of(detector, self._views, self._changing_the_scene),
        )
        self._install(viewer, rooms, render_side=round(math.sqrt(detector.affordable_rays)))

    def _views(self, room_id: str) -> Views:
        return self._cache.room(self._entries[room_id]).load_all()

    def _load(self, room_id: str) -> Display:
        model, room = self._model, self._cache.room(self._entries[room_id])
        views = room.load_all()
        truth = None if room.boxes is None else room.require_boxes(model.detector.classes)
        with self._changing_the_scene():
            model.encoded = model.detector.encode(views)
            display = display_encoded(model.detector, model.encoded, views, truth)
            model.cutaway = display.bounds()
        return display
