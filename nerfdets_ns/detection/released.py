"""The parts in which the released NeRF-Det differs from its description. Its weights were trained with them."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from nerfdets_ns.detection.encoded import Encoded
from nerfdets_ns.detection.field import Field
from nerfdets_ns.detection.fpn import STRIDE
from nerfdets_ns.detection.fusion import MeanFusion
from nerfdets_ns.geometry.cameras import Cameras, Rays
from nerfdets_ns.ops.lift import Lifted, Pooling, lift
from nerfdets_ns.ops.lookup import FeatureMaps

PADDING_RGB = (123 / 255, 116 / 255, 103 / 255)


class ReleasedFusion(MeanFusion):
    def forward(self, points: Float[Tensor, "point 3"], encoded: Encoded) -> Lifted:
        return _lift_nearest(points, encoded.cameras, encoded.features, STRIDE, "mean")


class ReleasedField(Field):
    """Works in BGR, ignores step lengths, and lets views that do not see a point into its statistics."""

    def evidence_at_voxels(self, points: Float[Tensor, "point 3"], encoded: Encoded) -> Lifted:
        colors = _lift_nearest(points, encoded.cameras, encoded.colors, 1, "moments")
        features = _lift_nearest(points, encoded.cameras, encoded.field_features, STRIDE, "moments")
        views, count = len(encoded.cameras), features.view_count
        # A view that misses the point gives black, and features of zero, which the mapping turns into its bias.
        color_sums = _sums_over_all_views(colors, views, filler=points.new_zeros(()))
        feature_sums = _sums_over_all_views(features, views, filler=self.mapping.bias)
        total, squares = (
            torch.cat([rgb.flip(-1), rest], -1) for rgb, rest in zip(color_sums, feature_sums, strict=True)
        )
        mean = total / count.clamp(min=1)[:, None]
        agreement = _agreement(mean, total, squares, views, count)
        # Interleaved, although the same MLP gets them one after the other on rays.
        return Lifted(torch.stack([mean, agreement], dim=-1).flatten(1), count)

    def evidence_on_rays(self, points: Float[Tensor, "point 3"], encoded: Encoded) -> Lifted:
        width, height = encoded.cameras.width, encoded.cameras.height
        _, map_height, map_width, _ = encoded.field_features.shape
        colors, fill = encoded.colors, points.new_tensor(PADDING_RGB)
        padding = (0, 0, 0, map_width * STRIDE - width, 0, map_height * STRIDE - height)
        colors = F.pad(colors.sub_(fill), padding).add_(fill) if any(padding) else colors
        features = encoded.field_features[:, : height // STRIDE, : width // STRIDE]
        framed = [F.pad(values, (0, 0, 1, 1, 1, 1)) for values in (colors, features)]

        def lift_within(margin: int, pooling: Pooling) -> Lifted:
            """Both maps are stretched from the first pixel's centre to the last's, and fade to zero beyond."""
            cameras = encoded.cameras.reframed(width - 1 + 2 * margin, height - 1 + 2 * margin, shift=margin - 0.5)
            maps = []
            for values in framed:
                scale = (values.shape[2] - 3) / (width - 1), (values.shape[1] - 3) / (height - 1)
                maps.append(FeatureMaps(values, scale, shift=(1.5 - margin * scale[0], 1.5 - margin * scale[1])))
            return lift(points, cameras, maps, pooling)

        mean, count = lift_within(0, "mean")
        views = len(encoded.cameras)
        total, squares = _sums_over_all_views(lift_within(2 * STRIDE, "moments"), views, filler=points.new_zeros(()))
        statistics = mean, _agreement(mean, total, squares, views, count)
        return Lifted(torch.cat([part for one in statistics for part in (one[:, :3].flip(-1), one[:, 3:])], -1), count)

    def density(self, hidden: Float[Tensor, "point hidden"], view_count: Tensor) -> Float[Tensor, " point"]:
        return self.density_head(hidden)[:, 0].relu()

    def color(
        self, hidden: Float[Tensor, "ray sample hidden"], directions: Float[Tensor, "ray 3"]
    ) -> Float[Tensor, "ray sample 3"]:
        return super().color(hidden, directions).flip(-1)

    def step_lengths(self, rays: Rays) -> Float[Tensor, "ray 1"]:
        return torch.ones_like(rays.origins[:, :1])


def _lift_nearest(points: Tensor, cameras: Cameras, values: Tensor, stride: int, pooling: Pooling) -> Lifted:
    """Looks up round(p / stride), with p counted from the first pixel's centre, on the map cropped to whole cells."""
    width, height = cameras.width // stride, cameras.height // stride
    coarse = cameras.reframed(width, height, scale=(1 / stride, 1 / stride), shift=(1 - 1 / stride) / 2)
    return lift(points, coarse, [FeatureMaps(values, nearest=True)], pooling)


def _sums_over_all_views(moments: Lifted, views: int, filler: Tensor) -> tuple[Tensor, Tensor]:
    """The sum and the sum of squares, if each view that misses the point gives `filler`."""
    mean, variance = moments.features.chunk(2, dim=-1)
    seeing = moments.view_count[:, None]
    missing = views - seeing
    return seeing * mean + missing * filler, seeing * (variance + mean.square()) + missing * filler.square()


def _agreement(mean: Tensor, total: Tensor, squares: Tensor, views: int, count: Int[Tensor, " point"]) -> Tensor:
    """exp(-variance), with the squared differences summed over all views but divided by those that see the point."""
    squared_differences = (squares - 2 * mean * total + views * mean.square()).clamp(min=0)
    return torch.exp(-squared_differences / (count[:, None] + 1e-8))
