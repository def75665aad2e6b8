import shutil
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

from nerfdets_ns.data.batches import RoomBatches
from nerfdets_ns.data.cache import FrameCache, require_free_space
from nerfdets_ns.data.frames import ImageSize, load_views, spread_evenly
from nerfdets_ns.data.workers import in_workers
from nerfdets_ns.dataset import Dataset, RoomEntry
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.geometry.boxes import turn
from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.groups import CLASSES
from nerfdets_ns.synthetic.rooms import make_room
from tests.formats import writers as w
from tests.samples import SAMPLING, random_views, ring_of_cameras, small_example

SIZE = ImageSize(48, 36)


@pytest.fixture
def entries(rooms, tmp_path):
    return open_scenes(shutil.copytree(rooms, tmp_path / "data")).entries


@pytest.fixture
def cache(tmp_path):
    return FrameCache(tmp_path / "cache", SIZE, 300, ".png")


def never():
    raise AssertionError("The room was read again.")


@pytest.mark.parametrize(
    ("stored", "fitted"), [((1296, 968), (320, 239)), ((192, 256), (240, 320)), ((50, 50), (240, 240))]
)
def test_frames_fit_the_size_whichever_way_they_lie(stored, fitted):
    cameras = ImageSize().fit(ring_of_cameras(1, *stored))
    assert (cameras.width, cameras.height) == fitted


