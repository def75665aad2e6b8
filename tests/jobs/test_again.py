"""Jobs that are run again, or by several processes."""

import json
import os
import shutil

import pytest

import nerfdets_ns
from nerfdets_ns.detection.storage import save_detector
from nerfdets_ns.formats.fingerprints import fingerprint
from nerfdets_ns.sparse.storage import save_network
from tests.samples import small_detector, small_network


@pytest.fixture(params=["detect", "reconstruct"])
def job(request, rooms, objects, tmp_path):
    """Runs on three scenes or on four, and returns those that it wrote."""
    data, out, weights = tmp_path / "data", tmp_path / "out", tmp_path / "weights.safetensors"
    if request.param == "detect":
        for room in sorted(rooms.iterdir())[:3]:
            shutil.copytree(room, data / room.name)
        save_detector(small_detector(), weights)
    else:
        shutil.copytree(objects, data)
        save_network(small_network(), weights)

    def run(**options):
        before = {path: path.stat().st_mtime_ns for path in out.glob("*/.done.json")}
        options |= {} if request.param == "detect" else {"turntable_frames": 0, "mesh_resolution": 8}
        getattr(nerfdets_ns, request.param)(data, out, weights, split="all", **options)
        return sorted(
            path.parent.name for path in out.glob("*/.done.json") if before.get(path) != path.stat().st_mtime_ns
        )

    return run


def test_processes_share_the_scenes_and_only_what_changed_is_done_again(job, tmp_path, monkeypatch):
    shares = []
    for rank in "01":
        with monkeypatch.context() as patch:
            patch.setattr("os.environ", os.environ | {"RANK": rank, "LOCAL_RANK": "0", "WORLD_SIZE": "2"})
            shares.append(job())
    first, second, *others = scenes = sorted(shares[0] + shares[1])
    assert all(shares) and len(set(scenes)) == len(scenes) and job() == []

    next((tmp_path / "out" / first).glob("*.glb")).unlink()
    next((tmp_path / "data").glob(f"**/{second}/**/transforms.json")).touch()
    assert job() == [first, second]
    (tmp_path / "weights.safetensors").touch()
    assert job() == job(precision="float32") == [first, second, *others]


def test_a_fingerprint_follows_links_and_paths_out_of_the_folder(tmp_path):
    for name in ("capture", "linked", "outside"):
        (tmp_path / name).mkdir()
    (tmp_path / "capture/images").symlink_to(tmp_path / "linked")
    (tmp_path / "linked/loop").symlink_to(tmp_path / "capture")
    (tmp_path / "capture/transforms.json").write_text(json.dumps({"frames": [{"file_path": "../outside/a.png"}]}))
    found = [fingerprint([tmp_path / "capture"])]
    for name in ("linked/a.png", "outside/a.png", "outside/unnamed.png"):
        (tmp_path / name).write_text("pixels")
        found.append(fingerprint([tmp_path / "capture"]))
    assert len(set(found)) == 3 and found[2] == found[3]
