"""One object, from the choice of its input views to its images and mesh. Every command takes this path."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.data.objects import ViewChoice, choose_views, load_shots, score_mesh
from nerfdets_ns.formats.meshes import Mesh
from nerfdets_ns.metrics.images import score_images
from nerfdets_ns.scene import Object, Views
from nerfdets_ns.sparse.config import FineTuning
from nerfdets_ns.sparse.finetune import fine_tuned
from nerfdets_ns.sparse.images import affordable_side, render_views
from nerfdets_ns.sparse.network import Encoded, PixelNeRF
from nerfdets_ns.sparse.surface import extract_mesh

log = logging.getLogger(__name__)
Images = UInt8[Tensor, "view 3 height width"]


@dataclass(frozen=True)
class Reconstruction:
    obj: Object
    choice: ViewChoice
    inputs: Views
    network: PixelNeRF
    """The object's own copy, if it was fine-tuned."""
    encoded: Encoded

    def mesh(self) -> Mesh:
        """In the data's own units."""
        mesh = extract_mesh(self.network, self.encoded, self.network.config.mesh_resolution)
        if not len(mesh.vertices):
            log.warning("%s: the mesh is empty. The network is untrained, or its density has died.", self.obj.id)
        return Mesh(mesh.vertices / self.obj.scale, mesh.faces, mesh.colors)

    def preview_mesh(self) -> Mesh:
        """In the unit cube, and coarse enough to come in seconds."""
        resolution = min(self.network.config.mesh_resolution, 2 * affordable_side(self.network))
        return extract_mesh(self.network, self.encoded, resolution)

    def against_targets(self, max_side: int) -> tuple[Images, Images]:
        """Renders and photos of the target views or, if the object has no frame to spare, of the inputs."""
        shots, targets = self.choice.target_shots, self.choice.targets
        truth = load_shots(self.obj, shots, targets or self.choice.inputs, max_side, depth=False)
        return render_views(self.network, self.encoded, truth.cameras)[0], truth.images

    def score(self, rendered: Images, truth: Images, surface: Float[np.ndarray, "point 3"] | None) -> dict[str, float]:
        """Input views are never scored."""
        scores = score_images(rendered, truth) if self.choice.targets else {}
        return scores | ({} if surface is None else score_mesh(self.mesh(), surface, self.obj.scale))


@torch.no_grad()
def reconstruct_object(
    network: PixelNeRF,
    obj: Object,
    views: int | None,
    fine_tuning: FineTuning,
    watch: Callable[[Iterator], Iterable] = iter,
) -> Reconstruction:
    """It reads the input views and no others."""
    choice = choose_views(obj, views)
    inputs = load_shots(obj, obj.shots, choice.inputs, network.config.image_side, depth=False)
    network = fine_tuned(network, inputs, fine_tuning, watch)
    return Reconstruction(obj, choice, inputs, network, network.encode(inputs))
