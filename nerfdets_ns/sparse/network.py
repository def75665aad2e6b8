"""pixelNeRF, with the challenge winner's depth loss and annealed encoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from nerfdets_ns.data.object_batches import ObjectBatch, ObjectTargets
from nerfdets_ns.geometry.cameras import Cameras, Rays, project
from nerfdets_ns.ops.encoding import annealing_weights, encoded_width, positional_encoding
from nerfdets_ns.ops.lookup import FeatureMaps, lookup
from nerfdets_ns.ops.rendering import compositing_weights
from nerfdets_ns.ops.resnet import ResNet
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import SparseConfig
from nerfdets_ns.sparse.depths import Depths
from nerfdets_ns.sparse.hull import Hull
from nerfdets_ns.sparse.interface import Rendering
from nerfdets_ns.sparse.mlp import ResidualMLP

Pass = Literal["coarse", "fine"]
PASSES: tuple[Pass, Pass] = ("coarse", "fine")
LOWEST_FREQUENCY = 1.5
STEM_WIDTH = 64
# The floor of the importance weights. Stopping sooner would move the fine samples.
MIN_TRANSMITTANCE = 1e-5
SAMPLES_PER_SLAB = 16
# Activations evaluated at once: what fits a CPU's caches, and what keeps a GPU busy.
VALUES_PER_PASS = {"cpu": 2**19, "cuda": 2**27}


@dataclass(frozen=True)
class Encoded:
    """All that rendering needs of an object's input views."""

    cameras: Cameras
    hull: Hull
    maps: dict[Pass, Float[Tensor, "view height width channel"]]
    folded: bool
    """Whether each MLP's feature layer is already applied to its maps."""


class Marched(NamedTuple):
    color: Float[Tensor, "ray 3"]
    """RGB over black."""
    distance: Float[Tensor, " ray"]
    """Equation 1 of the report. It is not divided by the opacity, so an empty ray gives 0."""
    weights: Float[Tensor, "ray sample"]


def encoder_input(images: UInt8[Tensor, "view 3 height width"]) -> Float[Tensor, "view 3 height width"]:
    """From -1 to 1, although the weights start from ImageNet's."""
    return (images / 127.5 - 1).contiguous(memory_format=torch.channels_last)


