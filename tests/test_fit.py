import copy
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from nerfdets_ns.detection.config import NERFDET, NERFDETS, NERFDETS_FAST
from nerfdets_ns.fit import Fitter, Recipe
from nerfdets_ns.ops.muon import orthogonalized
from tests.samples import small_detector, small_example, small_fast_detector, with_features


@pytest.mark.parametrize(("method", "epochs", "drops"), [(NERFDETS, 18, (12, 16)), (NERFDET, 12, (8, 11))])
def test_the_schedule_is_the_papers(method, epochs, drops):
    per_epoch, steps = 1200 * 6 // 4, method.sampling.steps(1200)
    assert steps == epochs * per_epoch
    rates = [method.recipe.rate(drop * per_epoch + offset, steps) for drop in drops for offset in (-1, 0)]
    assert rates == pytest.approx([2e-4, 2e-5, 2e-5, 2e-6])


def test_the_backbone_and_the_offsets_learn_at_their_own_rates():
    detector = small_detector()
    before = copy.deepcopy(detector.state_dict())
    Fitter(detector, Recipe(weight_decay=0, offset_rate_factor=0.5), 10).step(0, [small_example()])
    moved = {name: (value - before[name]).abs().max().item() for name, value in detector.state_dict().items()}
    assert moved["fpn.output.weight"] == pytest.approx(2e-4, rel=0.01)
    assert moved["backbone.layer2.0.downsample.0.weight"] == pytest.approx(2e-5, rel=0.01)
    assert moved["stages.0.offsets.conv.weight"] == pytest.approx(1e-4, rel=0.01)
    assert moved["backbone.layer1.0.conv1.weight"] == moved["backbone.bn1.running_mean"] == 0


def test_moments_resume_by_name_when_other_weights_are_frozen():
    first, second = (Fitter(small_detector(frozen_stages=stages), Recipe(), 10) for stages in (1, 0))
    first.step(0, [small_example()])
    second.resume(first.moments())
    second.step(1, [small_example()])
    steps = {name: moments["step"] for name, moments in second.moments().items()}
    assert (steps["backbone.layer1.0.conv1.weight"], steps["backbone.layer2.0.conv1.weight"]) == (1, 2)


def test_a_batch_averages_its_rooms():
    example = small_example()
    once, twice = (Fitter(small_detector(), Recipe(), 10) for _ in range(2))
    assert once.step(0, [example]) == pytest.approx(twice.step(0, [example, example]))
    assert_close(once.optimizer.state_dict()["state"], twice.optimizer.state_dict()["state"])


def test_a_loss_that_is_not_finite_changes_nothing():
    detector, example = small_detector(), small_example()
    before = copy.deepcopy(detector.state_dict())
    poisoned = replace(example, targets=replace(example.targets, color=example.targets.color * torch.nan))
    Fitter(detector, Recipe(), 10).step(0, [poisoned])
    assert_close(detector.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8), (16, 16, 1)])
def test_muon_keeps_singular_vectors_and_evens_out_singular_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape).flatten(1), full_matrices=False)
    values = torch.logspace(0, -1.5, len(right))
    evened = left.T @ orthogonalized([left * values @ right])[0] @ right.T
    assert_close(evened, evened.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < evened.diag().min() <= evened.diag().max() < 1.25


def test_rooms_side_by_side_and_a_resumed_muon_give_the_same_weights():
    batch = [with_features(small_example(seed=seed)) for seed in (0, 1)]
    plain = Fitter(small_fast_detector(), replace(NERFDETS_FAST.recipe, side_by_side=False), 10)
    first, resumed = (Fitter(small_fast_detector(), NERFDETS_FAST.recipe, 10) for _ in range(2))
    threads = torch.get_num_threads()
    for fitter in (plain, first):
        fitter.step(0, batch)
    assert torch.get_num_threads() == threads
    assert_close(first.moments()["depth.adapter.weight"], plain.moments()["depth.adapter.weight"])
    resumed.network.load_state_dict(first.network.state_dict())
    resumed.resume(copy.deepcopy(first.moments()))
    for fitter in (first, resumed):
        fitter.step(1, batch)
    assert_close(resumed.network.state_dict(), first.network.state_dict(), atol=0, rtol=0)
