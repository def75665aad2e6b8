"""pixelNeRF, with the challenge winner's depth loss and annealed encoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from nerfdets_ns.data.object_batches import ObjectBatch, ObjectTargets
from nerfdets_ns.geometry.cameras import Cameras, Rays, project_by
from nerfdets_ns.ops.encoding import annealing_weights, encoded_width, positional_encoding
from nerfdets_ns.ops.lookup import FeatureMaps, lookup
from nerfdets_ns.ops.precision import with_usual_length
from nerfdets_ns.ops.resnet import ResNet
from nerfdets_ns.ops.team import ALONE, Team
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import SparseConfig
from nerfdets_ns.sparse.depths import Depths
from nerfdets_ns.sparse.hull import Hull
from nerfdets_ns.sparse.interface import Rendering
from nerfdets_ns.sparse.marching import Marched, march, march_visible
from nerfdets_ns.sparse.mlp import ResidualMLP

Pass = Literal["coarse", "fine"]
PASSES: tuple[Pass, Pass] = ("coarse", "fine")
LOWEST_FREQUENCY = 1.5
STEM_WIDTH = 64
# Activations evaluated at once: what fits a CPU's caches, and what keeps a GPU busy.
VALUES_PER_PASS = {"cpu": 2**19, "cuda": 2**26}


@dataclass(frozen=True)
class Encoded:
    """All that rendering needs of an object's input views."""

    cameras: Cameras
    hull: Hull
    maps: Callable[[Pass], Float[Tensor, "view height width channel"]]
    """Folded ones are large, and made when first needed: images need only the fine network's."""
    folded: bool
    """Whether each MLP's feature layer is already applied to its maps."""

    @cached_property
    def image_from_world(self) -> Float[Tensor, "view 3 4"]:
        return self.cameras.image_from_world


def encoder_input(images: UInt8[Tensor, "view 3 height width"]) -> Float[Tensor, "view 3 height width"]:
    """From -1 to 1, although the weights start from ImageNet's."""
    return (images / 127.5 - 1).contiguous(memory_format=torch.channels_last)


