from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from nerfdets_ns.data.frames import ImageSize
from nerfdets_ns.data.selection import choose_views, views_needed
from nerfdets_ns.detection.config import NERFDETS_FAST
from nerfdets_ns.detection.fast import planes, refine
from nerfdets_ns.detection.fast.augment import turned_about_z
from nerfdets_ns.detection.fast.detector import DRAWS_PER_PASS
from nerfdets_ns.detection.fast.scale import metres_per_unit
from nerfdets_ns.detection.inheritance import inherit
from nerfdets_ns.detection.storage import load_detector, save_detector
from nerfdets_ns.fit import fit
from nerfdets_ns.formats.arrays import ArrayFrames
from nerfdets_ns.geometry.boxes import joined, same_class_iou
from nerfdets_ns.geometry.cameras import Cameras, image_rays
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.boxes import score_boxes
from nerfdets_ns.metrics.images import psnr
from nerfdets_ns.scene import Views
from tests.samples import BOXES, small_detector, small_example, small_fast_detector, with_features


@pytest.fixture(scope="module")
def shipped():
    return load_detector()


@pytest.fixture(scope="module")
def encoded(shipped, furnished_views):
    return shipped.encode(furnished_views)


def mean_ap(shipped, found, truth):
    return score_boxes([(found, truth)], shipped.classes)["mAP_0.25"]


def test_the_shipped_weights_find_the_furniture_whichever_way_the_walls_run(shipped, furnished_room, furnished_views):
    truth = furnished_room.boxes.relabelled(furnished_room.classes, shipped.classes)
    for yaw in (0, 0.6):
        turn = turned_about_z(yaw)
        views = replace(furnished_views, cameras=furnished_views.cameras.moved(turn))
        assert mean_ap(shipped, shipped.detect(shipped.encode(views)), truth.moved(turn)) > 0.65


def test_a_room_that_is_moved_and_turned_gives_the_same_boxes(shipped, encoded):
    move = turned_about_z(torch.pi / 2, 20.3, -7.1)
    here, there = (
        shipped.detect(encoded, 0.4),
        shipped.detect(replace(encoded, cameras=encoded.cameras.moved(move)), 0.3),
    )
    assert same_class_iou(here.moved(move), there).amax(1).min() > 0.8


def test_rooms_side_by_side_score_as_they_do_alone(shipped, furnished_room, furnished_views, encoded):
    truth = furnished_room.boxes.relabelled(furnished_room.classes, shipped.classes)
    # The middle room lies across the seam of two tiles.
    moves = [turned_about_z(0, x) for x in (0.0, 7.0, 14.0)]
    poses = torch.cat([furnished_views.cameras.moved(move).world_from_camera for move in moves])
    thrice = furnished_views[list(range(len(furnished_views))) * 3]
    found = shipped.detect(shipped.encode(replace(thrice, cameras=replace(thrice.cameras, world_from_camera=poses))))
    alone = mean_ap(shipped, shipped.detect(encoded), truth)
    assert mean_ap(shipped, found, joined([truth.moved(move) for move in moves])) == pytest.approx(alone, abs=0.1)


@pytest.mark.parametrize("factor", [0.1, 1000])
def test_the_photos_show_the_scale(shipped, furnished_views, factor):
    with torch.no_grad():
        glance = shipped.glance(replace(furnished_views, cameras=furnished_views.cameras.scaled(factor)))
    assert metres_per_unit(*glance) * factor == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("count", [1, 2])
def test_very_few_views_give_boxes_and_no_scale(shipped, furnished_views, count):
    views = furnished_views[[0] * count]
    assert shipped.detect(shipped.encode(views)).corners().isfinite().all()
    with torch.no_grad():
        assert metres_per_unit(*shipped.glance(views)) is None


def test_a_held_out_view_is_rendered_better_than_by_its_neighbour(shipped, encoded):
    rendering = shipped.render(encoded[[*range(20), *range(21, 40)]], image_rays(encoded.cameras[[20]]))
    photo, neighbour = (encoded.colors[view].flatten(0, 1)[rendering.supported] for view in (20, 21))
    assert rendering.opacity.mean() > 0.3
    assert psnr(rendering.color[rendering.supported], photo) > psnr(neighbour, photo) + 1


