"""Objects' meshes, splats and input views in a viser scene, with controls."""

import math
from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
import trimesh
import viser
from trimesh.visual import TextureVisuals, to_rgba
from trimesh.visual.material import PBRMaterial

from nerfdets_ns.formats.meshes import GAMMA, Mesh, regraded
from nerfdets_ns.formats.splats import Splats
from nerfdets_ns.scene import Views
from nerfdets_ns.viz.viewer import SceneViewer

BESIDE = np.array([0.0, 2.2, 0.0])
SPLAT_LEVELS, GROWTH = 5, 1.6
"""viser drops splats under 0.7 px, so a distant object would vanish. Each level has fewer and larger ones."""
MIN_SPLAT_SHARE = 1 / 1150
"""Of the window's height. viser does not tell it in pixels."""


class ObjectViewer(SceneViewer):
    """`load` takes an object's id, the number of input views and the steps of fine-tuning."""

    def __init__(
        self,
        server: viser.ViserServer,
        object_ids: Sequence[str],
        load: Callable[[str, int, int], tuple[Views, Mesh, Splats]],
        *,
        scale: float = 1.0,
        views: int = 3,
        beside_render: bool = False,
    ) -> None:
        super().__init__(server, "Sparse view", "Object", object_ids, scale)
        self.load, self.beside_render = load, beside_render
        self._splat_size = 1.0
        self._splat_names = cycle("ab")  # The browser would keep the old splats under the old name.
        self._tuned: tuple[str, int, int] | None = None
        with self.folder:
            self.views = server.gui.add_slider("Input views", 1, max(3, views), 1, views)
            self.steps = server.gui.add_number("Fine-tuning steps", 100, min=1, max=100_000, step=1)
            fine_tune = server.gui.add_button("Fine-tune")
        self.views.on_update(lambda _: self.refresh())
        fine_tune.on_click(lambda _: self._fine_tune())
        server.on_client_connect(lambda client: self._watch(client.camera))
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
        inputs, mesh, splats = self.load(*(self._tuned or (*chosen, 0)))
        self._draw_cameras(inputs, size=0.3)
        nodes = self._cleared("mesh")
        if len(mesh.faces) and mesh.colors is not None:
            paint = TextureVisuals(material=PBRMaterial(metallicFactor=0.0))  # glTF's default is a dark metal.
            paint.vertex_attributes["color"] = to_rgba(regraded(mesh.colors, GAMMA))
            surface = trimesh.Trimesh(mesh.vertices, mesh.faces, visual=paint, process=False)
            nodes.append(self.server.scene.add_mesh_trimesh("/mesh", surface, self.scale, position=BESIDE * self.scale))
        self._draw_splats(splats.moved(np.diag([self.scale] * 3 + [1])))
        views = f"{len(inputs)} view{'s' * (len(inputs) > 1)}"
        self.status.value = f"{views}, {len(splats)} splats" + (", fine-tuned" if self._tuned else "")

    def _draw_splats(self, splats: Splats) -> None:
        nodes, name = self._cleared("splats"), next(self._splat_names)
        if not len(splats):
            return
        self._splat_size = float(np.median(splats.scales.max(axis=1)))
        levels = [splats, *(_merged(splats, self._splat_size * GROWTH**level) for level in range(1, SPLAT_LEVELS))]
        for level, each in enumerate(levels):
            node = self.server.scene._add_gaussian_splats(
                f"/splats/{name}{level}",
                each.centers,
                each.covariances,
                each.colors,
                each.opacities[:, None],
                position=-BESIDE * self.beside_render * self.scale,
                visible=False,
            )
            nodes.append(node)
        nodes[0].visible = True
        for client in self.server.get_clients().values():
            self._choose_level(client.camera)

    def _watch(self, camera: viser.CameraHandle) -> None:
        camera.on_update(self._choose_level)

    def _choose_level(self, camera: viser.CameraHandle) -> None:
        if nodes := list(self._nodes.get("splats", ())):
            height = 2 * math.tan(camera.fov / 2) * float(np.linalg.norm(camera.position - nodes[0].position))
            chosen = math.ceil(math.log(max(1.0, MIN_SPLAT_SHARE * height / self._splat_size), GROWTH))
            for level, node in enumerate(nodes):
                node.visible = level == min(chosen, len(nodes) - 1)

    def _overview(self) -> tuple[np.ndarray, float, np.ndarray]:
        middle, radius = (0 * BESIDE, 3.0) if self.beside_render else (BESIDE / 2, 2.0)
        return middle, radius, np.array([0.92, 0.0, 0.39])


def _merged(splats: Splats, size: float) -> Splats:
    """Round splats of this standard deviation, each the mean of those in a cell."""
    x, y, z = np.floor(splats.centers / (1.8 * size)).astype(np.int64).T
    _, cell, counts = np.unique((x << 40) + (y << 20) + z, return_inverse=True, return_counts=True)
    columns = np.column_stack([splats.centers, splats.colors, splats.opacities]).T
    means = np.column_stack([np.bincount(cell, column) / counts for column in columns])
    unturned = np.tile([1.0, 0, 0, 0], (len(means), 1))
    return Splats(means[:, :3], unturned, np.full((len(means), 3), size), means[:, 6], means[:, 3:6])
