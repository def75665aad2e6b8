"""Upright 3D boxes, their overlap, and non-maximum suppression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from unicodedata import normalize

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from nerfdets_ns.geometry.similarity import scale_of

MIN_UNION = 1e-6

# The bottom face anticlockwise from above, then the top face.
CORNER_SIGNS = tuple((x, y, z) for z in (-1, 1) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
EDGES = ((0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7))


@dataclass(frozen=True)
class Boxes:
    """Sizes are full lengths. Yaw is anticlockwise about +z, in radians. A true box has score 1."""

    center: Float[Tensor, "box 3"]
    size: Float[Tensor, "box 3"]
    yaw: Float[Tensor, " box"]
    label: Int[Tensor, " box"]
    score: Float[Tensor, " box"]

    @staticmethod
    def of(
        center: Sequence | np.ndarray | Tensor,
        size: Sequence | np.ndarray | Tensor,
        label: Sequence[int] | np.ndarray | Tensor,
        yaw: Sequence[float] | np.ndarray | Tensor | None = None,
        score: Sequence[float] | np.ndarray | Tensor | None = None,
    ) -> "Boxes":
        """Float64 boxes from lists or arrays, which may be empty."""

        def floats(values: Sequence | np.ndarray | Tensor) -> Tensor:
            return torch.tensor(np.asarray(values, dtype=np.float64))

        return Boxes(
            floats(center).reshape(-1, 3),
            floats(size).reshape(-1, 3),
            floats([0.0] * len(label) if yaw is None else yaw),
            floats(label).long(),
            floats([1.0] * len(label) if score is None else score),
        )

    def __len__(self) -> int:
        return len(self.center)

    def __getitem__(self, boxes: slice | Tensor) -> "Boxes":
        return Boxes(self.center[boxes], self.size[boxes], self.yaw[boxes], self.label[boxes], self.score[boxes])

    def to(self, target: torch.device | str | torch.dtype) -> "Boxes":
        label = self.label if isinstance(target, torch.dtype) else self.label.to(target)
        return Boxes(self.center.to(target), self.size.to(target), self.yaw.to(target), label, self.score.to(target))

    @property
    def volume(self) -> Float[Tensor, " box"]:
        return self.size[:, 0] * self.size[:, 1] * self.size[:, 2]

    @property
    def rotation(self) -> Float[Tensor, "box 3 3"]:
        """From box to world: its columns are the box's axes."""
        return turn(torch.eye(3).to(self.yaw), self.yaw[:, None]).mT

    def at(self, local: Float[Tensor, "box point 3"]) -> Float[Tensor, "box point 3"]:
        """The world's points for offsets from each centre along the box's own axes."""
        return self.center[:, None] + turn(local, self.yaw[:, None])

    def corners(self) -> Float[Tensor, "box 8 3"]:
        return self.at(self.size.new_tensor(CORNER_SIGNS) * self.size[:, None] / 2)

    def moved(self, new_from_old: Float[Tensor, "4 4"]) -> "Boxes":
        """By a similarity. One that does not keep z up gives `TiltedBoxes`."""
        if new_from_old[:2, 2].abs().max() >= 1e-9 * new_from_old[2, 2]:
            return self.tilted(torch.eye(3).to(self.yaw).expand(len(self), 3, 3)).moved(new_from_old)
        yaw = self.yaw + torch.atan2(new_from_old[1, 0], new_from_old[0, 0])
        return replace(self, center=moved(self.center, new_from_old), size=self.size * scale_of(new_from_old), yaw=yaw)

    def tilted(self, tilt: Float[Tensor, "box 3 3"]) -> "TiltedBoxes":
        return TiltedBoxes(self.center, self.size, self.yaw, self.label, self.score, tilt)

    def upright(self) -> "Boxes":
        return self

    def mirrored(self) -> "Boxes":
        """The boxes of a world mirrored in x."""
        return replace(self, center=self.center * self.center.new_tensor([-1, 1, 1]), yaw=-self.yaw)

    def relabelled(self, old_names: Sequence[str], new_names: Sequence[str]) -> "Boxes":
        """The same boxes with labels that index `new_names`, less those whose class is not among them."""
        places = {class_key(name): index for index, name in reversed(list(enumerate(new_names)))}
        label = self.label.new_tensor([places.get(class_key(name), -1) for name in old_names])[self.label]
        return replace(self, label=label)[label >= 0]


