"""Objects' meshes and input views in a viser scene, with controls."""

from collections.abc import Callable, Sequence

import numpy as np
import trimesh
import viser

from nerfdets_ns.formats.meshes import GAMMA, Mesh, regraded
from nerfdets_ns.scene import Views
from nerfdets_ns.viz.viewer import SceneViewer

BESIDE = np.array([0.0, 2.2, 0.0])


class ObjectViewer(SceneViewer):
    """`load` takes an object's id, the number of input views and the steps of fine-tuning."""

    def __init__(
        self,
        server: viser.ViserServer,
        object_ids: Sequence[str],
        load: Callable[[str, int, int], tuple[Views, Mesh]],
        *,
        scale: float = 1.0,
        views: int = 3,
        beside_render: bool = False,
    ) -> None:
        super().__init__(server, "Sparse view", "Object", object_ids, scale)
        self.load, self.offset = load, BESIDE * beside_render
        self._tuned: tuple[str, int, int] | None = None
        with self.folder:
            self.views = server.gui.add_slider("Input views", 1, max(3, views), 1, views)
            self.steps = server.gui.add_number("Fine-tuning steps", 100, min=1, max=100_000, step=1)
            fine_tune = server.gui.add_button("Fine-tune")
        self.views.on_update(lambda _: self.refresh())
        fine_tune.on_click(lambda _: self._fine_tune())
        self.listen()

    def follows_training(self) -> bool:
        """A refresh would throw the fine-tuning away."""
        return super().follows_training() and self._tuned is None

    def _fine_tune(self) -> None:
        with self._lock:
            self.status.value = "fine-tuning"
            self._tuned = self.picker.value, int(self.views.value), int(self.steps.value)
            self.refresh()

    def _load_and_draw(self) -> None:
        chosen = self.picker.value, int(self.views.value)
        if self._tuned and self._tuned[:2] != chosen:
            self._tuned = None
        inputs, mesh = self.load(*(self._tuned or (*chosen, 0)))
        self._draw_cameras(inputs, size=0.3)
        nodes = self._cleared("mesh")
        if len(mesh.faces) and mesh.colors is not None:
            colors = regraded(mesh.colors, GAMMA)
            surface = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colors, process=False)
            nodes.append(
                self.server.scene.add_mesh_trimesh("/mesh", surface, self.scale, position=self.offset * self.scale)
            )
        views = f"{len(inputs)} view{'s' * (len(inputs) > 1)}"
        self.status.value = f"{views}, {len(mesh.faces)} faces" + (", fine-tuned" if self._tuned else "")

    def _overview(self) -> tuple[np.ndarray, float, np.ndarray]:
        return self.offset / 2, 3.0, np.array([0.92, 0.0, 0.39])
