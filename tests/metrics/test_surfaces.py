import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nerfdets_ns.metrics import surfaces
from nerfdets_ns.metrics.surfaces import WORST_CHAMFER, chamfer, pool_objects, surface_points, thin

TRIANGLE = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])


def test_chamfer_gives_the_challenge_kits_answer(test_data):
    known = np.load(test_data / "known-answers/chamfer.npz")
    scores = chamfer(known["predicted"], known["truth"])
    for name in ("chamfer", "chamfer_unclipped"):
        assert scores[name] == pytest.approx(known[name], abs=1e-6)
    assert scores["chamfer_dropped"] == pytest.approx((190 / 2500 + 650 / 3000) / 2)


def test_far_points_are_dropped_and_not_clamped():
    scores = chamfer(np.array([[0, 0, 0.02], [0, 0, 1]]), np.zeros((1, 3)))
    assert scores == pytest.approx({"chamfer": 0.02, "chamfer_unclipped": 0.265, "chamfer_dropped": 0.25})


@pytest.mark.parametrize("predicted", [TRIANGLE[:0], TRIANGLE + 1, TRIANGLE * np.nan])
def test_a_useless_prediction_gets_the_worst_score(predicted):
    assert chamfer(predicted, TRIANGLE) == WORST_CHAMFER


def test_thinning_in_batches_is_thinning_one_by_one():
    points = np.random.default_rng(1).random((4000, 3))
    kept = points[:0]
    for point in np.random.default_rng(0).permutation(points):
        if (np.linalg.norm(kept - point, axis=1) > 0.1).all():
            kept = np.vstack([kept, point])
    assert_array_equal(thin(points, 0.1), kept)


def test_a_triangle_gets_the_centres_of_its_grids_cells(monkeypatch):
    monkeypatch.setattr(surfaces, "thin", lambda points, _: points)
    points = surface_points(TRIANGLE * [1, 0.7, 1], np.array([[0, 1, 2], [0, 0, 1], [0, 1, 1]]), 0.3)
    assert_allclose(points[3:, :2], [[1 / 6, 0.175], [1 / 6, 0.525], [0.5, 0.175]])


def test_huge_triangles_give_a_bounded_number_of_points(monkeypatch):
    monkeypatch.setattr(surfaces, "MAX_CELLS", 10_000)
    assert 1000 < len(surface_points(1e9 * TRIANGLE, np.array([[0, 1, 2]] * 2))) < 10_000


def test_objects_count_equally_overall_and_by_number_of_inputs():
    pooled = pool_objects([(3, {"psnr": 30, "chamfer": 1}), (1, {"psnr": 10}), (None, {"psnr": 20})])
    assert pooled == {"psnr": 20, "chamfer": 1, "psnr_1view": 10, "psnr_3view": 30, "chamfer_3view": 1}
