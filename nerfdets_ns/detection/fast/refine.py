"""The second stage: it samples the surface again where the first stage's boxes lie, and mends and scores them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from nerfdets_ns.detection.fast.layers import mlp, norm
from nerfdets_ns.detection.fast.overlap import aligned, any_class_iou, thickened
from nerfdets_ns.detection.fast.tiles import within
from nerfdets_ns.detection.fast.votes import Votes, decode
from nerfdets_ns.geometry.boxes import Boxes, joined, paired_iou, turn
from nerfdets_ns.ops.muon import Readout

SAMPLES = 112
MARGIN_METRES = 0.25
POOLS = 8
BOXES_PER_PASS = {"cpu": 16, "cuda": 128}
MATCH_IOU = 0.15


@dataclass(frozen=True)
class Refined:
    boxes: Boxes
    logits: Float[Tensor, "box label"]

    @staticmethod
    def mean(parts: list["Refined"], draws: int) -> "Refined":
        """The parts hold, one after the other, so many refinements of the same proposals."""
        boxes, logits = joined([one.boxes for one in parts]), torch.cat([one.logits for one in parts])
        center, size, yaw, logits = (
            values.unflatten(0, (draws, len(boxes) // draws)).mean(0)
            for values in (boxes.center, boxes.size, boxes.yaw, logits)
        )
        return Refined(replace(boxes[: len(yaw)], center=center, size=size, yaw=yaw), logits)


class Refiner(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        inner = width * 3 // 4
        self.point, self.geometry, self.box = nn.Linear(width, inner), nn.Linear(30, inner), nn.Linear(6, inner)
        self.mix, self.attend = nn.Linear(inner, inner), nn.Linear(inner, POOLS)
        self.pooled = nn.Linear(2 * inner + POOLS * 9 + 6, 2 * width)
        self.think = mlp(2 * width, 2 * width, 2 * width)
        self.classifier, self.regression = Readout(2 * width, classes), Readout(2 * width, 8)
        self.trust = Readout(2 * width, 6 * POOLS)

    def forward(self, votes: Votes, boxes: Boxes, density: float, random: torch.Generator, draws: int = 1) -> Refined:
        """Each of `draws` runs of the votes refines all boxes. `density` is the share of all pixels in a run."""
        seen = _evidence(votes, boxes, density, random, draws)
        boxes = seen.boxes
        features = self.point(votes.features).index_select(0, seen.chosen.flatten()).unflatten(0, seen.chosen.shape)
        tokens = self.mix((features + self.geometry(seen.geometry) + self.box(seen.box)[:, None]).relu_()).relu_()
        weights = self.attend(tokens).masked_fill(~seen.valid, -30).softmax(1)
        mean = (tokens.unflatten(-1, (POOLS, -1)) * weights[..., None]).sum(1).flatten(1)
        places = weights.mT @ seen.places
        hidden = self.pooled(torch.cat([mean, (tokens * seen.valid).amax(1), places.flatten(1), seen.box], dim=-1))
        hidden = norm(hidden + self.think(norm(hidden)))

        # Each face moves by a learnt amount, and towards the points of the pools that it trusts.
        push, twist, confidence = self.regression(hidden).split([6, 1, 1], dim=-1)
        pull = (self.trust(hidden).unflatten(-1, (POOLS, 6)) * places[..., :6]).sum(1) / 16
        up, down = (pull + 0.2 * push * (boxes.size + 0.1).repeat(1, 2)).chunk(2, dim=-1)
        size = boxes.size * ((up + down) / (boxes.size + 0.1)).clamp(-1.5, 1.5).exp()
        center, yaw = boxes.center + turn((up - down) / 2, boxes.yaw), boxes.yaw + 0.2 * twist[:, 0]
        logits = self.classifier(hidden) + (seen.class_shares + 0.01).log() + 2 * confidence
        return Refined(replace(boxes, center=center, size=size, yaw=yaw), logits)


class _Evidence(NamedTuple):
    boxes: Boxes
    """Once for each draw."""
    chosen: Int[Tensor, "box sample"]
    valid: Bool[Tensor, "box sample 1"]
    geometry: Float[Tensor, "box sample 30"]
    """Where each point lies, and how its vote differs from the box."""
    places: Float[Tensor, "box sample 9"]
    """How far it lies beyond each face, and where it puts the centre."""
    box: Float[Tensor, "box 6"]
    class_shares: Float[Tensor, "box label"]


@torch.no_grad()
def _evidence(votes: Votes, boxes: Boxes, density: float, random: torch.Generator, draws: int) -> _Evidence:
    probabilities = votes.probabilities
    chosen, valid, agreement = _sample(votes, probabilities, boxes, random, draws)
    boxes = joined([boxes] * draws)
    each = boxes[torch.arange(len(boxes), device=chosen.device).repeat_interleave(SAMPLES)]
    said = (
        _relative(decode(votes.code[chosen.flatten()], each.label, each.score), each).view(-1, SAMPLES, 7).clamp(-2, 2)
    )
    local, half = turn(votes.points[chosen] - boxes.center[:, None], -boxes.yaw[:, None]), boxes.size[:, None] / 2
    faces, own = torch.cat([local - half, -local - half], dim=-1), probabilities[chosen, boxes.label[:, None], None]
    where = (faces / 0.06).tanh(), (faces / 0.25).tanh(), local / (half + 0.1)
    vote = 2 * said, 2 * said.abs()[..., :6], 2 * own, votes.log_doubt[chosen, None]
    bottom, support = boxes.center[:, 2] - boxes.size[:, 2] / 2, (agreement / density + 1).log() / 2 - 2
    backing = own * valid[..., None]
    return _Evidence(
        boxes,
        chosen,
        valid[..., None],
        geometry=torch.cat([*where, *vote], dim=-1),
        places=4 * torch.cat([faces.clamp(-0.4, 0.4), said[..., :3]], dim=-1),
        box=torch.cat([boxes.size.log() + 0.5, torch.stack([bottom, (bottom / 0.1).tanh(), support], dim=-1)], dim=-1),
        class_shares=(backing * probabilities[chosen]).sum(1) / backing.sum(1).clamp(min=1e-3),
    )


def _sample(
    votes: Votes, probabilities: Float[Tensor, "point label"], boxes: Boxes, random: torch.Generator, draws: int
) -> tuple[Int[Tensor, "drawn sample"], Bool[Tensor, "drawn sample"], Float[Tensor, " drawn"]]:
    """For each draw and box: points in and around it, mostly of its class; which are real; and how many there are."""
    lots = torch.rand(len(votes.points), generator=random).to(votes.points).clamp_(1e-6, 1 - 1e-6).log_().neg_()
    lengths = torch.tensor([0, *map(len, lots.tensor_split(draws))])
    starts = lengths.cumsum(0)[:-1].to(lots.device)
    chosen, agreement = boxes.label.new_full((draws, len(boxes), SAMPLES), -1), lots.new_zeros(draws, len(boxes))
    corners, axes = replace(boxes, size=boxes.size + 2 * MARGIN_METRES).corners()[..., :2], boxes.rotation.mT
    # Boxes that stand together look only at the points around them.
    order = ((boxes.center[:, 0] / 2).floor() * 1000 + boxes.center[:, 1]).argsort()
    for few in order.split(BOXES_PER_PASS.get(lots.device.type, 16)) if len(boxes) else ():
        around = within(votes.points, torch.stack(corners[few].flatten(0, 1).aminmax(dim=0)), 0)
        runs = around.tensor_split(torch.searchsorted(around, starts[1:]).tolist())
        around = pad_sequence(list(runs), batch_first=True, padding_value=-1)[:, None]
        rows = axes[few].flatten(0, 1)
        local = (rows @ votes.points[around[:, 0]].mT).unflatten(1, (-1, 3)) - axes[few] @ boxes.center[few, :, None]
        beyond = (local.abs_() - boxes.size[few, :, None] / 2).amax(2).masked_fill_(around < 0, torch.inf)
        own = probabilities[around[:, 0]].mT[:, boxes.label[few]]
        best = ((beyond < MARGIN_METRES) * (0.2 + own) / lots[around]).topk(min(SAMPLES, own.shape[2]), sorted=False)
        found = around.expand_as(own).gather(2, best.indices).where(best.values > 0, -1)
        chosen[:, few, : found.shape[2]] = found
        agreement[:, few] = (own * (beyond < 0.08)).sum(2)
    return chosen.maximum(starts[:, None, None]).flatten(0, 1), (chosen >= 0).flatten(0, 1), agreement.flatten()


def _relative(boxes: Boxes, to: Boxes) -> Float[Tensor, "box 7"]:
    """Shift and growth, in lengths of the counterpart, and turn."""
    boxes, scale = aligned(boxes, to.yaw), to.size + 0.1
    shift, growth = turn(boxes.center - to.center, -to.yaw) / scale, ((boxes.size + 0.1) / scale).log()
    return torch.cat([shift, growth, (boxes.yaw - to.yaw)[:, None]], dim=-1)


def jittered(truth: Boxes, random: torch.Generator) -> Boxes:
    """Stand-ins for proposals, so that the second stage learns before the first one has."""
    truth, noise = aligned(truth), torch.randn(len(truth), 7, generator=random).to(truth.center)
    center = truth.center + turn(noise[:, :3] * (0.08 * truth.size + 0.03), truth.yaw)
    return replace(
        truth, center=center, size=truth.size * (0.16 * noise[:, 3:6]).exp(), yaw=truth.yaw + 0.1 * noise[:, 6]
    )


def refinement_losses(proposals: Boxes, refined: Refined, truth: Boxes, scored: int) -> dict[str, Tensor]:
    """Only the first `scored` boxes are real proposals, and learn a score: how well they fit their object."""
    target = torch.zeros_like(refined.logits)
    losses = {}
    if len(truth):
        overlap = any_class_iou(proposals, truth) * (1 + 0.5 * (proposals.label[:, None] == truth.label))
        best, match = overlap.max(1)
        (matched,) = (best > MATCH_IOU).nonzero(as_tuple=True)
        found, wanted = refined.boxes[matched], aligned(truth[match[matched]], proposals.yaw[matched])
        weight = best[matched] / best[matched].sum().clamp(min=1)
        shift = turn(found.center - wanted.center, -wanted.yaw).abs() / (wanted.size + 0.1)
        growth = ((found.size + 0.05) / (wanted.size + 0.05)).log().abs()
        twist = (found.yaw - wanted.yaw).abs()
        iou = paired_iou(thickened(found), thickened(wanted))
        losses["box"] = (weight * (2 * shift.sum(-1) + growth.sum(-1) + twist + 2 * (1 - iou))).sum()
        target[matched, wanted.label] = ((iou.detach() - 0.1) / 0.5).clamp(0, 1)
    surprise = F.binary_cross_entropy_with_logits(refined.logits[:scored], target[:scored], reduction="sum")
    return losses | {"score": surprise / max(scored, 16) * 2}