@pytest.mark.parametrize("layout", ["sens", "export", "capture"])
def test_a_frame_that_is_decoded_at_half_size_gives_the_same_small_image(layout, tmp_path, monkeypatch):
    ramps = np.dstack([*np.mgrid[: w.HEIGHT, : w.WIDTH] * 4, np.full((w.HEIGHT, w.WIDTH), 200)]).astype(np.uint8)
    monkeypatch.setattr(w, "color", lambda *_: ramps)
    write = {"sens": w.write_raw, "export": w.write_export, "capture": w.write_transforms}[layout]
    room = open_scenes(write(tmp_path)).entries[0].open()
    assert room.frames.halved(0).shape == (w.HEIGHT // 2, w.WIDTH // 2, 3)
    small = load_views(room, [0], ImageSize(8, 6)).images[0].permute(1, 2, 0).numpy()
    assert_allclose(small, room.frames.color(0).reshape(6, 4, 8, 4, 3).mean((1, 3)), atol=3)


def test_a_frame_of_twice_the_size_does_not_pass_for_one_of_the_right_size(tmp_path):
    folder = w.write_export(tmp_path)
    w.put(folder / "color/1.jpg", w.color(1, (2 * w.WIDTH, 2 * w.HEIGHT)))
    with pytest.raises(DataError, match="is 64x48"):
        load_views(open_scenes(folder).entries[0].open(), [1], ImageSize(8, 6))


def test_with_too_few_frames_each_is_used_once():
    assert spread_evenly(11, 100) == list(range(11))
    assert len(set(spread_evenly(101, 100))) == 100
    example = small_example(random_views(5), source_views=40, target_views=10)
    assert len(example.sources.cameras.positions.unique(dim=0)) == len(example.sources) == 4
    assert torch.cdist(example.targets.rays.origins, example.sources.cameras.positions).min() > 0.1


@pytest.mark.parametrize("turns", range(4))
def test_turned_depth_still_lies_on_the_same_surfaces(turns):
    def surface(room):
        views = load_views(room, [0], SIZE)
        return image_rays(views.cameras).at(views.depth.view(-1, 1)).view(*views.depth.shape[1:], 3)

    room = make_room(0, 0, frames=2, width=48, height=36)
    assert_close(surface(replace(room, quarter_turns=turns)), surface(room).rot90(-turns))


def test_rays_end_on_the_furniture_with_and_without_the_flip():
    room = make_room(0, 0, frames=8, width=48, height=36)
    views, flips = load_views(room, range(8), SIZE), set()
    for seed in range(6):
        example = small_example(views, room.boxes, seed, rays=2000)
        boxes, hits = example.boxes, example.targets.rays.at(example.targets.depth[:, None])
        flipped = not torch.equal(boxes.center, room.boxes.center)
        flips.add(flipped)
        # Every hit is one of the room's own, mirrored when its boxes are.
        surface = image_rays(views.cameras).at(views.depth.view(-1, 1))[:, 0] * torch.tensor(
            [-1 if flipped else 1, 1, 1]
        )
        gap, nearest = torch.cdist(hits[:, 0].double(), surface.double()).min(dim=1)
        assert gap.max() < 1e-4
        assert_close(example.targets.color, views.images.permute(0, 2, 3, 1).flatten(0, 2)[nearest] / 255)
        assert (turn(hits - boxes.center, -boxes.yaw).abs() < boxes.size / 2 + 0.01).all(-1).any()
    assert flips == {False, True}


def test_rays_avoid_unknown_depth_unless_there_is_none():
    views = random_views()
    views.depth[..., :24] = 0
    assert small_example(views).targets.depth.min() > 0
    assert len(small_example(replace(views, depth=views.depth * 0)).targets.rays) == SAMPLING.rays


def test_the_cache_gives_what_the_data_gives_and_reads_it_once(entries, cache):
    room = entries[0].open()
    cache.room(entries[0])
    cached, direct = cache.room(replace(entries[0], open=never)), load_views(room, [3, 1], SIZE)
    views = cached.load([3, 1])
    assert_close((views.images, views.depth, vars(views.cameras)), (direct.images, direct.depth, vars(direct.cameras)))
    assert_close(vars(cached.boxes), vars(room.boxes))


def test_the_cache_caps_frames_and_leaves_the_data_alone(entries, cache, tmp_path):
    before = sorted((tmp_path / "data").rglob("*"))
    assert len(replace(cache, max_frames=3).room(entries[0]).cameras) == 3
    assert sorted((tmp_path / "data").rglob("*")) == before


def test_changed_labels_replace_the_cached_room(entries, cache):
    assert len(cache.room(entries[0]).boxes)
    (entries[0].sources[0] / "boxes.json").write_text('{"boxes": []}')
    assert len(replace(cache).room(entries[0]).boxes) == 0
    assert len(list(cache.folder.iterdir())) == 1


def test_features_of_other_pixels_go_even_if_their_room_was_deleted(entries, cache):
    (path := cache.room(entries[0]).path).unlink()
    path.with_suffix(".earlier.npy").touch()
    cache.room(entries[0])
    assert list(cache.folder.iterdir()) == [path]


@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_damaged_cache_file_is_made_again(entries, cache, damage):
    room = cache.room(entries[0])
    expected, contents = room.load_all().images, room.path.read_bytes()
    room.path.write_bytes(contents[:500] if damage == "cut" else contents[:9000] + bytes(100) + contents[9100:])
    assert torch.equal(replace(cache).room(entries[0]).load_all().images, expected)


def test_the_size_to_come_is_estimated_and_checked(entries, cache):
    estimate, before = cache.bytes_to_come(entries), sum(file.stat().st_size for file in cache.folder.iterdir())
    assert estimate == pytest.approx(sum(cache.room(entry).path.stat().st_size for entry in entries) - before, rel=0.3)
    assert cache.bytes_to_come(entries) == 0
    with pytest.raises(DataError, match="NERFDETS_CACHE"):
        require_free_space(cache.folder, 10**18)


def test_a_pass_visits_each_room_once_and_a_step_always_gets_the_same_batch(entries, cache):
    batches = RoomBatches(entries, cache, CLASSES, replace(SAMPLING, rooms_per_step=2), seed=0)
    visits = Counter(example.boxes.volume.sum().item() for step in range(len(entries)) for example in batches[step])
    assert list(visits.values()) == [2] * len(entries)
    (from_worker,) = in_workers(batches.__getitem__, range(3, 4), workers=1)
    assert torch.equal(from_worker[1].targets.color, batches[3][1].targets.color)


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, forking is unsafe")
def test_workers_share_what_they_load_from_without_a_copy():
    """A lambda cannot be pickled."""
    assert list(in_workers(lambda index: index**2, range(3), workers=1)) == [0, 1, 4]


def test_training_names_and_skips_a_room_that_cannot_be_read(entries, cache, caplog):
    (entries[0].sources[0] / "transforms.json").write_text("{")
    batches = RoomBatches(entries[:2], cache, CLASSES, SAMPLING, seed=0)
    assert len(batches[0]) == len(batches[1]) == 2
    assert [entries[0].id in message for message in caplog.messages] == [True]
    with pytest.raises(DataError, match=r"^None of the training scenes"):
        next(in_workers(replace(batches, entries=entries[:1]).__getitem__, range(1), workers=1))


def test_a_held_out_room_stays_held_out_as_the_data_grows(tmp_path):
    def held_out(count):
        entries = tuple(RoomEntry(f"room{index}", None, True, (), never) for index in range(count))
        return {entry.id for entry in Dataset(tmp_path, "captures", entries).select("val")}

    assert [len(held_out(count)) for count in (1, 2)] == [0, 1]
    assert held_out(100) < held_out(1000) and 70 < len(held_out(1000)) < 130
