"""The sparse-view controls in Nerfstudio's viewer."""

import copy
from dataclasses import replace

from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer

from nerfdets_ns.formats.meshes import Mesh
from nerfdets_ns.formats.splats import Splats
from nerfdets_ns.host.panel import Panel
from nerfdets_ns.host.sparse.datamanager import ObjectsDataManager
from nerfdets_ns.host.sparse.model import SparseModel
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import FineTuning
from nerfdets_ns.sparse.reconstruction import reconstruct_object
from nerfdets_ns.viz.object_viewer import ObjectViewer


class SparsePanel(Panel):
    _model: SparseModel

    def __init__(self, model: SparseModel, data: ObjectsDataManager, fine_tuning: FineTuning) -> None:
        super().__init__(model)
        self._entries, self._fine_tuning = data.entries_to_show(), fine_tuning

    def _setup(self, viewer: Viewer) -> None:
        server, scale = viewer.viser_server, VISER_NERFSTUDIO_SCALE_RATIO
        objects = ObjectViewer(server, list(self._entries), self._load, scale=scale, beside_render=True)
        self._install(viewer, objects, render_side=2 * self._model.network.affordable_side)

    def _load(self, object_id: str, views: int, fine_tuning_steps: int) -> tuple[Views, Mesh, Splats]:
        obj, settings = self._entries[object_id].open(), replace(self._fine_tuning, steps=fine_tuning_steps)
        with self._changing_the_scene():
            # The encoding holds weights of the MLPs, so it needs a network that training does not move on.
            self._model.shown = shown = reconstruct_object(copy.deepcopy(self._model.network), obj, views, settings)
            return shown.preview()
