"""The detector behind the papers' methods: NeRF-DetS, figure 2."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, UInt8
from torch import Tensor, nn

from nerfdets_ns.detection.config import DetectorConfig
from nerfdets_ns.detection.encoded import Encoded, as_colors, patches_of
from nerfdets_ns.detection.field import Field, Rendering
from nerfdets_ns.detection.fpn import STRIDE, FeaturePyramid
from nerfdets_ns.detection.fusion import MeanFusion, WeightedFusion
from nerfdets_ns.detection.grid import Grid
from nerfdets_ns.detection.head import Head, Predictions, decode
from nerfdets_ns.detection.losses import assign, detection_losses, field_losses
from nerfdets_ns.detection.neck import UNet, conv_block
from nerfdets_ns.detection.released import ReleasedField, ReleasedFusion
from nerfdets_ns.detection.resample import Offsets
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Rays, floor_in_sight
from nerfdets_ns.ops.dinov2 import FEATURE_WIDTH
from nerfdets_ns.ops.lift import Lifted
from nerfdets_ns.ops.memory import keep_freed_memory
from nerfdets_ns.ops.resnet import ResNet, normalize
from nerfdets_ns.scene import Example, Room, Views

FUSIONS = {"weighted": WeightedFusion, "mean": MeanFusion, "released": ReleasedFusion}
SCORING_MIN_SCORE = 0.01
# A CPU is fastest on as many views as fit its caches. A GPU wants more at once.
PIXELS_PER_PASS = {"cpu": 4 * 320 * 240, "cuda": 100 * 320 * 240}
SAMPLES_PER_PASS = 2**17


@dataclass(frozen=True)
class Trace:
    """What every stage made of a room."""

    points: Float[Tensor, "point 3"]
    """The grid's points at all scales, where every stage anchors its boxes."""
    seen: Bool[Tensor, " point"]
    predictions: list[Predictions]
    sampled_at: list[Float[Tensor, "fine 3"]]
    """Where each stage looked up its features."""
    opacity: list[Float[Tensor, " fine"]]


class Stage(nn.Module):
    def __init__(self, config: DetectorConfig, classes: int, oriented: bool, *, first: bool, last: bool) -> None:
        super().__init__()
        self.fusion = FUSIONS[config.fusion](config)
        self.merge = nn.Identity() if first else conv_block(config.width + config.head_width, config.width, kernel=1)
        self.neck = UNet(config.width, config.head_width)
        self.head = Head(config.head_width, classes, oriented)
        self.offsets = (
            None if last else Offsets(config.head_width, self.head.regression.out_channels, config.max_offset)
        )


