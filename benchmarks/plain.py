"""NeRF-Det run as the released program runs: float32, all views and rays in one batch, and dense lifting."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.detection import field, released
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.encoded import Encoded, as_colors
from nerfdets_ns.geometry.cameras import project
from nerfdets_ns.ops import conv
from nerfdets_ns.ops.lift import Lifted, lift_reference
from nerfdets_ns.ops.resnet import ResNet, normalize


class PlainDetector(Detector):
    """For images that need no padding. Run it within `plain_operations`."""

    @property
    def _views_per_pass(self) -> int:
        return sys.maxsize

    def _from_resnet(self, resnet: ResNet, images: UInt8[Tensor, "view 3 height width"]) -> Iterator[Tensor]:
        images = normalize(as_colors(images)).permute(0, 3, 1, 2).contiguous()
        yield self.fpn(resnet.eval()(images)[1:]).permute(0, 2, 3, 1)


@contextmanager
def plain_operations() -> Iterator[None]:
    with (
        patch.object(released, "lift", lift_reference),
        patch.object(released.ReleasedField, "evidence_on_rays", staticmethod(_evidence_on_rays)),
        patch.object(field, "in_passes", lambda mlp, *inputs: mlp(*inputs)),
        patch.object(conv, "suits_winograd", lambda *_: False),
    ):
        yield


def _evidence_on_rays(points: Float[Tensor, "point 3"], encoded: Encoded) -> Lifted:
    """One dense look-up. `lift_reference` would need two, which would slow the baseline."""
    cameras = encoded.cameras
    pixels, depth = project(points, cameras)
    grid = (2 * (pixels - 0.5) / pixels.new_tensor([cameras.width - 1, cameras.height - 1]) - 1)[:, None]
    seen = ((depth > 0) & (grid[:, 0].abs() <= 1).all(-1))[:, None]
    maps = encoded.colors.flip(-1), encoded.field_features
    samples = torch.cat([F.grid_sample(one.permute(0, 3, 1, 2), grid, align_corners=True)[:, :, 0] for one in maps], 1)
    count = seen.sum(0)
    mean = (samples * seen).sum(0) / (count + 1e-8)
    agreement = torch.exp(-(samples - mean).square().sum(0) / (count + 1e-8))
    return Lifted(torch.cat([mean, agreement]).T, count[0])
