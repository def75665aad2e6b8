import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from nerfdets_ns.detection.fast.augment import Variation
from nerfdets_ns.detection.fast.matching import Pairs, choose_pairs
from nerfdets_ns.detection.fast.planes import snapped
from nerfdets_ns.detection.fast.tidy import tidied
from nerfdets_ns.detection.fast.tiles import tiles, within
from nerfdets_ns.detection.fast.votes import Votes, decode, encode, owners, propose
from nerfdets_ns.detection.fast.voxels import Voxels
from nerfdets_ns.geometry.boxes import Boxes, paired_iou
from nerfdets_ns.geometry.cameras import Rays, image_rays, project
from nerfdets_ns.ops.dinov2 import REPOSITORY, WIDTH, patch_features
from nerfdets_ns.ops.resnet import normalize
from tests.samples import random_boxes, random_views, ring_of_cameras


def boxes_of(*rows):
    """Each row is a centre, a size, a label and a score."""
    centers, sizes, labels, scores = zip(*rows, strict=True)
    return Boxes.of(centers, sizes, labels, score=scores).to(torch.float32)


def test_the_backbone_is_hugging_faces_dinov2():
    from transformers import Dinov2Model

    images = random_views(2, 70, 56).images
    with torch.no_grad():
        expected = Dinov2Model.from_pretrained(REPOSITORY, use_kernels=False)(
            normalize(images.permute(0, 2, 3, 1) / 255).permute(0, 3, 1, 2)
        )
    ours = patch_features(images)[..., -WIDTH:].flatten(1, 2).float()
    assert_close(ours, expected.last_hidden_state[:, 1:], atol=2e-3, rtol=1e-3)
    rounded = patch_features(images, bfloat16=True)[..., -WIDTH:].flatten(1, 2).float()
    assert torch.cosine_similarity(rounded, ours, dim=-1).min() > 0.98


def test_a_box_has_one_code_which_gives_it_back():
    boxes = random_boxes(200, seed=0)
    same = replace(boxes, size=boxes.size[:, [1, 0, 2]], yaw=boxes.yaw + math.pi / 2)
    assert_close(encode(same), encode(boxes))
    assert paired_iou(decode(encode(boxes), boxes.label, boxes.score), boxes).min() > 0.9999


@pytest.mark.parametrize("seed", range(6))
def test_a_variation_leaves_every_box_where_it_was_in_the_images(seed):
    variation = Variation.drawn(torch.Generator().manual_seed(seed), oriented=True)
    cameras, boxes = ring_of_cameras(4), random_boxes(3, seed).to(torch.float32)
    boxes = replace(boxes, center=boxes.center / 4, size=boxes.size / 4)
    before, _ = project(boxes.corners().flatten(0, 1), cameras)
    after, _ = project(variation.boxes(boxes).corners().flatten(0, 1), variation.cameras(cameras))
    assert torch.cdist(before, after).amin(-1).max() < 0.05


def test_patches_are_sighted_where_they_project_and_the_table_is_their_likeness():
    cameras, other = ring_of_cameras(5).resized(6, 4), torch.tensor([[1, 4], [0, 2], [1, 3], [2, 4], [3, 0]])
    log_depth = torch.tensor([0.4, 0.8]).expand(5, 24, 2)
    seen = Pairs.of(cameras, other).at(log_depth)
    points = image_rays(cameras[:1]).at(log_depth[0].exp()).flatten(0, 1)
    pixels, depth = project(points, cameras[other[0]])
    assert_close(seen.place[0].flatten(1, 2), 2 * pixels / torch.tensor([6, 4]) - 1, atol=1e-4, rtol=1e-4)
    assert_close(seen.log_depth[0].flatten(1), depth.log(), atol=1e-4, rtol=0)
    descriptors = torch.randn(5, 4, 6, 3)
    sampled = torch.nn.functional.grid_sample(
        descriptors[other[3]].permute(0, 3, 1, 2), seen.place[3], padding_mode="border", align_corners=False
    )
    assert_close(seen.likeness(descriptors)[3], torch.einsum("pc,ocpd->opd", descriptors[3].flatten(0, 1), sampled))


def test_a_view_is_paired_with_its_neighbours_and_never_with_itself():
    cameras = ring_of_cameras(12).resized(8, 6)
    steps = (choose_pairs(cameras, torch.full((12, 6, 8), math.log(1.9)), 2).other - torch.arange(12)[:, None]) % 12
    assert set(steps.flatten().tolist()) <= {1, 2, 10, 11}


