"""Crop arguments, against Nerfstudio's own parser and box."""

import itertools

import numpy as np
import pytest
import torch
import yaml
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from nerfstudio.data.dataparsers.scannet_dataparser import ScanNetDataParserConfig as StockScanNetConfig
from nerfstudio.data.scene_box import OrientedBox
from scipy.spatial.transform import Rotation

from nerfdets_ns.dataparsers.rooms import RoomsDataParserConfig
from nerfdets_ns.formats.crops import crop_arguments
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.formats.runs import RunFrame, read_run_frame
from nerfdets_ns.messages import DataError
from tests.formats import writers as w

PLACE = {"center": [0.5, 3.0, 0.5], "size": [2.0, 1.0, 0.5]}
TILT = Rotation.from_euler("zyx", [40, -70, 15], degrees=True)
BOXES = [
    (PLACE | {"yaw": 0.4}, Rotation.from_euler("z", 0.4)),
    (PLACE | {"rotation": np.roll(TILT.as_quat(), 1).tolist()}, TILT),
]
APPLIED = {"applied_transform": w.rigid([-90, 0, 20], [1, 2, 3])[:3].tolist()}
IDENTITY = {"transform": np.eye(4)[:3].tolist(), "scale": 1}


def save_run(parser, folder):
    """Writes what `ns-train` does. Gives the world of the run from that of the data, as the first cameras show it."""
    outputs = parser.setup().get_dataparser_outputs("train")
    outputs.save_dataparser_transform(folder / "dataparser_transforms.json")
    w.put(folder / "config.yml", yaml.dump({"dataparser": parser}))
    first, second = outputs.cameras.camera_to_worlds[:2].double().numpy()
    scale = np.linalg.norm(second[:, 3] - first[:, 3]) / np.linalg.norm(w.POSES[1, :3, 3] - w.POSES[0, :3, 3])
    return (first * [scale, -scale, -scale, 1]) @ np.linalg.inv(w.POSES[0])


def assert_cuts_out(record, rotation, frame, run_from_data):
    words = crop_arguments(record, frame).split()
    assert words[::4] == ["--obb-center", "--obb-rotation", "--obb-scale"]
    box = OrientedBox.from_params(*(tuple(map(float, words[start : start + 3])) for start in (1, 5, 9)))
    local = np.array(list(itertools.product([-0.505, -0.495, 0.495, 0.505], repeat=3)))
    points = (rotation.apply(local * record["size"]) + record["center"]) @ run_from_data[:3, :3].T
    inside = box.within(torch.tensor(points + run_from_data[:3, 3]).float())
    assert inside.tolist() == (np.abs(local) < 0.5).all(axis=1).tolist()


@pytest.mark.parametrize("write", [w.write_raw, w.write_video, w.write_transforms])
def test_a_run_on_our_dataparser_is_cut_at_the_box(tmp_path, write):
    write(tmp_path / "data", "a")
    write(tmp_path / "data", "b")
    for path in tmp_path.rglob("transforms.json"):
        (path.parent / "colmap/sparse/0").mkdir(parents=True)  # It would matter to Nerfstudio's parser.
    run_from_data = save_run(RoomsDataParserConfig(data=tmp_path / "data", scene="b"), tmp_path / "run")
    for name in (".", "config.yml", "dataparser_transforms.json"):
        frame = read_run_frame(tmp_path / "run" / name, open_scenes(tmp_path / "data").entries)
        assert frame.scene == "b"
        assert_cuts_out(*BOXES[0], frame, run_from_data)


@pytest.mark.parametrize("keys", [{}, APPLIED, APPLIED | {"applied_scale": 3.0}, None], ids=str)
def test_a_run_on_nerfstudios_parser_is_cut_at_the_box(tmp_path, keys):
    folder = w.write_transforms(tmp_path)
    entries = open_scenes(folder).entries
    if keys is None:
        (folder / "colmap/sparse/0").mkdir(parents=True)
    w.edit_json(folder / "transforms.json", lambda content: content.update(keys or {}))
    run_from_data = save_run(NerfstudioDataParserConfig(data=folder, eval_mode="all"), tmp_path / "run")
    for record, rotation in BOXES:
        assert_cuts_out(record, rotation, read_run_frame(tmp_path / "run", entries), run_from_data)


@pytest.mark.filterwarnings("error::UserWarning:nerfdets_ns")
def test_a_box_that_lies_on_its_side_is_cut_out():
    run_from_data = w.rigid([0, 90, 0], [0, 0, 0.5 - 1e-5])
    frame = RunFrame("room", run_from_data)
    assert_cuts_out(PLACE, Rotation.identity(), frame, run_from_data)
    assert " -0.000010 " in crop_arguments(PLACE, frame)


@pytest.mark.parametrize(
    ("saved", "scenes", "message"),
    [
        (None, 1, "no such file.*nerfacto"),
        ({"scale": 1}, 1, "transform"),
        (IDENTITY | {"scale": 0}, 1, "above 0"),
        (IDENTITY | {"transform": [[1, 0, 0, 0]]}, 1, "3 x 4"),
        (IDENTITY | {"scene": "hall"}, 1, "of hall, not of 0"),
        (IDENTITY, 2, "which of the 2 scenes"),
    ],
)
def test_a_run_that_cannot_be_placed_is_refused(tmp_path, saved, scenes, message):
    for scene in range(scenes):
        w.write_transforms(tmp_path / "data", str(scene))
    if saved:
        w.put(tmp_path / "dataparser_transforms.json", saved)
    with pytest.raises(DataError, match=rf"dataparser_transforms\.json.*{message}"):
        read_run_frame(tmp_path, open_scenes(tmp_path / "data").entries)


@pytest.mark.parametrize("write", [w.write_export, w.write_transforms])
def test_without_a_scene_only_known_dataparsers_are_trusted(tmp_path, write):
    entries = open_scenes(write(tmp_path / "data")).entries
    w.put(tmp_path / "dataparser_transforms.json", IDENTITY)
    w.put(tmp_path / "config.yml", yaml.dump({"dataparser": RoomsDataParserConfig()}))
    assert read_run_frame(tmp_path, entries).run_from_data.tolist() == np.eye(4).tolist()
    w.put(tmp_path / "config.yml", yaml.dump({"dataparser": StockScanNetConfig()}))
    with pytest.raises(DataError, match="scannetv2-data"):
        read_run_frame(tmp_path, entries)