@pytest.mark.parametrize("has_depth", [True, False])
def test_every_weight_learns_but_depth_only_from_depth(has_depth):
    detector, example = small_fast_detector(), with_features(small_example())
    example = example if has_depth else replace(example, sources=replace(example.sources, depth=None))
    example = replace(example, boxes=replace(BOXES, size=2 * BOXES.size))
    losses = list(fit(detector, replace(NERFDETS_FAST.recipe, learning_rate=0.01), 25, lambda step: [example]))
    assert ("depth" in losses[0]) == has_depth
    assert losses[-1]["vote_class"] < losses[0]["vote_class"] / 2
    before = small_fast_detector().state_dict()
    still = {name for name, weight in detector.named_parameters() if torch.equal(weight, before[name])}
    assert still == {name for name, _ in detector.named_parameters() if name.startswith("depth.") and not has_depth}


def test_a_room_without_boxes_trains():
    losses = small_fast_detector()(with_features(small_example(boxes=BOXES[:0])))
    assert torch.stack(list(losses.values())).isfinite().all()


def test_boxes_keep_to_the_axes_for_data_without_yaw(shipped, encoded, tmp_path):
    shipped.oriented = False
    save_detector(shipped, tmp_path / "level.safetensors")
    shipped.oriented = True
    boxes = load_detector(tmp_path / "level.safetensors").detect(encoded, 0.4)
    assert not boxes.yaw.any()
    assert same_class_iou(boxes, shipped.detect(encoded, 0.3)).amax(1).median() > 0.8


def test_an_heir_keeps_shared_classes_under_any_name_and_adds_new_ones():
    source, heir = small_fast_detector(), small_fast_detector(classes=("piano", "Desk", "CHAIR"))
    for weight in source.parameters():
        torch.nn.init.normal_(weight)
    assert inherit(heir, source, "source") == ["piano"]
    assert_close(heir.voter.classifier.weight[1:], source.voter.classifier.weight[[1, 0]])
    assert_close(heir.depth.state_dict(), source.depth.state_dict())
    assert not heir.refiner.classifier.weight[0].any()


def test_the_papers_detector_inherits_too_but_not_from_another_method():
    source, heir = small_detector(oriented=False), small_detector()
    torch.nn.init.normal_(source.fpn.output.weight)
    assert inherit(heir, source, "source") == []
    assert_close(heir.fpn.output.weight, source.fpn.output.weight)
    with pytest.raises(DataError, match="another method"):
        inherit(heir, small_fast_detector(), "source")
    with pytest.raises(DataError, match="other sizes"):
        inherit(heir, small_detector(width=32), "source")


def test_sharp_frames_are_chosen_over_blurred_ones_of_the_same_place(furnished_room):
    import cv2

    photos = [one for photo in furnished_room.frames.photos for one in (cv2.blur(photo, (7, 7)), photo)]
    cameras = furnished_room.stored_cameras[torch.arange(40).repeat_interleave(2)]
    frames, views = choose_views(
        replace(furnished_room, frames=ArrayFrames(photos), stored_cameras=cameras), 30, ImageSize()
    )
    assert isinstance(views, Views)
    assert (len(views), {frame % 2 for frame in frames}) == (30, {1})


def test_a_larger_floor_gets_more_views(furnished_room):
    cameras = furnished_room.cameras
    poses = torch.cat([cameras.moved(turned_about_z(0, 7.0 * room)).world_from_camera for room in range(10)])
    floor = Cameras(poses, cameras.intrinsics.repeat(10, 1, 1), cameras.width, cameras.height)
    assert views_needed(cameras, 56) == 56
    assert 400 < views_needed(floor, 56) < 1200


def test_passes_of_a_gpus_size_give_the_same_boxes(shipped, encoded, monkeypatch):
    expected = shipped.detect(encoded)
    for sizes in (DRAWS_PER_PASS, refine.BOXES_PER_PASS, planes.BOXES_PER_PASS):
        monkeypatch.setitem(sizes, "cpu", sizes["cuda"])
    assert_close(vars(shipped.detect(encoded)), vars(expected), atol=1e-4, rtol=0)