@dataclass(frozen=True)
class TiltedBoxes(Boxes):
    """Boxes as a file has them in a world whose up is not +z. Level them and take `upright` before comparing any."""

    tilt: Float[Tensor, "box 3 3"]
    """A rotation about the box's centre, after its yaw."""

    def __getitem__(self, boxes: slice | Tensor) -> "Boxes":
        return super().__getitem__(boxes).tilted(self.tilt[boxes])

    def to(self, target: torch.device | str | torch.dtype) -> "Boxes":
        return super().to(target).tilted(self.tilt.to(target))

    @property
    def rotation(self) -> Float[Tensor, "box 3 3"]:
        return self.tilt @ super().rotation

    def at(self, local: Float[Tensor, "box point 3"]) -> Float[Tensor, "box point 3"]:
        return self.center[:, None] + local @ self.rotation.mT

    def moved(self, new_from_old: Float[Tensor, "4 4"]) -> "Boxes":
        scale = scale_of(new_from_old)
        tilt = new_from_old[:3, :3] / scale @ self.tilt.to(new_from_old)
        return replace(self, center=moved(self.center, new_from_old), size=self.size * scale, tilt=tilt)

    def upright(self) -> Boxes:
        """Each box stood on whichever of its faces is most nearly level."""
        rotation = self.rotation
        order = (rotation[:, 2].abs().argmax(-1, keepdim=True) + self.label.new_tensor([1, 2, 3])) % 3
        x, y, _ = rotation.take_along_dim(order[:, None, :1], dim=2)[..., 0].unbind(-1)
        return Boxes(self.center, self.size.gather(1, order), torch.atan2(y, x), self.label, self.score)


def shared_axis(*groups: Boxes) -> Float[Tensor, "3"]:
    """The axis of the first box that all the boxes come closest to sharing. There must be a box."""
    rotations = torch.cat([boxes.rotation for boxes in groups])
    candidates = rotations[0].T.flip(0)
    return candidates[(candidates @ rotations).abs().amax(-1).sum(0).argmax()]


def class_key(name: str) -> str:
    """The same for names that differ only in letter case, Unicode form or surrounding spaces: they are one class."""
    return normalize("NFKC", normalize("NFKC", name).casefold()).strip()


def joined(parts: Sequence[Boxes]) -> Boxes:
    return Boxes(*(torch.cat(columns) for columns in zip(*(vars(part).values() for part in parts), strict=True)))


def moved(points: Float[Tensor, "point 3"], new_from_old: Float[Tensor, "4 4"]) -> Float[Tensor, "point 3"]:
    return points.to(new_from_old) @ new_from_old[:3, :3].T + new_from_old[:3, 3]


def turn(vectors: Float[Tensor, "*#batch 3"], yaw: Float[Tensor, "*#batch"]) -> Float[Tensor, "*batch 3"]:
    """Vectors turned anticlockwise about +z."""
    x, y, z = vectors.unbind(-1)
    cos, sin = yaw.cos(), yaw.sin()
    return torch.stack(torch.broadcast_tensors(cos * x - sin * y, sin * x + cos * y, z), dim=-1)


def paired_iou(first: Boxes, second: Boxes) -> Float[Tensor, " box"]:
    """3D IoU of each box with its counterpart. It is differentiable in centres, sizes and yaws."""
    overlap = _overlap(first.center, first.size, second.center, second.size)
    if any(boxes.yaw.requires_grad or boxes.yaw.any() for boxes in (first, second)):
        area = _footprint_overlap(first, second)
    else:
        area = overlap[:, 0] * overlap[:, 1]
    return _iou(area * overlap[:, 2], first.volume, second.volume)


