"""The first stage: each point names its object and that object's box, and like votes merge."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from nerfdets_ns.detection.fast.surface import Surface
from nerfdets_ns.geometry.boxes import Boxes, greedy_survivors, turn
from nerfdets_ns.ops.lift import summed
from nerfdets_ns.ops.muon import Readout

CODE_WIDTH = 9
MIN_VOTE = 0.1
BIN_METRES = 0.1
MIN_BINS, BINS_PER_BOX = 1200, 8
LOG_SIZE_LIMITS = (-4.5, 2.0)


def encode(boxes: Boxes) -> Float[Tensor, "box 9"]:
    """Centre, log of the footprint's mean side, log height, elongation times (cos, sin) 2θ, and (cos, sin) 4θ.

    All four ways to describe a box give the same code, so codes can be averaged.
    """
    x, y, z = boxes.size.clamp(min=1e-2).log().unbind(-1)
    twice, four_times = 2 * boxes.yaw, 4 * boxes.yaw
    shape = [(x + y) / 2, z, (x - y) / 2 * twice.cos(), (x - y) / 2 * twice.sin(), four_times.cos(), four_times.sin()]
    return torch.cat([boxes.center, torch.stack(shape, dim=-1)], dim=-1)


def decode(code: Float[Tensor, "box 9"], label: Int[Tensor, " box"], score: Float[Tensor, " box"]) -> Boxes:
    axis, corners = torch.complex(code[:, 5], code[:, 6]), torch.complex(code[:, 7], code[:, 8])
    yaw = (corners + axis.square()).angle() / 4
    elongation = code[:, 5] * (2 * yaw).cos() + code[:, 6] * (2 * yaw).sin()
    log_size = torch.stack([code[:, 3] + elongation, code[:, 3] - elongation, code[:, 4]], dim=-1)
    return Boxes(code[:, :3], log_size.clamp(*LOG_SIZE_LIMITS).exp(), yaw, label, score)


@dataclass(frozen=True)
class Votes:
    points: Float[Tensor, "point 3"]
    features: Float[Tensor, "point channel"]
    logits: Float[Tensor, "point label"]
    """Against a logit of 0 for no object."""
    code: Float[Tensor, "point 9"]
    log_doubt: Float[Tensor, " point"]
    """The log of the code's expected error."""

    def __getitem__(self, chosen: Int[Tensor, " chosen"]) -> "Votes":
        return Votes(*(part.index_select(0, chosen) for part in vars(self).values()))

    @property
    def probabilities(self) -> Float[Tensor, "point label"]:
        return F.pad(self.logits.detach(), (0, 1)).softmax(-1)[:, :-1]


class Voter(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, width)
        self.classifier, self.regression = Readout(width, classes), Readout(width, CODE_WIDTH + 1)

    def forward(self, surface: Surface, features: Float[Tensor, "point channel"]) -> Votes:
        features = features + self.hidden(features).relu_()
        code, log_doubt = self.regression(features).split([CODE_WIDTH, 1], dim=-1)
        way, axis, corners = surface.bearings.chunk(3, dim=-1)
        usual_size = torch.full_like(way, -0.5)
        code = code + torch.cat([surface.points + F.pad(0.5 * way, (0, 1)), usual_size, axis, corners], dim=-1)
        return Votes(surface.points, features, self.classifier(features) - 3, code, log_doubt[:, 0].clamp(-3, 3))


@torch.no_grad()
def propose(votes: Votes, count: int) -> Boxes:
    """The boxes where votes for one class crowd together, the best supported first."""
    probability, label = votes.probabilities.max(-1)
    (cast,) = (probability > MIN_VOTE).nonzero(as_tuple=True)
    code, label = votes.code[cast], label[cast]
    weight = probability[cast].square() * (-2 * votes.log_doubt[cast]).exp()
    # Binning first keeps the table of all pairs small.
    cell = (code[:, :3] / BIN_METRES).floor().long() % 1024
    occupied, group = (((label * 1024 + cell[:, 0]) * 1024 + cell[:, 1]) * 1024 + cell[:, 2]).unique(
        return_inverse=True
    )
    rows = torch.cat([code, label[:, None], torch.ones_like(weight)[:, None]], dim=-1) * weight[:, None]
    bins = summed(rows, group, len(occupied))
    bins = bins[bins[:, -1].argsort(descending=True)[: max(MIN_BINS, BINS_PER_BOX * count)]]
    mass, code, label = bins[:, -1], bins[:, :CODE_WIDTH] / bins[:, -1:], (bins[:, -2] / bins[:, -1]).round().long()

    radius = 0.05 + 0.13 * decode(code, label, mass).size.norm(dim=-1)
    apart = torch.cdist(code[:, :3], code[:, :3]).square() / (radius[:, None] * radius)
    kinship = (-apart / 2).exp() * (label[:, None] == label)
    support = kinship @ mass
    order = support.argsort(descending=True)
    peaks = order[greedy_survivors(kinship[order][:, order] > 0.25)][:count]
    return decode(kinship[peaks] * mass @ code / support[peaks, None], label[peaks], support[peaks])


def vote_losses(votes: Votes, owner: Int[Tensor, " point"], truth: Boxes) -> dict[str, Tensor]:
    """`owner` indexes the true boxes, and is -1 for no object. Small objects weigh more a point than large ones."""
    (inside,) = (owner >= 0).nonzero(as_tuple=True)
    boxes = truth[owner[inside]]
    weight = (owner[inside].bincount()[owner[inside]] + 5.0) ** -0.6
    weight = weight / weight.sum()
    label = torch.full_like(owner, votes.logits.shape[1]).index_put_((inside,), boxes.label)
    surprise = F.cross_entropy(F.pad(votes.logits, (0, 1)), label, reduction="none")
    error = votes.code.index_select(0, inside) - encode(boxes)
    center = (turn(error[:, :3], -boxes.yaw).abs() / (boxes.size + 0.3)).sum(-1)
    shape = error[:, 3:5].abs().sum(-1) + (error[:, 5:7].square().sum(-1) + 1e-4).sqrt()
    yaw, log_doubt = (error[:, 7:].square().sum(-1) + 1e-2).sqrt(), votes.log_doubt.index_select(0, inside)
    miss = (2 * center + shape).detach()
    return {
        "vote_class": (surprise[inside] * weight).sum() + 1.5 * (surprise * (owner < 0)).mean(),
        "vote_center": 2 * (center * weight).sum(),
        "vote_shape": (shape * weight).sum(),
        "vote_yaw": 0.5 * (yaw * weight).sum(),
        "vote_doubt": 0.2 * ((miss * (-log_doubt).exp() + log_doubt) * weight).sum(),
    }


def owners(points: Float[Tensor, "point 3"], slack: Float[Tensor, " point"], truth: Boxes) -> Int[Tensor, " point"]:
    """The box that each point belongs to, or -1. Where boxes overlap, the smaller one wins."""
    if len(truth) == 0:
        return torch.full_like(slack, -1, dtype=torch.long)
    local = turn(points[:, None] - truth.center, -truth.yaw)
    beyond = (local.abs() - truth.size / 2).amax(-1)
    # The floor under a table is not the table.
    underneath = (local[..., 2] < 0.025 - truth.size[:, 2] / 2) & (truth.size[:, 2] > 0.3)
    rank = (beyond.clamp(min=0.01) * 30 + truth.volume.log()).where((beyond < slack[:, None]) & ~underneath, torch.inf)
    best = rank.min(1)
    return best.indices.where(best.values.isfinite(), -1)
