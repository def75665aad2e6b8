"""One object, from the choice of its input views to its images and mesh. Every command takes this path."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.data.objects import ViewChoice, choose_views, load_shots, score_mesh, shrunk
from nerfdets_ns.formats.meshes import Mesh
from nerfdets_ns.formats.splats import Splats
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.metrics.images import score_images
from nerfdets_ns.scene import Object, Views
from nerfdets_ns.sparse.config import FineTuning
from nerfdets_ns.sparse.fast.finetune import tuned_light_field
from nerfdets_ns.sparse.fast.network import LightField
from nerfdets_ns.sparse.finetune import fine_tuned
from nerfdets_ns.sparse.framing import frame_object
from nerfdets_ns.sparse.images import render_rgba, render_views
from nerfdets_ns.sparse.interface import EncodedObject
from nerfdets_ns.sparse.refinement import gsplat_is_ready, rasterize_with_gsplat, refined, refining_cameras
from nerfdets_ns.sparse.splats import surface_splats
from nerfdets_ns.sparse.storage import AnyNetwork
from nerfdets_ns.sparse.surface import extract_mesh

log = logging.getLogger(__name__)
Images = UInt8[Tensor, "view 3 height width"]
MAX_ENLARGEMENT, MAX_RENDERED_SIDE = 2, 1600


@dataclass(frozen=True)
class Reconstruction:
    obj: Object
    choice: ViewChoice
    inputs: Views
    network: AnyNetwork
    """The object's own copy, if it was fine-tuned."""
    encoded: EncodedObject

    @cached_property
    def surface(self) -> Mesh:
        """In the unit cube."""
        mesh = extract_mesh(self.network, self.encoded, self.network.config.mesh_resolution)
        if not len(mesh.vertices):
            log.warning("%s: the mesh is empty. The network is untrained, or its density has died.", self.obj.id)
        return mesh

    def mesh(self) -> Mesh:
        """In the data's own frame and units."""
        return self.surface.moved(self.obj.data_from_object.numpy())

    def splats(self, *, refine: bool = True) -> Splats:
        """In the data's own frame and units. Only CUDA refines them."""
        network = self.network
        splats = surface_splats(network, self.encoded, self.surface)
        if refine and len(splats) and network.device.type == "cuda" and gsplat_is_ready():
            cameras = refining_cameras(splats)
            images = render_rgba(network, self.encoded, cameras).to(network.device)
            splats = refined(splats, cameras, images, rasterize_with_gsplat)
        return splats.moved(self.obj.data_from_object.numpy())

    def render(self, camera: Cameras) -> tuple[UInt8[np.ndarray, "height width 3"], Float[np.ndarray, "height width"]]:
        """RGB on black and z-depth, for one camera. Both it and the depth are in the data's own frame and units."""
        size, camera, enlargement = (camera.width, camera.height), self.obj.from_data_frame(camera), None
        if not self.obj.framed:
            # A phone's photo has a hundred times the pixels that the network can fill with detail.
            seen = _magnification(self.inputs.cameras)
            useful = math.ceil(max(size) * MAX_ENLARGEMENT * seen / _magnification(camera))
            camera = shrunk(camera, min(max(useful, self.inputs.cameras.width), MAX_RENDERED_SIDE))
            enlargement = _magnification(camera) / seen
        (image,), (depth,) = render_views(self.network, self.encoded, camera, enlargement)
        return (
            cv2.resize(image.permute(1, 2, 0).numpy(), size),
            cv2.resize(depth.numpy() / self.obj.scale, size, interpolation=cv2.INTER_NEAREST_EXACT),
        )

    def preview(self) -> tuple[Views, Mesh, Splats]:
        """What a viewer shows: in the unit cube, and coarse enough to come in seconds."""
        resolution = min(self.network.config.mesh_resolution, 2 * self.network.affordable_side)
        mesh = extract_mesh(self.network, self.encoded, resolution)
        return self.inputs, mesh, surface_splats(self.network, self.encoded, mesh)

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
    network: AnyNetwork,
    obj: Object,
    views: int | None,
    fine_tuning: FineTuning,
    watch: Callable[[Iterator], Iterable] = iter,
) -> Reconstruction:
    """It reads the input views and no others."""
    choice = choose_views(obj, views)
    if obj.framed:
        inputs = load_shots(obj, obj.shots, choice.inputs, network.config.image_side, depth=False)
    else:
        obj, inputs = frame_object(obj, choice.inputs, network.config.image_side)
    if isinstance(network, LightField):
        network = tuned_light_field(network, inputs, fine_tuning, watch)
    else:
        network = fine_tuned(network, inputs, fine_tuning, watch)
    return Reconstruction(obj, choice, inputs, network, network.encode(inputs))


def _magnification(cameras: Cameras) -> float:
    """Pixels to a unit of length at the origin, as the first camera sees it."""
    return float(cameras.intrinsics[0, 0, 0] / cameras.positions[0].norm().clamp(min=1))
