import json
import zipfile
from collections import Counter

import numpy as np
import pytest
import torch
import trimesh

import nerfdets_ns
from nerfdets_ns.formats.aliases import SHIPPED_CLASSES
from nerfdets_ns.geometry.boxes import turn
from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.furnished.homes import furnish
from nerfdets_ns.synthetic.furnished.library import Library, catalogue, open_library
from nerfdets_ns.synthetic.furnished.rooms import make_furnished_room
from nerfdets_ns.synthetic.furnished.stock import Stock

EMPTY = Library(None, {}, {})
SMALL = {"frames": 16, "width": 64, "height": 48}


def test_generators_alone_make_every_class_within_the_walls():
    counts = Counter()
    for seed in range(24):
        plan = furnish(Stock(np.random.default_rng(seed), EMPTY)).plan
        labelled = [piece for piece in plan.pieces if piece.label]
        counts.update(piece.label for piece in labelled)
        assert all(np.isfinite(piece.mesh.normals).all() for piece in plan.pieces)
        assert all((piece.center > -0.1).all() and (piece.center < plan.size + 0.1).all() for piece in labelled)
    assert set(counts) == set(SHIPPED_CLASSES)


@pytest.mark.parametrize("index", range(3))
def test_depth_meets_every_labelled_box_and_the_floor(index):
    room = make_furnished_room(EMPTY, 0, index, **SMALL)
    depth = torch.from_numpy(np.stack([room.frames.depth(frame) for frame in range(16)]))
    points, boxes = image_rays(room.cameras).at(depth.reshape(-1, 1)), room.boxes
    beyond = (turn(points - boxes.center, -boxes.yaw).abs() - boxes.size / 2).amax(-1)
    assert (beyond < 0.002).sum(0).min() > 10
    assert points[..., 2].min() == pytest.approx(0, abs=1e-3)
    assert 40 < room.frames.color(0).mean() < 220


def test_a_room_depends_on_its_seed_and_index_alone():
    first, again, other = (make_furnished_room(EMPTY, 3, index, **SMALL).frames for index in (1, 1, 2))
    first.color(0)
    assert np.array_equal(first.color(5), again.color(5))
    assert not np.array_equal(first.color(5), other.color(5))


def test_no_model_is_listed_twice():
    names = [name for section in catalogue().values() for side in section.values() for name in side.split()]
    assert len(names) == len(set(names)) > 400


def test_a_library_gives_each_side_its_own_models_at_their_size_and_facing_forwards(tmp_path):
    # A slab with a nose towards +z, in units of its own.
    parts = trimesh.creation.box([10, 10, 2]), trimesh.creation.box([1, 1, 8]).apply_translation([0, 0, 5])
    entries = {"train": "Blend Swap CC-0#oakChair", "val": "Blend Swap CC-0#chair", "neither": "Someone#else"}
    lines = [
        f"id#{n}={name}\r\nmodel#{n}=/a/a.obj\r\nwidth#{n}=50\r\ndepth#{n}=60\r\nheight#{n}=90\r\n"
        for n, name in enumerate(entries.values(), 1)
    ]
    with zipfile.ZipFile(tmp_path / "Some.SH3F", "w") as archive:
        archive.writestr("PluginFurnitureCatalog.properties", "".join(lines))
        archive.writestr("a/a.obj", trimesh.util.concatenate(parts).export(file_type="obj"))
    (train,), (val,) = (open_library(tmp_path, side).assets["chair"] for side in ("train", "val"))
    assert (train.name, val.name, len(open_library(tmp_path).assets["chair"])) == ("cc0#oakChair", "cc0#chair", 2)
    mesh = val.load()
    assert mesh.bounds.ravel() == pytest.approx([-0.25, -0.3, 0, 0.25, 0.3, 0.9], abs=1e-6)
    assert abs(mesh.positions[mesh.positions[..., 1] > 0.29][:, 0]).max() < 0.03
    stock = Stock(np.random.default_rng(0), open_library(tmp_path, "val"))
    assert all(len(stock.piece("chair", pytest.fail).mesh.positions) == 24 for _ in range(10))


def test_a_folder_of_meshes_adds_its_classes(tmp_path):
    for name in ("Piano", "couch"):
        (tmp_path / "assets" / name).mkdir(parents=True)
        trimesh.creation.box([1400, 1100, 600]).export(tmp_path / "assets" / name / "a.glb")
    assert set(open_library(tmp_path / "assets").assets) == {"piano", "sofa"}
    for _ in range(2):
        folders = nerfdets_ns.synth_rooms(tmp_path / "rooms", count=3, assets=tmp_path / "assets", **SMALL)
    boxes = [box for folder in folders for box in json.loads((folder / "boxes.json").read_text())["boxes"]]
    assert 0.85 < max(box["size"][0] for box in boxes if box["label"] == "piano") < 1.15


def test_bad_assets_are_named(tmp_path):
    with pytest.raises(DataError, match="found no furniture"):
        nerfdets_ns.synth_rooms(tmp_path / "rooms", assets=tmp_path / "absent")
    (tmp_path / "broken.sh3f").write_text("no archive")
    with pytest.raises(DataError, match=r"broken\.sh3f"):
        nerfdets_ns.synth_rooms(tmp_path / "rooms", assets=tmp_path)
    with pytest.raises(DataError, match="needs --assets"):
        nerfdets_ns.synth_rooms(tmp_path / "rooms", benchmark="val")
