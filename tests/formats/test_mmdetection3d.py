import os
import pickle

import numpy as np
import pytest

from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.formats.pickles import read_pickle
from nerfdets_ns.messages import DataError
from tests.formats import writers as w
from tests.formats.laws import assert_is_the_room, only_room, says, splits_of

A, B = "scene0000_00", "scene0001_00"


@pytest.mark.parametrize("schema", ["list", "stock", "nerfdet"])
@pytest.mark.parametrize(("file", "protocol"), [("scannet_infos_val.pkl", 2), ("scannet_infos_val_new.pkl", 5)])
def test_every_schema_gives_the_same_room(tmp_path, schema, file, protocol):
    folder = w.write_posed(tmp_path, arrays=False)
    w.write_posed(tmp_path, B)
    w.write_infos(tmp_path, w.infos(schema), file, protocol)
    assert splits_of(tmp_path) == {A: "val", B: "test"}
    assert_is_the_room(only_room(folder))
    assert not only_room(folder).problems


@pytest.mark.parametrize("schema", ["list", "nerfdet"])
def test_infos_supply_the_cameras_where_only_images_were_copied(tmp_path, schema):
    for path in w.write_posed(tmp_path).glob("*.txt"):
        path.unlink()
    w.write_infos(tmp_path, w.infos(schema))
    assert_is_the_room(only_room(tmp_path))


def test_poses_beside_the_images_outrank_stale_infos(tmp_path):
    w.write_posed(tmp_path)
    w.write_infos(tmp_path, w.infos("list", poses=w.SCAN_POSES[::-1]))
    room = only_room(tmp_path)
    assert_is_the_room(room)
    assert says(room, "scannet_infos_val.pkl", "again")


def test_a_scene_without_objects_is_labelled_and_one_without_annotations_is_not(tmp_path):
    w.write_posed(tmp_path, arrays=False)
    (scene,) = w.infos("list")
    w.write_infos(tmp_path, [scene | {"annos": {"gt_num": 0, "axis_align_matrix": w.ALIGNMENT}}])
    assert len(only_room(tmp_path).stored_boxes) == 0
    del scene["annos"]
    w.write_infos(tmp_path, [scene])
    assert only_room(tmp_path).stored_boxes is None and says(open_scenes(tmp_path), "_aligned_bbox.npy")


def test_paths_in_the_infos_are_never_followed(tmp_path):
    w.write_posed(tmp_path / "root")
    w.write_posed(tmp_path / "outside", B)
    w.write_infos(tmp_path / "root", w.infos("list", f"../../outside/posed_images/{B}"))
    assert list(splits_of(tmp_path / "root")) == [A]


@pytest.mark.parametrize("module", [b"numpy.core", b"numpy._core"])
def test_pickles_of_numpy_1_and_2_load(tmp_path, module):
    data = pickle.dumps([np.arange(3.0), np.float32(2), np.zeros((0, 6)), {1}], 2)
    data = data.replace(b"numpy._core", b"numpy.core").replace(b"numpy.core", module)
    array, scalar, empty, members = read_pickle(w.put(tmp_path / "infos.pkl", data))
    assert (array.tolist(), scalar, empty.shape, members) == ([0, 1, 2], 2, (0, 6), {1})


def test_loading_runs_no_code_from_the_data(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    w.write_posed(tmp_path)
    np.save(tmp_path / f"scannet_instance_data/{A}_aligned_bbox.npy", np.array([MakesFolder()]))
    with pytest.raises(DataError, match="aligned_bbox"):
        only_room(tmp_path)
    w.write_infos(tmp_path, [MakesFolder()])
    with pytest.raises(DataError, match=r"scannet_infos_val.*mkdir"):
        open_scenes(tmp_path)
    assert not (tmp_path / "ran").exists()
