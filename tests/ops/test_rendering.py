import torch
from torch.testing import assert_close

from nerfdets_ns.geometry.cameras import Rays
from nerfdets_ns.ops.rendering import compositing_weights, depths_within, sample_depths

RAYS = Rays(torch.tensor([[-2.0, 0, 0], [-2, 5, 0]]), torch.tensor([[2.0, 0, 0], [1, 0, 0]]))


def test_jittered_depths_stay_in_order_and_in_range_and_follow_the_seed():
    depths = sample_depths(RAYS, 0.2, 8.0, 64, seed=1)
    assert (depths.diff() > 0).all() and depths.min() >= 0.2 and depths.max() <= 8
    assert torch.equal(depths, sample_depths(RAYS, 0.2, 8.0, 64, seed=1))
    assert not torch.equal(depths, sample_depths(RAYS, 0.2, 8.0, 64, seed=2))


def test_nothing_shows_behind_an_opaque_sample():
    assert_close(compositing_weights(torch.tensor([[0.25, 1, 0.5]])), torch.tensor([[0.25, 0.75, 0]]))


def test_a_ray_enters_and_leaves_a_block_or_misses_it():
    enter, leave = depths_within(RAYS, torch.tensor([[-1.0] * 3, [1.0] * 3]))
    assert (enter[0], leave[0]) == (0.5, 1.5)
    assert leave[1] < enter[1]
