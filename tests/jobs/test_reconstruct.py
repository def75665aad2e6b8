import json
import shutil
import zipfile

import cv2
import pytest
from PIL import Image

import nerfdets_ns
from nerfdets_ns.detection.storage import save_detector
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.formats.meshes import read_mesh
from nerfdets_ns.jobs.common import choose_scenes
from nerfdets_ns.messages import DataError
from nerfdets_ns.sparse.storage import load_network
from tests.samples import small_detector, small_network

REPEATABLE = {"turntable_frames": 0, "refine_splats": False}


def results(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_it_writes_views_depth_a_turntable_and_meshes_that_score(objects, weights, tmp_path):
    written = nerfdets_ns.reconstruct(objects, tmp_path, weights, views=2, turntable_frames=2)
    folder = next(iter(written.values()))
    names = json.loads((folder / "views.json").read_text())
    assert len(written) == 4 and (len(names["inputs"]), len(names["targets"])) == (2, 3)
    assert {path.stem for path in (folder / "images").iterdir()} == set(names["targets"])
    assert cv2.imread(str(next((folder / "images").iterdir()))).shape == (40, 40, 3)
    assert len(list((folder / "depths").iterdir())) == 3 and Image.open(folder / "turntable.gif").n_frames == 2
    ply, glb = read_mesh(folder / "mesh.ply"), read_mesh(folder / "mesh.glb")
    assert ply.vertices == pytest.approx(glb.vertices, abs=1e-5) and ply.colors is not None
    assert 0 < nerfdets_ns.score(objects, tmp_path)["chamfer_2view"] < 0.1


def test_fine_tuning_starts_afresh_and_never_sees_the_targets(objects, weights, tmp_path):
    data, options = shutil.copytree(objects, tmp_path / "data"), {**REPEATABLE, "fine_tune": 2}
    last, together = list(nerfdets_ns.reconstruct(data, tmp_path / "together", weights, **options).items())[-1]
    (source,) = data.glob(f"*/{last}")
    for name in json.loads((together / "views.json").read_text())["targets"]:
        (source / f"render/images/{name}.png").write_bytes(b"")
        (source / f"render/depths/{name}_depth.exr").write_bytes(b"")
    alone = nerfdets_ns.reconstruct(source, tmp_path / "alone", weights, **options)[last]
    untuned = nerfdets_ns.reconstruct(source, tmp_path / "untuned", weights, **REPEATABLE)[last]
    assert results(alone) == results(together) != results(untuned)


def test_the_challenge_gets_a_submission_that_needs_no_truth(test_data, weights, tmp_path):
    challenge, options = test_data / "omniobject3d-sample/challenge", {**REPEATABLE, "fine_tune": 1}
    public = shutil.copytree(challenge / "train/obj_001", tmp_path / "public/train/obj_001")
    nerfdets_ns.reconstruct(challenge, tmp_path / "all", weights, **options)
    with_truth = results(tmp_path / "all/obj_001")
    nerfdets_ns.reconstruct(public, tmp_path / "all", weights, **options)  # Doing one again keeps the other.
    assert results(tmp_path / "all/obj_001") == with_truth
    with zipfile.ZipFile(tmp_path / "all/submission.zip") as archive:
        assert len(archive.namelist()) == 22 and "output/obj_000/pcd.ply" in archive.namelist()
        archive.extractall(tmp_path / "unpacked")
    scores = nerfdets_ns.score(challenge, tmp_path / "all")
    assert nerfdets_ns.score(challenge, tmp_path / "unpacked") == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize("split", [None, "all", "val"])
def test_a_small_downloads_split_is_mentioned_only_if_it_is_used(objects, caplog, split):
    choose_scenes(open_objects(objects), split)
    assert ("a tenth" in caplog.text) == (split == "val")


def test_it_writes_nothing_into_an_objects_data(objects, weights):
    with pytest.raises(DataError, match="own data"):
        nerfdets_ns.reconstruct(objects, next(objects.iterdir()), weights)


def test_weights_for_the_other_task_are_named(objects, rooms, weights, tmp_path):
    save_detector(small_detector(), tmp_path / "detector.safetensors")
    with pytest.raises(DataError, match="holds weights for detection"):
        nerfdets_ns.reconstruct(objects, tmp_path, tmp_path / "detector.safetensors")
    with pytest.raises(DataError, match="holds weights for sparse view"):
        nerfdets_ns.detect(rooms, tmp_path, weights)


def test_export_keeps_the_network(weights, tmp_path):
    assert load_network(nerfdets_ns.export(weights, tmp_path / "copy.safetensors")).config == small_network().config
