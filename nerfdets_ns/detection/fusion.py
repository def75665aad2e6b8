"""From the views' features to one feature a point (NeRF-DetS, section 3.3)."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.detection.config import DetectorConfig
from nerfdets_ns.detection.encoded import Encoded, strided_maps
from nerfdets_ns.ops.lift import Lifted, Pooling, Weighted, lift

DISTANCE_UNIT_METRES = 8.0
DISTANCE_GAIN = 30.0  # The paper's A.


class Fusion(nn.Module):
    def forward(self, points: Float[Tensor, "point 3"], encoded: Encoded) -> Lifted:
        return lift(points, encoded.cameras, [strided_maps(encoded.features)], self.pooling())

    def pooling(self) -> Pooling:
        raise NotImplementedError


class MeanFusion(Fusion):
    def __init__(self, config: DetectorConfig) -> None:
        super().__init__()

    def pooling(self) -> Pooling:
        return "mean"


class WeightedFusion(Fusion):
    """Multi-head weighted fusion: one linear layer over [features, distance code] gives values and logits."""

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__()
        self.heads = config.fusion_heads
        self.distance_code = nn.Linear(1, config.distance_width)
        self.input_widths = [config.width, config.distance_width]
        self.linear = nn.Linear(sum(self.input_widths), config.width + self.heads)
        with torch.no_grad():  # Equal logits: training starts from the mean.
            self.linear.weight[-self.heads :] = 0
            self.linear.bias[-self.heads :] = 0

    def pooling(self) -> Pooling:
        feature_weight, distance_weight = self.linear.weight.split(self.input_widths, dim=1)
        frequencies = DISTANCE_GAIN / DISTANCE_UNIT_METRES * self.distance_code.weight[:, 0]
        phases = DISTANCE_GAIN * self.distance_code.bias
        return Weighted(self.heads, frequencies, phases, distance_weight, self.linear.bias, feature_weight)
