import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.messages import DataError
from tests.formats.laws import assert_is_the_room, only_room
from tests.formats.writers import (
    HEIGHT,
    WIDTH,
    encoded,
    put,
    write_export,
    write_posed,
    write_raw,
    write_transforms,
    write_video,
)

LAYOUTS = {
    write_raw: "scannetv2",
    write_export: "scannetv2",
    write_posed: "scannetv2",
    write_video: "arkitscenes",
    write_transforms: "captures",
}
every_layout = pytest.mark.parametrize("write", LAYOUTS)


@every_layout
def test_the_room_is_the_same_from_its_own_folder_up_to_the_root(tmp_path, write):
    folder = write(tmp_path / "root")
    for path in (folder, *(parent for parent in folder.parents if tmp_path in parent.parents)):
        assert open_scenes(path).layout == LAYOUTS[write]
        room = only_room(path)
        assert_is_the_room(room)
        assert (room.id, room.problems) == (folder.name, ())


@every_layout
def test_entries_and_rooms_survive_pickling_and_a_change_of_directory(tmp_path, monkeypatch, write):
    monkeypatch.chdir(write(tmp_path))
    (entry,) = open_scenes(Path()).entries
    monkeypatch.chdir(tmp_path.parent)
    assert len(pickle.dumps(entry)) < 4096
    assert all(source.exists() for source in entry.sources)
    assert_is_the_room(pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(entry)).open())))


@every_layout
def test_the_litter_of_macos_changes_nothing(tmp_path, write):
    write(tmp_path)
    for path in list(tmp_path.rglob("*")):
        put(path.with_name(f"._{path.name}"), b"\0\5\26\7")
        put(path.with_name(".DS_Store"), b"\0")
    assert_is_the_room(only_room(tmp_path))


@every_layout
def test_text_saved_on_windows_reads_the_same(tmp_path, write):
    write(tmp_path)
    for path in tmp_path.rglob("*"):
        if path.suffix in (".txt", ".json", ".tsv", ".traj", ".pincam"):
            put(path, "\ufeff" + path.read_text().replace("\n", "\r\n") + "\r\n\r\n")
    room = only_room(tmp_path)
    assert_is_the_room(room)
    assert not room.problems


@every_layout
def test_a_path_may_have_spaces_and_accents(tmp_path, write):
    assert_is_the_room(only_room(write(tmp_path / "Mes données [été]")))


@pytest.mark.parametrize("write", [write_export, write_posed, write_video, write_transforms])
@pytest.mark.parametrize("kind", ["grey", "16-bit grey", "16-bit", "exif"])
def test_any_kind_of_photo_is_read_as_it_is_stored(tmp_path, write, kind):
    old = only_room(write(tmp_path)).frames.color_paths[0]
    old.unlink()
    grey, new = np.full((HEIGHT, WIDTH), 100, np.uint8), old.with_suffix(old.suffix.upper())
    grey[:, :8] = 200
    if kind == "exif":
        exif = Image.Exif()
        exif[0x0112] = 6
        Image.fromarray(grey).save(new, "JPEG", exif=exif)
    else:
        deep = grey.astype(np.uint16) * 257
        put(new, encoded({"grey": grey, "16-bit grey": deep, "16-bit": np.dstack([deep] * 3)}[kind], ".png"))
    room = only_room(tmp_path)
    assert not room.problems and room.frames.color(0).tolist() == np.dstack([grey] * 3).tolist()


@every_layout
def test_listing_scenes_does_not_read_them(tmp_path, write):
    for path in write(tmp_path).rglob("*"):
        if path.is_file():
            put(path, b"\xff")
    (entry,) = open_scenes(tmp_path).entries
    with pytest.raises(DataError):
        entry.open()


@every_layout
def test_a_named_layout_is_the_only_one_read(tmp_path, write):
    write(tmp_path)
    assert open_scenes(tmp_path, LAYOUTS[write]).entries
    for other in set(LAYOUTS.values()) - {LAYOUTS[write]}:
        with pytest.raises(DataError, match="no scene was found"):
            open_scenes(tmp_path, other)


def test_labels_are_found_beside_a_link_and_beside_its_target(tmp_path):
    write_raw(tmp_path / "disk")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/scans").symlink_to(tmp_path / "disk/scans")
    assert_is_the_room(only_room(tmp_path / "project"))
    shutil.move(tmp_path / "disk/scannetv2-labels.combined.tsv", tmp_path / "project")
    assert_is_the_room(only_room(tmp_path / "project/scans"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "no such folder"), ("photo.jpg", "is a file"), (".", "ScanNet.*ARKit.*transforms"), ("x" * 999, "x")],
    ids=["absent", "file", "unknown", "overlong"],
)
def test_a_path_without_scenes_says_what_was_expected(tmp_path, name, message):
    put(tmp_path / "photo.jpg", b"")
    with pytest.raises(DataError, match=message):
        open_scenes(tmp_path / name)


def test_the_readers_import_without_their_optional_libraries():
    blocked = ["msgspec", "trimesh", "embreex", "viser", "tyro", "nerfstudio"]
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked})); import nerfdets_ns.jobs.check"
    subprocess.run([sys.executable, "-c", code], check=True)
