import shutil

import numpy as np
import pytest

from nerfdets_ns.formats.images import read_rgba, write_image
from nerfdets_ns.formats.meshes import NO_FACES, Mesh, write_mesh, write_points
from nerfdets_ns.formats.reconstructions import write_view_names
from nerfdets_ns.jobs.score import score
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.surfaces import WORST_CHAMFER
from tests.formats import spheres as s


@pytest.fixture
def scored(tmp_path):
    """Data with one object, and that object's perfect new views."""
    data, result = s.write_100(tmp_path / "data/ball_001", range(3)), tmp_path / "out/ball_001"
    shutil.copytree(data / "render/images", result / "images")
    write_view_names(result, ["r_0"], ["r_1", "r_2"])
    return data, result


def test_psnr_is_of_whole_images_averaged_over_the_targets(scored):
    data, result = scored
    for name in ("r_0", "r_1"):
        write_image(result / f"images/{name}.png", np.zeros((s.HEIGHT, s.WIDTH, 3), np.uint8))
    write_view_names(result, ["r_0"], ["r_0", "r_1", "r_2"])
    black = -10 * np.log10((s.depth(1) > 0).mean() * np.mean((np.array(s.RGB) / 255) ** 2))
    scores = score(data, result.parent)
    assert scores["psnr"] == scores["psnr_1view"] == pytest.approx((black + 100) / 2) and 0.5 < scores["ssim"] < 1


def test_a_prediction_of_another_size_is_compared_at_the_smaller(scored):
    data, result = scored
    large, small = (read_rgba(result / f"images/r_{index}.png") for index in (1, 2))
    write_image(result / "images/r_1.png", large.repeat(2, 0).repeat(2, 1))
    shrunk = (small[..., :3] * (small[..., 3:] / 255)).reshape(12, 2, 16, 2, 3).mean((1, 3))
    write_image(result / "images/r_2.png", shrunk.astype(np.uint8))
    assert score(data, result.parent)["psnr"] == pytest.approx(100)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda _: None,
        lambda path: path.write_text("ply"),
        lambda path: write_mesh(path, Mesh(np.zeros((0, 3)), NO_FACES)),
    ],
    ids=["missing", "damaged", "empty"],
)
def test_a_useless_mesh_gets_the_worst_score_and_a_warning(scored, caplog, spoil):
    data, result = scored
    spoil(result / "mesh.ply")
    assert WORST_CHAMFER.items() <= score(data, result.parent).items() and "worst" in caplog.text


def test_chamfer_is_in_the_unit_cubes_units(tmp_path):
    data, result = s.write_24(tmp_path / "data/ball_001"), tmp_path / "out/ball_001"
    write_points(tmp_path / "gt_pcds/ball_001/pcd.ply", np.zeros((1, 3)))
    write_points(result / "mesh.ply", np.array([[0, 0, 0.02]]))
    write_view_names(result, ["000", "001"], [])
    assert score(data, result.parent)["chamfer_2view"] == pytest.approx(0.02 * 0.99 / 0.4)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "no folder.*ball_001"),
        (lambda result: (result / "images/r_2.png").unlink(), "no image.*r_2"),
        (lambda result: (result / "views.json").unlink(), "views.json"),
        (lambda result: write_view_names(result, [], ["../r_1"]), "no frame named"),
        (lambda result: write_image(result / "images/r_1.png", np.zeros((9, 30, 3), np.uint8)), "proportions"),
    ],
)
def test_an_incomplete_result_is_an_error(scored, spoil, message):
    data, result = scored
    spoil(result)
    with pytest.raises(DataError, match=message):
        score(data, result.parent)


def test_an_unpacked_submission_is_scored_against_the_challenges_truth(tmp_path):
    root, result = s.write_challenge(tmp_path / "challenge"), tmp_path / "zip/output/obj_000"
    shutil.copytree(root / "test/obj_000/render/images", result / "images")
    for path in (root / "gt_pcds/obj_000/pcd.ply", result / "pcd.ply"):
        write_points(path, np.eye(3))
    scores = score(root, tmp_path / "zip")
    assert [scores[f"{name}_2view"] for name in ("psnr", "ssim", "chamfer")] == pytest.approx([100, 1, 0])
    assert score(root / "test", result.parent).items() < scores.items()
    shutil.rmtree(root / "test")
    with pytest.raises(DataError, match="no true images"):
        score(root, result.parent)


def test_the_worst_render_is_drawn_beside_its_photo(scored, tmp_path):
    data, result = scored
    write_image(result / "images/r_2.png", np.full((s.HEIGHT, s.WIDTH, 3), (255, 0, 255), np.uint8))
    score(data, result.parent, out=tmp_path / "pictures")
    picture = read_rgba(tmp_path / "pictures/worst.png")[..., :3]
    assert min((picture == color).all(-1).mean() for color in ((255, 0, 255), s.RGB)) > 0.005