class PixelNeRF(nn.Module):
    """Renders an object from a few views of it. It keeps no object: `encode` returns what the others need."""

    open_octaves: Float[Tensor, ""]
    surface_density = 2.0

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
        return 65536 if self.device.type == "cuda" else 4096

    def encode(self, views: Views, *, fold: bool = True) -> Encoded:
        """Folding pays when there are more samples than pixels: in rendering, and not in training."""
        views = views.to(self.device)
        return self._encoded(views, self._levels(views.images), fold)

    @torch.no_grad()
    def trace(self, rays: Rays, encoded: Encoded) -> Rendering:
        _, fine = self.render(rays, encoded, Depths.along(rays, self.config))
        return Rendering(fine.color, fine.distance, fine.weights.sum(-1))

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
        if len(points) > max(1024, at_once) and not torch.is_grad_enabled():
            parts = zip(points.split(max(1024, at_once)), directions.split(max(1024, at_once)), strict=True)
            return torch.cat([self.query(name, *part, encoded) for part in parts])
        mlp = self.coarse if name == "coarse" else self.fine
        features, code = self.features(name, points, encoded), self.code(points, directions, encoded.cameras)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bfloat16):
            return mlp(code, features if encoded.folded else F.linear(features, *mlp.feature_layer()))

    def features(
        self, name: Pass, points: Float[Tensor, "point 3"], encoded: Encoded
    ) -> Float[Tensor, "view point channel"]:
        cameras, values = encoded.cameras, encoded.maps[name]
        # The first cell's centre lies on the first pixel's.
        x, y = values.shape[2] / cameras.width, values.shape[1] / cameras.height
        maps = FeatureMaps(values, scale=(x, y), shift=((1 - x) / 2, (1 - y) / 2))
        view = torch.arange(len(cameras), device=self.device).repeat_interleave(len(points))
        return lookup(maps, view, project(points, cameras)[0].flatten(0, 1)).unflatten(0, (len(cameras), len(points)))

    def code(
        self, points: Float[Tensor, "point 3"], directions: Float[Tensor, "point 3"], cameras: Cameras
    ) -> Float[Tensor, "view point code"]:
        """Points are turned into each camera's OpenGL axes but not moved, so the object must lie at the origin."""
        axes = cameras.world_from_camera[:, :3, :3] * points.new_tensor([1, -1, -1])
        weights = annealing_weights(self.config.octaves, self.open_octaves)
        encoding = positional_encoding(points @ axes, self.config.octaves, lowest=LOWEST_FREQUENCY, weights=weights)
        return torch.cat([encoding, directions @ axes], dim=-1)

    def render(self, rays: Rays, encoded: Encoded, depths: Depths) -> tuple[Marched, Marched]:
        """The coarse result and the fine one, which is the output. The rays have unit length."""
        coarse = self._march("coarse", rays, depths.coarse(), depths.far, encoded)
        return coarse, self._march("fine", rays, depths.fine(coarse.weights, coarse.distance), depths.far, encoded)

    def forward(self, batch: ObjectBatch) -> dict[str, Tensor]:
        if batch.progress is not None:
            share = min(1.0, batch.progress / self.config.annealing) if self.config.annealing > 0 else 1.0
            self.open_octaves.clamp_(min=self.config.octaves * share)  # Lengthening a run closes no octave again.
        return self.losses(self._encode_together(batch.inputs), batch.targets, batch.seed)

    def losses(self, objects: Sequence[Encoded], targets: Sequence[ObjectTargets], seed: int) -> dict[str, Tensor]:
        """Colour and, where it is known, depth (equation 2), for both passes. Each is a mean over the objects."""
        generator, losses = torch.Generator().manual_seed(seed), {}
        for encoded, truth in zip(objects, targets, strict=True):
            rays, lengths = truth.rays.normalized()
            renderings = self.render(rays, encoded, Depths.along(rays, self.config, generator))
            for name, rendering in zip(PASSES, renderings, strict=True):
                own = {f"{name}_color": F.mse_loss(rendering.color, truth.color)}
                if self.config.depth_weight > 0 and truth.depth_known.any():
                    error = (rendering.distance - truth.depth * lengths)[truth.depth_known]
                    own[f"{name}_depth"] = self.config.depth_weight * error.square().mean()
                losses |= {key: losses.get(key, 0) + loss / len(objects) for key, loss in own.items()}
        return losses

    def _march(
        self, name: Pass, rays: Rays, depths: Float[Tensor, "ray sample"], far: Float[Tensor, "ray 1"], encoded: Encoded
    ) -> Marched:
        points, steps, skip = rays.at(depths), depths.diff(append=far), self.config.skip_empty
        wanted = (
            encoded.hull.contains(points.flatten(0, 1)) if skip else depths.new_ones(depths.numel(), dtype=torch.bool)
        )
        wanted = wanted.view_as(depths)
        # Without gradients, rays go front to back in slabs, and drop out once they are opaque.
        slab = SAMPLES_PER_SLAB if skip and not torch.is_grad_enabled() else depths.shape[1]
        colors, opacity, light = torch.zeros_like(points), torch.zeros_like(depths), torch.ones_like(far)
        for start in range(0, depths.shape[1], slab):
            ray, sample = (wanted[:, start : start + slab] & (light >= MIN_TRANSMITTANCE)).nonzero(as_tuple=True)
            sample = sample + start
            outputs = self.query(name, points[ray, sample], rays.directions[ray], encoded)
            colors[ray, sample] = outputs[:, :3]
            opacity[ray, sample] = -torch.expm1(-outputs[:, 3] * steps[ray, sample])
            light = light * (1 - opacity[:, start : start + slab].detach()).prod(dim=-1, keepdim=True)
        weights = compositing_weights(opacity)
        return Marched((weights[:, None] @ colors)[:, 0], (weights * depths).sum(-1), weights)

    def _levels(self, images: Tensor) -> list[Tensor]:
        return self.backbone(encoder_input(images), first_pool=self.config.first_pool)

    def _encode_together(self, inputs: Sequence[Views]) -> list[Encoded]:
        """BatchNorm's statistics are over all the step's images, provided that they have one size."""
        if len({views.images.shape[1:] for views in inputs}) > 1:
            return [self.encode(views, fold=False) for views in inputs]
        counts = [len(views) for views in inputs]
        levels = [level.split(counts) for level in self._levels(torch.cat([views.images for views in inputs]))]
        return [self._encoded(views, own, fold=False) for views, *own in zip(inputs, *levels, strict=True)]

    def _encoded(self, views: Views, levels: Sequence[Tensor], fold: bool) -> Encoded:
        def enlarged(level: Tensor) -> Float[Tensor, "view height width channel"]:
            return F.interpolate(level, levels[0].shape[2:], mode="bilinear", align_corners=True).permute(0, 2, 3, 1)

        def folded(mlp: ResidualMLP) -> Tensor:
            # A linear layer commutes with interpolation, so it can run on each level while that is small.
            weight, maps = mlp.feature_layer()
            for level, columns in zip(levels, weight.split([level.shape[1] for level in levels], dim=1), strict=True):
                maps = enlarged(F.conv2d(level, columns[..., None, None])).add_(maps)
            return maps.contiguous()

        if fold:
            maps: dict[Pass, Tensor] = {"coarse": folded(self.coarse), "fine": folded(self.fine)}
        else:
            maps = dict.fromkeys(PASSES, torch.cat([enlarged(level) for level in levels], dim=-1))
        return Encoded(self.as_trained(views.cameras), Hull.of(views), maps, fold)

    def as_trained(self, cameras: Cameras, enlargement: float = 1.0) -> Cameras:
        """The cameras as the weights know them, for images that are `enlargement` times the inputs' size."""
        return cameras.reframed(cameras.width, cameras.height, shift=self.config.pixel_shift * enlargement)
