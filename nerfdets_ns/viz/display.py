"""What is shown of one room, in pictures and in the viewer alike."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.data.frames import ImageSize, load_views, spread_evenly
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.scene import Room, Views
from nerfdets_ns.viz.drawing import Picture, draw_boxes, floor_plan

CONFIDENT_SCORE = 0.15
MIN_PICTURE_SIDE = 640
MAX_CAMERAS, THUMBNAIL = 24, ImageSize(128, 96)


@dataclass(frozen=True)
class Display:
    """All of it is in the room's own frame."""

    classes: tuple[str, ...]
    boxes: Boxes
    truth: Boxes | None
    views: Views
    points: Float[Tensor, "point 3"]
    colors: UInt8[Tensor, "point 3"]
    confident_score: float = CONFIDENT_SCORE

    def confident(self, min_score: float | None = None) -> Boxes:
        return self.boxes[self.boxes.score >= (self.confident_score if min_score is None else min_score)]

    def with_thumbnails_of(self, room: Room) -> "Display":
        """With only the views that a viewer shows."""
        return replace(self, views=load_views(room, spread_evenly(len(room.cameras), MAX_CAMERAS), THUMBNAIL))

    def bounds(self) -> Float[Tensor, "2 3"]:
        """The block that holds the cameras and the bulk of the points."""
        bulk = self.points.quantile(torch.tensor([0.005, 0.995]), dim=0) if len(self.points) else self.points
        return torch.stack(torch.cat([bulk, self.views.cameras.positions]).aminmax(dim=0))

    def plan(self, min_score: float | None = None) -> Picture:
        boxes = self.confident(min_score)
        return floor_plan(boxes, self.classes, self.views.cameras, points=self.points, colors=self.colors)

    def contact_sheet(self) -> Picture:
        """A few views side by side, with the confident boxes."""
        views = self.views[spread_evenly(len(self.views), 4)]
        return np.hstack(annotated(views, self.confident(), self.classes, scores=True))


def annotated(views: Views, boxes: Boxes, classes: tuple[str, ...], *, scores: bool) -> list[Picture]:
    """Each view with its boxes, enlarged if labels would not fit."""
    scale = max(1.0, MIN_PICTURE_SIDE / max(views.cameras.width, views.cameras.height))
    pictures = (cv2.resize(image.permute(1, 2, 0).numpy(), None, fx=scale, fy=scale) for image in views.images)
    return [
        draw_boxes(picture, views.cameras[[index]], boxes, classes, scores=scores)
        for index, picture in enumerate(pictures)
    ]