def same_class_iou(first: Boxes, second: Boxes, *, above: float = 0.0) -> Float[Tensor, "first second"]:
    """IoU of all pairs of one class. Other pairs get 0, and so may those whose IoU is at most `above`."""
    first_hull, second_hull = (2 * (boxes.corners().amax(1) - boxes.center) for boxes in (first, second))
    # The overlap of axis-aligned hulls is a cheap upper bound, and it rules out most pairs.
    row, column = (first.label[:, None] == second.label).nonzero().T
    first_volume, second_volume = first.volume[row], second.volume[column]
    bound = _overlap(first.center[row], first_hull[row], second.center[column], second_hull[column]).prod(-1)
    close = _iou(bound.minimum(first_volume.minimum(second_volume)), first_volume, second_volume) > above
    row, column = row[close], column[close]
    iou = first.center.new_zeros(len(first), len(second))
    iou[row, column] = paired_iou(first[row], second[column])
    return iou


def suppress_overlaps(boxes: Boxes, max_iou: float, *, block: int = 256) -> Boxes:
    """Greedy NMS within each class. The survivors come best first."""
    boxes = boxes[boxes.score.argsort(descending=True, stable=True)]
    keep = torch.ones_like(boxes.label, dtype=torch.bool)
    # A block meets only the survivors before it, so the boxes that crowd one object never meet each other.
    for start in range(0, len(boxes), block):
        candidates, survivors = boxes[start : start + block], boxes[:start][keep[:start]]
        free = ~(same_class_iou(survivors, candidates, above=max_iou) > max_iou).any(0)
        candidates = candidates[free]
        keep[start : start + block] = free.masked_scatter(
            free, greedy_survivors(same_class_iou(candidates, candidates, above=max_iou) > max_iou)
        )
    return boxes[keep]


def greedy_survivors(clashes: Bool[Tensor, "box box"]) -> Bool[Tensor, " box"]:
    """Those that clash with no earlier survivor."""
    beats = clashes.triu(1).cpu().numpy()
    alive = np.ones(len(beats), dtype=bool)
    for index, beaten in enumerate(beats):
        if alive[index]:
            alive &= ~beaten
    return torch.from_numpy(alive).to(clashes.device)


def _iou(shared: Tensor, first_volume: Tensor, second_volume: Tensor) -> Tensor:
    return shared / (first_volume + second_volume - shared).clamp(min=MIN_UNION)


def _overlap(center: Tensor, size: Tensor, other_center: Tensor, other_size: Tensor) -> Tensor:
    """Length shared by two intervals."""
    high = torch.minimum(center + size / 2, other_center + other_size / 2)
    low = torch.maximum(center - size / 2, other_center - other_size / 2)
    return (high - low).clamp(min=0)


def _footprint_overlap(first: Boxes, second: Boxes) -> Float[Tensor, " box"]:
    """Area shared by two footprints.

    Clamping the first outline into the second rectangle gives a loop that encloses just their intersection.
    Unlike polygon clipping, this needs no special case for edges that coincide.
    """
    in_second = replace(first, center=turn(first.center - second.center, -second.yaw), yaw=first.yaw - second.yaw)
    starts = in_second.corners()[:, :4, :2]
    steps = starts.roll(-1, dims=1) - starts
    half = second.size[:, None, :2] / 2
    # The clamped loop bends only where an edge crosses the line of one of the rectangle's sides.
    nonzero_steps = steps.where(steps.abs() > 1e-6, 1e-6)
    crossings = torch.cat([(side - starts) / nonzero_steps for side in (-half, half)], dim=-1)
    fractions = torch.nn.functional.pad(crossings.clamp(0, 1).sort(dim=-1).values, (1, 0))
    loop = (starts[:, :, None] + fractions[..., None] * steps[:, :, None]).flatten(1, 2)
    x, y = torch.minimum(torch.maximum(loop, -half), half).unbind(-1)
    return ((x * y.roll(-1, dims=1) - y * x.roll(-1, dims=1)).sum(1) / 2).clamp(min=0)