def test_points_belong_to_the_smaller_box_and_the_floor_to_none():
    truth = boxes_of(((0, 0, 0.45), (2, 0.6, 0.9), 0, 1), ((0.5, 0, 0.82), (0.4, 0.4, 0.16), 1, 1))
    points = torch.tensor([[-0.5, 0.3, 0.5], [0.5, 0, 0.8], [0, 0, 0.0], [0, 0.4, 0.5]])
    assert owners(points, torch.full((4,), 0.025), truth).tolist() == [0, 1, -1, -1]


def test_noisy_votes_merge_into_their_boxes():
    torch.manual_seed(0)
    truth = boxes_of(*(((x, 0, 0.45), (0.5, 0.45, 0.9), label, 1) for x, label in ((0, 0), (0.6, 0), (0.1, 1))))
    voters = truth[torch.arange(3).repeat_interleave(100)]
    logits = 10 * torch.nn.functional.one_hot(voters.label) - 5.0
    votes = Votes(voters.center, voters.center, logits, encode(voters) + 0.05 * torch.randn(300, 9), torch.zeros(300))
    found = propose(votes, 10)
    found = found[(found.center[:, 0] + 10 * found.label).argsort()]
    assert found.label.tolist() == [0, 0, 1]
    assert paired_iou(found, truth).min() > 0.85


def test_an_object_keeps_one_box_and_one_confident_name():
    sofa, cube = (2, 0.9, 0.8), (0.5, 0.5, 0.5)
    boxes = tidied(
        boxes_of(
            ((0, 0, 0), sofa, 0, 0.9),
            ((0.1, 0, 0), sofa, 0, 0.8),
            ((0.5, 0, 0), cube, 0, 0.7),
            ((0, 0.05, 0), sofa, 1, 0.6),
            ((0.5, 0, 0), cube, 2, 0.5),
        )
    )
    assert boxes.label.tolist() == [0, 2, 1]
    assert boxes.score.tolist() == pytest.approx([0.9, 0.5, 0.06])


def test_tiles_cover_a_floor_and_each_sees_past_its_seams():
    points = torch.cartesian_prod(torch.arange(0, 25, 0.1), torch.arange(0, 12, 0.1), torch.zeros(1))
    parts = list(tiles(points))
    assert len(parts) == 6
    assert len(torch.cat([within(points, core, 0.3) for core, _ in parts]).unique()) == len(points)
    for core, needed in parts:
        assert torch.isin(within(points, core, 1.8), needed).all()


def test_a_picture_moves_to_the_plane_that_the_photos_show():
    torch.manual_seed(0)
    cameras, print_ = ring_of_cameras(16, 160, 120)[[0, 1, 15]], torch.rand(1, 1, 40, 40)
    rays = image_rays(cameras)
    depth = -rays.origins[:, 1] / rays.directions[:, 1]
    on_wall = rays.at(depth[:, None])[:, 0, ::2] - torch.tensor([0, 0.8])
    grey = torch.nn.functional.grid_sample(print_, on_wall[None, None], align_corners=False).view(3, 120, 160)
    boxes = boxes_of(((0, 0.08, 0.8), (0.7, 0.02, 0.6), 0, 0.9), ((0, 0.08, 0.8), (0.7, 0.5, 0.6), 0, 0.9))
    moved = snapped(boxes, cameras, grey, depth.log().view(3, 120, 160))
    assert moved.center[:, 1].tolist() == pytest.approx([0.004, 0.08], abs=0.004)
    blank = snapped(boxes, cameras, torch.ones_like(grey), depth.log().view(3, 120, 160))
    assert_close(blank.center, boxes.center)


def test_a_ray_takes_the_colour_of_the_first_cell_within_the_bounds():
    wall = torch.cartesian_prod(torch.zeros(1), *[torch.linspace(-0.5, 0.5, 60)] * 2)
    points = torch.cat([wall + torch.tensor([x, 0, 0]) for x in (1.0, 2.0)])
    voxels = Voxels.of(points, torch.eye(3)[:2].repeat_interleave(len(wall), 0))
    rays = Rays(torch.zeros(2, 3), torch.tensor([[1.0, 0.01, 0.01], [1, 2, 0]]))
    whole, cut = voxels.render(rays), voxels.render(rays, torch.tensor([[1.5, -1, -1], [3, 1, 1]]))
    assert (whole.color.tolist(), whole.opacity.tolist()) == ([[1, 0, 0], [0, 0, 0]], [1, 0])
    assert (whole.depth[0], cut.depth[0]) == pytest.approx((1, 2), abs=0.04)
    assert cut.color[0].tolist() == [0, 1, 0]
