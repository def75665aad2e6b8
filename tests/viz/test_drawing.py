import numpy as np
import pytest
import torch

from nerfdets_ns.geometry.boxes import EDGES, Boxes
from nerfdets_ns.geometry.cameras import Cameras, in_view, project
from nerfdets_ns.viz.colors import class_color
from nerfdets_ns.viz.drawing import draw_boxes, floor_plan
from nerfdets_ns.viz.lettering import lettering

CLASSES = ("bed", "chair")
BLACK = np.zeros((240, 320, 3), np.uint8)
# One metre above the origin, looking along +y.
CAMERA = Cameras(
    torch.tensor([[[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 1], [0, 0, 0, 1]]]),
    torch.tensor([[[250.0, 0, 160], [0, 250, 120], [0, 0, 1]]]),
    320,
    240,
)
NO_BOXES = Boxes.of([], [], [])


def box(center, size=(1, 1, 1), yaw=0.0):
    return Boxes.of([center], [size], [1], [yaw])


def edge_pixels(boxes):
    """Columns and rows of closely spaced points on the edges, as far as they are in view."""
    start, end = boxes.corners()[0].float()[torch.tensor(EDGES).T]
    pixels, depth = project(start.lerp(end, torch.linspace(0, 1, 2000)[:, None, None]).flatten(0, 1), CAMERA)
    return pixels[in_view(pixels, depth, CAMERA)].clamp(max=torch.tensor([319, 239])).long().numpy().T


def where(picture, color):
    """The mean row and column of a colour."""
    return np.argwhere((picture == color).all(-1)).mean(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "boxes",
    [box((0.2, 3, 0.6), yaw=0.4), box((1.5, 2.5, 0.5), yaw=1.0), box((0.6, 1.5, 0.6), (0.6, 5, 0.5))],
    ids=["whole", "across the border", "across the near plane"],
)
def test_edges_are_drawn_where_they_project_and_nowhere_else(boxes, dtype, monkeypatch):
    monkeypatch.setattr("nerfdets_ns.viz.drawing._draw_labels", lambda *_, **__: None)
    drawn = draw_boxes(BLACK, CAMERA.to(dtype), boxes.to(dtype), CLASSES).any(-1)
    column, row = edge_pixels(boxes)
    assert drawn[row, column].mean() > 0.99
    for down, right in np.ndindex(5, 5):
        drawn[(row + down - 2).clip(0, 239), (column + right - 2).clip(0, 319)] = False
    assert not drawn.any()
    assert not BLACK.any()


@pytest.mark.parametrize(
    "boxes", [NO_BOXES, box((0, -3, 1)), box((2.65, 3, 1))], ids=["none", "behind", "barely in view"]
)
def test_boxes_out_of_view_draw_nothing(boxes):
    assert not draw_boxes(BLACK, CAMERA, boxes, CLASSES).any()


def test_a_box_around_the_camera_is_still_labelled():
    assert draw_boxes(BLACK, CAMERA, box((0, 0, 1), (3, 3, 3)), CLASSES).any()


def test_a_larger_image_of_the_same_view_gets_the_same_picture():
    small, large = (
        np.argwhere(draw_boxes(image, CAMERA, box((0.5, 3, 0.6)), CLASSES).any(-1))
        for image in (BLACK, np.zeros((960, 1280, 3), np.uint8))
    )
    assert np.allclose(large.max(0) / 4, small.max(0), atol=2)


def test_scores_are_written_only_on_request():
    with_score, without = (draw_boxes(BLACK, CAMERA, box((0, 3, 1)), CLASSES, scores=on) for on in (True, False))
    assert with_score.any(-1).sum() > without.any(-1).sum()


@pytest.mark.parametrize(("name", "written"), [("canapé", "canape"), ("椅子", "class 1")])
def test_names_that_no_font_has_stay_readable(name, written, monkeypatch):
    monkeypatch.setattr("nerfdets_ns.viz.drawing.lettering", lambda *_: None)
    assert np.array_equal(*(draw_boxes(BLACK, CAMERA, box((0, 3, 1)), ("bed", text)) for text in (name, written)))


@pytest.mark.skipif(lettering("ж", 10, 3) is None, reason="No font has Cyrillic")
def test_names_in_other_scripts_are_drawn_in_their_own_letters():
    pictures = [draw_boxes(BLACK, CAMERA, box((0, 3, 1)), ("bed", name)) for name in ("стул", "стол", "стул" * 99)]
    assert len({picture.tobytes() for picture in pictures}) == 3
    assert lettering("\U000e0fff", 10, 3) is None


def test_the_floor_plan_has_x_to_the_right_and_y_up():
    boxes = Boxes.of([(-2, -1, 0.5), (2, 1, 0.5)], [(1, 1, 1)] * 2, [0, 1])
    plan = floor_plan(boxes, CLASSES, CAMERA, size=600)
    down, right = where(plan, class_color("chair", CLASSES)) - where(plan, class_color("bed", CLASSES))
    assert plan.shape == (600, 600, 3)
    assert right > 200
    assert down == pytest.approx(-right / 2, abs=3)


def test_the_floor_plan_shows_the_highest_point():
    points = torch.tensor([[1, 1, 0.9], [1, 1, 0.1], [torch.nan, 0, 0]])
    colors = torch.tensor([[255, 0, 0], [0, 255, 0], [0, 255, 0]], dtype=torch.uint8)
    plan = floor_plan(NO_BOXES, CLASSES, CAMERA, points=points, colors=colors)
    assert (plan == (255, 0, 0)).all(-1).any()
    assert not (plan == (0, 255, 0)).all(-1).any()


def test_an_empty_room_has_a_floor_plan():
    assert floor_plan(NO_BOXES, (), CAMERA, points=torch.zeros(0, 3), size=200).std() > 0


def test_class_colours_are_far_apart_and_then_repeat():
    names = [str(index) for index in range(49)]
    colors = torch.tensor([class_color(name, names) for name in names]).float()
    assert torch.pdist(colors[:22]).min() > 40
    assert torch.pdist(colors[:48]).min() > 20
    assert torch.equal(colors[48], colors[0])