class PixelNeRF(nn.Module):
    """Renders an object from a few views of it. It keeps no object: `encode` returns what the others need."""

    open_octaves: Float[Tensor, ""]
    surface_density, smoothing_length = 2.0, 0.0

    def __init__(self, config: SparseConfig) -> None:
        super().__init__()
        self.config, self.use_bfloat16 = config, False
        self.backbone = ResNet(config.backbone, config.backbone_stages)
        widths = encoded_width(config.octaves) + 3, STEM_WIDTH + sum(self.backbone.widths)
        self.coarse, self.fine = ResidualMLP(config, *widths), ResidualMLP(config, *widths)
        self.register_buffer("open_octaves", torch.tensor(0.0 if config.annealing > 0 else float(config.octaves)))

    @property
    def device(self) -> torch.device:
        return self.open_octaves.device

    @property
    def affordable_side(self) -> int:
        return 400 if self.device.type != "cpu" else max(32, min(200, 2**14 // self.config.width))

    @property
    def rays_per_pass(self) -> int:
        return 2**18 if self.device.type == "cuda" else 4096

    def encode(self, views: Views, *, fold: bool = True) -> Encoded:
        """Folding pays when there are more samples than pixels: in rendering, and not in training.

        Folded maps pass no gradients.
        """
        views = views.to(self.device)
        return self._encoded(views, self._levels(views.images), fold)

    @torch.no_grad()
    def trace(self, rays: Rays, encoded: Encoded) -> Rendering:
        if not self.config.skip_empty:
            _, fine = self.render(rays, encoded, Depths.along(rays, self.config))
            return Rendering(fine.color, fine.distance, fine.weights.sum(-1))
        (hit,) = encoded.hull.contains(rays.at(Depths.along(rays, self.config).coarse())).any(-1).nonzero(as_tuple=True)
        field, chosen = partial(self.query, "fine", encoded=encoded), rays[hit]
        fine = march_visible(field, chosen, Depths.along(chosen, self.config), encoded.hull)
        parts = fine.color, fine.distance, fine.weights.sum(-1)
        return Rendering(*(part.new_zeros(len(rays), *part.shape[1:]).index_copy_(0, hit, part) for part in parts))

    def density(self, points: Float[Tensor, "point 3"], encoded: Encoded) -> Float[Tensor, " point"]:
        """As the challenge's baseline takes it: the coarse network's, seen from no direction."""
        return self.query("coarse", points, torch.zeros_like(points), encoded)[:, 3]

    def colors(
        self, points: Float[Tensor, "point 3"], directions: Float[Tensor, "point 3"], encoded: Encoded
    ) -> Float[Tensor, "point 3"]:
        return self.query("fine", points, directions, encoded)[:, :3]

    def query(
        self, name: Pass, points: Float[Tensor, "point 3"], directions: Float[Tensor, "point 3"], encoded: Encoded
    ) -> Float[Tensor, "point 4"]:
        """RGB and density."""
        at_once = VALUES_PER_PASS.get(self.device.type, 2**19) // (len(encoded.cameras) * self.config.width)
        at_once = max(1024, at_once)
        if len(points) > at_once and not torch.is_grad_enabled():
            parts = zip(points.split(at_once), directions.split(at_once), strict=True)
            return torch.cat([self.query(name, *part, encoded) for part in parts])
        count, mlp = len(points), self.coarse if name == "coarse" else self.fine
        if self.use_bfloat16 and points.is_cpu:
            points, directions = with_usual_length(points), with_usual_length(directions)
        features, code = self.features(name, points, encoded), self.code(points, directions, encoded.cameras)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bfloat16):
            return mlp(code, features.flatten(0, 1), folded=encoded.folded)[:count]

    def features(
        self, name: Pass, points: Float[Tensor, "point 3"], encoded: Encoded
    ) -> Float[Tensor, "view point channel"]:
        cameras, values = encoded.cameras, encoded.maps(name)
        # The first cell's centre lies on the first pixel's.
        x, y = values.shape[2] / cameras.width, values.shape[1] / cameras.height
        maps = FeatureMaps(values, scale=(x, y), shift=((1 - x) / 2, (1 - y) / 2))
        view = torch.arange(len(cameras), device=self.device).repeat_interleave(len(points))
        pixels, _ = project_by(points, encoded.image_from_world)
        return lookup(maps, view, pixels.flatten(0, 1)).unflatten(0, (len(cameras), len(points)))

    def code(
        self, points: Float[Tensor, "point 3"], directions: Float[Tensor, "point 3"], cameras: Cameras
    ) -> Float[Tensor, "view point code"]:
        """Points are turned into each camera's OpenGL axes but not moved, so the object must lie at the origin."""
        axes = torch.cat([cameras.world_from_camera[:, :3, :1], -cameras.world_from_camera[:, :3, 1:3]], dim=-1)
        weights = annealing_weights(self.config.octaves, self.open_octaves)
        encoding = positional_encoding(points @ axes, self.config.octaves, lowest=LOWEST_FREQUENCY, weights=weights)
        return torch.cat([encoding, directions @ axes], dim=-1)

    def render(self, rays: Rays, encoded: Encoded, depths: Depths) -> tuple[Marched, Marched]:
        """The coarse result and the fine one, which is the output. The rays have unit length."""
        hull = encoded.hull if self.config.skip_empty else None

        def marched(name: Pass, places: Float[Tensor, "ray sample"]) -> Marched:
            return march(partial(self.query, name, encoded=encoded), rays, places, depths.far, hull)

        coarse = marched("coarse", depths.coarse())
        return coarse, marched("fine", depths.fine(coarse.weights, coarse.distance))

    def forward(self, batch: ObjectBatch) -> dict[str, Tensor]:
        if batch.progress is not None:
            share = min(1.0, batch.progress / self.config.annealing) if self.config.annealing > 0 else 1.0
            self.open_octaves.clamp_(min=self.config.octaves * share)  # Lengthening a run closes no octave again.
        return self.losses(self._encode_together(batch.inputs, batch.team), batch.targets, batch.seed)

    def losses(self, objects: Sequence[Encoded], targets: Sequence[ObjectTargets], seed: int) -> dict[str, Tensor]:
        """Colour and, where it is known, depth, for both passes. Each is a mean over the objects.

        The depth loss is equation 2 of the challenge report, as a mean over the rays and not a sum.
        """
        losses = {}
        for own_seed, (encoded, truth) in enumerate(zip(objects, targets, strict=True), seed):
            generator = torch.Generator().manual_seed(own_seed)
            rays, lengths = truth.rays.normalized()
            renderings = self.render(rays, encoded, Depths.along(rays, self.config, generator))
            for name, rendering in zip(PASSES, renderings, strict=True):
                own = {f"{name}_color": F.mse_loss(rendering.color, truth.color)}
                if self.config.depth_weight > 0 and truth.depth_known.any():
                    error = (rendering.distance - truth.depth * lengths)[truth.depth_known]
                    own[f"{name}_depth"] = self.config.depth_weight * error.square().mean()
                losses |= {key: losses.get(key, 0) + loss / len(objects) for key, loss in own.items()}
        return losses

    def _levels(self, images: Tensor, team: Team = ALONE) -> list[Tensor]:
        return self.backbone(encoder_input(images), first_pool=self.config.first_pool, team=team)

    def _encode_together(self, inputs: Sequence[Views], team: Team) -> list[Encoded]:
        """BatchNorm's statistics are over all the step's images, provided that every object has as many of one size."""
        if len(set().union(*team.gathered({views.images.shape for views in inputs}))) > 1:
            return [self.encode(views, fold=False) for views in inputs]
        images = torch.cat([views.images for views in inputs])
        levels = [level.chunk(len(inputs)) for level in self._levels(images, team)]
        return [self._encoded(views, own, fold=False) for views, *own in zip(inputs, *levels, strict=True)]

    def _encoded(self, views: Views, levels: Sequence[Tensor], fold: bool) -> Encoded:
        def enlarged(level: Tensor) -> Float[Tensor, "view height width channel"]:
            return F.interpolate(level, levels[0].shape[2:], mode="bilinear", align_corners=True).permute(0, 2, 3, 1)

        @cache
        @torch.no_grad()
        def folded(name: Pass) -> Tensor:
            # A linear layer commutes with interpolation, so it can run on each level while that is small.
            weight, bias = (self.coarse if name == "coarse" else self.fine).feature_layer()
            first, *others = weight.split([level.shape[1] for level in levels], dim=1)
            maps = F.linear(levels[0].permute(0, 2, 3, 1).contiguous(), first, bias)
            for level, columns in zip(levels[1:], others, strict=True):
                for own, small in zip(maps, level.split(1), strict=True):
                    own += enlarged(F.conv2d(small, columns[..., None, None]))[0]
            return maps

        cameras, hull = self.as_trained(views.cameras), Hull.of(views)
        if fold:
            return Encoded(cameras, hull, folded, folded=True)
        joined = torch.cat([enlarged(level) for level in levels], dim=-1)
        return Encoded(cameras, hull, lambda _: joined, folded=False)

    def as_trained(self, cameras: Cameras, enlargement: float = 1.0) -> Cameras:
        """The cameras as the weights know them, for images that are `enlargement` times the inputs' size."""
        return cameras.reframed(cameras.width, cameras.height, shift=self.config.pixel_shift * enlargement)
