import pytest
import torch
from torch.testing import assert_close

from nerfdets_ns.detection.workings import workings_of
from nerfdets_ns.ops.lift import Weighted, lift, view_weights
from nerfdets_ns.ops.lookup import FeatureMaps
from nerfdets_ns.scene import Workings
from tests.samples import BOXES, random_views, ring_of_cameras, small_detector


def test_view_weights_are_those_that_lifting_uses():
    """Each view's first channels name the view, and one head passes them on."""
    torch.manual_seed(0)
    cameras, points = ring_of_cameras(5), 3 * torch.rand(200, 3) - 1.5
    maps = FeatureMaps(torch.cat([torch.eye(5)[:, None, None].expand(5, 32, 48, 5), torch.randn(5, 32, 48, 1)], -1))
    from_code = torch.cat([torch.zeros(5, 4), torch.randn(1, 4)])
    weighted = Weighted(1, torch.randn(4), torch.randn(4), from_code, torch.zeros(6), torch.eye(6))
    for pooling in (weighted, "mean"):
        expected = lift(points, cameras, [maps], pooling).features[:, :5].T
        assert_close(view_weights(points, cameras, maps, pooling), expected, atol=1e-4, rtol=0)


def test_workings_show_each_stages_offsets():
    detector = small_detector().eval()
    detector.stages[0].offsets.conv.bias.data[2] = 20
    grid, second, third = workings_of(detector, random_views()).sampled_at
    assert_close(second - grid, (2 * detector.grid.cell * torch.tensor([0, 0, 1])).expand_as(grid))
    assert_close(third, grid)


@pytest.mark.parametrize("fusion", ["weighted", "mean", "released"])
def test_the_views_share_a_box_between_them(fusion):
    detector = small_detector(fusion=fusion, offset_stages=0).eval()
    assert workings_of(detector, random_views()).reliance(BOXES[:1]).sum() == pytest.approx(1)


def test_only_opaque_points_within_a_box_count_for_it():
    points = BOXES.center[:1] + torch.tensor([[0.0, 0, 0], [0, 0, 0.3], [0, 0, 0.6]])
    workings = Workings(random_views(3), points[None], torch.tensor([[0.9, 0.3, 1.0]]), torch.eye(3))
    assert workings.reliance(BOXES[:1]).tolist() == pytest.approx([0.75, 0.25, 0])