class Detector(nn.Module):
    """Finds boxes in posed views. It keeps no scene: `encode` returns what the other methods need."""

    confident_score = 0.15

    def __init__(self, config: DetectorConfig, classes: Sequence[str], oriented: bool) -> None:
        super().__init__()
        self.config, self.classes, self.oriented = config, tuple(classes), oriented
        self.use_bfloat16 = False
        """Whether the backbone, the necks and the field's MLP run in bfloat16. Geometry never does."""
        self.grid = Grid(config.grid, config.grid_extent, config.grid_center)
        self.backbone = None if config.backbone == "dinov2" else ResNet(config.backbone, config.backbone_stages)
        if self.backbone:
            self.backbone.freeze(config.frozen_stages)
        self.fpn = FeaturePyramid(self.backbone.widths if self.backbone else [FEATURE_WIDTH], config.width)
        self.field = (ReleasedField if config.field.released else Field)(config)
        self.stages = nn.ModuleList(
            Stage(config, len(classes), oriented, first=index == 0, last=index == config.offset_stages)
            for index in range(config.offset_stages + 1)
        )

    @property
    def device(self) -> torch.device:
        return self.fpn.output.weight.device

    @property
    def bounds(self) -> Float[Tensor, "2 3"]:
        return self.grid.bounds

    @property
    def affordable_rays(self) -> int:
        """About as many as the field renders in a few seconds."""
        field = self.config.field
        return min(40_000, 2**26 // (field.samples * field.width)) if self.device.type == "cpu" else 100_000

    def encode(self, views: Views, grid: Grid | None = None) -> Encoded:
        """A lone stage that takes the mean of the views needs only that mean, and not their feature maps."""
        grid, views = grid or self.grid_for(views), views.to(self.device)
        passes, fusion = self._features(views), self.get_submodule("stages.0.fusion")
        if len(self.stages) > 1 or self.config.fusion == "weighted" or len(views) <= self._views_per_pass:
            return self._encoded(views, _gathered(passes, len(views)), grid)
        points = grid.points()[: grid.points_per_scale[0]].to(self.device)
        total, count = points.new_zeros(len(points), self.config.width), points.new_zeros(len(points), dtype=torch.long)

        def pool(start: int, features: Tensor) -> Tensor:
            part = self._encoded(views[start : start + len(features)], features, grid)
            mean, view_count = fusion(points, part)
            total.addcmul_(mean, view_count[:, None])
            count.add_(view_count)
            return part.field_features

        maps = _gathered(map(pool, range(0, len(views), self._views_per_pass), passes), len(views))
        fused = Lifted(total / count.clamp(min=1)[:, None], count)
        return Encoded(views.cameras, views.images, maps[..., :0], maps, grid, self.use_bfloat16, fused)

    def grid_for(self, room: Views | Room) -> Grid:
        return self.grid if room.fixed_grid else self.grid.covering(floor_in_sight(room.cameras))

    def trace(self, encoded: Encoded, grid: Grid) -> Trace:
        assert encoded.fused is None or grid == encoded.grid
        points = grid.points().to(self.device)
        anchors = points[: grid.points_per_scale[0]]
        sampled_at, opacity, view_counts, predictions, previous = [anchors], [], [], [], []
        for stage in self.stages:
            assert isinstance(stage, Stage)
            fused, view_count = encoded.fused or stage.fusion(sampled_at[-1], encoded)
            opacity.append(self.field.opacity(sampled_at[-1], encoded))
            volume = grid.as_volume(fused * opacity[-1][:, None])
            with encoded.autocast():
                scales = stage.neck(stage.merge(torch.cat([volume, *previous], dim=1)) if previous else volume)
            scales = [scale.to(volume.dtype) for scale in scales]
            view_counts.append(view_count)
            predictions.append(stage.head(scales))
            previous = scales[:1]
            if stage.offsets is not None:
                sampled_at.append(anchors + stage.offsets(scales[0], predictions[-1], grid))
        return Trace(points, grid.seen(view_counts[0]), predictions, sampled_at, opacity)

    @torch.no_grad()
    def detect(self, encoded: Encoded, min_score: float = SCORING_MIN_SCORE) -> Boxes:
        """The last stage's boxes, best first, on the CPU."""
        trace = self.trace(encoded, encoded.grid)
        sizes, nms_iou = encoded.grid.points_per_scale, self.config.nms_iou
        return decode(trace.predictions[-1], trace.points, trace.seen, sizes, min_score, nms_iou).to("cpu")

    @torch.no_grad()
    def render(self, encoded: Encoded, rays: Rays, bounds: Float[Tensor, "2 3"] | None = None) -> Rendering:
        """Any number of rays, on the CPU. With `bounds`, only that block of the room is rendered."""
        rays, bounds = rays.to(self.device), None if bounds is None else bounds.to(self.device)
        return Rendering(*(output.cpu() for output in self._render_in_passes(encoded, rays, bounds=bounds)))

    def forward(self, example: Example) -> dict[str, Tensor]:
        """The losses of equation 2: three for each stage, and the field's."""
        # A window of the usual size keeps the cost of a step the same in any room.
        window = self.grid.window(self.grid_for(example.sources).bounds[:, :2], example.focus)
        encoded = self.encode(example.sources, window.shifted(example.grid_shift))
        rendering = self._render_in_passes(encoded, example.targets.rays, seed=example.seed)
        trace = self.trace(encoded, encoded.grid)
        assignment = assign(trace.points, self.grid.points_per_scale, example.boxes)
        losses = {
            f"stage{index}_{name}": loss
            for index, predictions in enumerate(trace.predictions)
            for name, loss in detection_losses(predictions, trace.points, trace.seen, assignment).items()
        }
        return losses | field_losses(rendering, example.targets)

    @property
    def _views_per_pass(self) -> int:
        images = self.config.images
        return max(1, PIXELS_PER_PASS.get(self.device.type, 0) // (images.long_side * images.short_side))

    def _encoded(self, views: Views, features: Tensor, grid: Grid) -> Encoded:
        with self._autocast():
            field_features = self.field.mapping(features).to(self.field.mapping.weight.dtype)
        return Encoded(views.cameras, views.images, features, field_features, grid, self.use_bfloat16)

    def _features(self, views: Views) -> Iterator[Float[Tensor, "few map_height map_width channel"]]:
        """The feature maps, a few views at a time."""
        if views.images.is_cpu:
            keep_freed_memory()
        return self._from_resnet(self.backbone, views.images) if self.backbone else self._from_patches(views)

    def _from_patches(self, views: Views) -> Iterator[Tensor]:
        size = [math.ceil(side / STRIDE) for side in views.images.shape[2:]]
        patches = patches_of(views, self.device, self.use_bfloat16)
        with self._autocast():
            maps = self.fpn([patches.permute(0, 3, 1, 2).to(self.fpn.output.weight.dtype)])
        return (
            F.interpolate(few, size, mode="bilinear").permute(0, 2, 3, 1) for few in maps.split(self._views_per_pass)
        )

    def _from_resnet(self, resnet: ResNet, images: UInt8[Tensor, "view 3 height width"]) -> Iterator[Tensor]:
        _, _, height, width = images.shape
        sides = (self.config.images.long_side, self.config.images.short_side)
        padded_width, padded_height = sides if width >= height else reversed(sides)
        dtype = torch.bfloat16 if self.use_bfloat16 else self.fpn.output.weight.dtype
        backbone = resnet.folded(dtype, lean=torch.is_grad_enabled() and len(images) > self._views_per_pass)

        def features_of(few: Tensor) -> Tensor:
            padded = F.pad(normalize(as_colors(few)), (0, 0, 0, padded_width - width, 0, padded_height - height))
            with self._autocast():
                return self.fpn(backbone(padded.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)

        return map(features_of, images.split(self._views_per_pass))

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bfloat16)

    def _render_in_passes(
        self, encoded: Encoded, rays: Rays, *, seed: int | None = None, bounds: Float[Tensor, "2 3"] | None = None
    ) -> Rendering:
        count, render = SAMPLES_PER_PASS // self.config.field.samples, self.field.render
        parts = [
            render(rays[at : at + count], encoded, seed=None if seed is None else seed + at, bounds=bounds)
            for at in range(0, len(rays), count)
        ]
        return Rendering(*map(torch.cat, zip(*parts, strict=True)))


def _gathered(parts: Iterator[Tensor], length: int) -> Tensor:
    """`torch.cat`. Without gradients it lets go of each part once that is copied, which halves the peak."""
    first = next(parts)
    if len(first) == length:
        return first
    if torch.is_grad_enabled():
        return torch.cat([first, *parts])
    whole = first.new_empty(length, *first.shape[1:])
    for place, part in zip(whole.split(len(first)), chain([first], parts), strict=True):
        place.copy_(part)
    return whole
