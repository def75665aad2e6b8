import json

import pytest
from numpy.testing import assert_allclose

from nerfdets_ns.jobs.check import check
from tests.formats import spheres
from tests.formats import writers as w
from tests.formats.laws import HALF_PIXEL


@pytest.mark.parametrize(
    ("write", "shift"), [(w.write_raw, 0), (w.write_posed, 0), (w.write_video, 0), (w.write_transforms, HALF_PIXEL)]
)
def test_the_report_gives_the_files_own_numbers(tmp_path, capsys, write, shift):
    (scene,) = json.loads(json.dumps(check(write(tmp_path))))["scenes"]
    assert (scene["frames"], scene["image_size"], scene["problems"]) == (w.FRAMES, [w.WIDTH, w.HEIGHT], [])
    assert_allclose(scene["intrinsics"], w.INTRINSICS + shift)
    assert_allclose(scene["world_from_camera"], w.POSES, atol=1e-5)
    assert_allclose([box["center"] for box in scene["boxes"]], w.CENTERS, atol=1e-5)
    assert not capsys.readouterr().out


def test_a_sideways_video_is_reported_as_it_is_stored(tmp_path):
    (scene,) = check(w.write_video(tmp_path, turns=1))["scenes"]
    assert (scene["image_size"], scene["quarter_turns"], scene["problems"]) == ([w.HEIGHT, w.WIDTH], 1, [])


def test_a_broken_scene_is_listed_and_spoils_no_other(tmp_path):
    w.put(w.write_raw(tmp_path, "a") / "a.sens", "<html>Forbidden</html>")
    w.write_raw(tmp_path, "b")
    w.write_split_lists(tmp_path, train=["a", "c"], val=["b"])
    report = check(tmp_path)
    broken, whole = report["scenes"]
    assert (broken["frames"], whole["frames"], broken.keys()) == (0, w.FRAMES, whole.keys())
    assert "a.sens" in broken["problems"][0] and "missing" in report["problems"][0]
    assert check(tmp_path, split="val")["scenes"] == [whole]


def test_boxes_that_no_camera_sees_are_flagged(tmp_path):
    path = w.write_transforms(tmp_path) / "boxes.json"
    w.edit_json(path, lambda content: content["boxes"][1].update(center=[0, -5, 0]))
    assert check(tmp_path)["scenes"][0]["problems"] == ["No camera sees 1 of the 2 boxes: chair."]


@pytest.mark.parametrize(("image", "message"), [(w.color(0, (8, 6)), "8 x 6"), (b"", "damaged")])
def test_a_frame_that_does_not_fit_its_camera_is_flagged(tmp_path, image, message):
    w.put(w.write_export(tmp_path) / "color/11.jpg", image)
    (problem,) = check(tmp_path)["scenes"][0]["problems"]
    assert message in problem


def test_objects_are_reported_with_the_keys_of_rooms(tmp_path):
    spheres.write_100(tmp_path / "objects/ball_001")
    w.put(spheres.write_100(tmp_path / "objects/ball_002") / "render/transforms.json", "{")
    whole, broken = json.loads(json.dumps(check(tmp_path / "objects", out=tmp_path / "out")))["scenes"]
    assert whole.keys() == broken.keys() > check(w.write_transforms(tmp_path))["scenes"][0].keys()
    assert (whole["frames"], whole["category"], whole["surface"], whole["problems"]) == (2, "ball", "depth", [])
    assert_allclose(whole["world_from_camera"][1], spheres.pose(1) * [1, -1, -1, 1])
    assert broken["frames"] == 0 and len(list(tmp_path.glob("out/ball_001/*/*.jpg"))) == 2


def test_an_objects_damaged_frame_and_backward_camera_are_flagged(tmp_path):
    render = spheres.write_100(tmp_path / "ball_001") / "render"
    w.put(render / "images/r_1.png", b"")
    backward = (spheres.pose(0) * [1, -1, -1, 1]).tolist()
    w.edit_json(render / "transforms.json", lambda file: file["frames"][0].update(transform_matrix=backward))
    damaged, unseen = check(tmp_path)["scenes"][0]["problems"]
    assert "r_1.png" in damaged and "r_0" in unseen
