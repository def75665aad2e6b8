import logging
import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import nerfdets_ns
from nerfdets_ns.data.frames import ImageSize, load_views
from nerfdets_ns.formats.arrays import ArrayFrames
from nerfdets_ns.ops.dinov2 import patch_features
from nerfdets_ns.synthetic.furnished.library import Library
from nerfdets_ns.synthetic.furnished.rooms import make_furnished_room

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def test_data():
    """The folder of samples and known answers, whose licences keep it out of the repository."""
    folder = os.environ.get("NERFDETS_TEST_DATA")
    if not folder:
        pytest.skip("NERFDETS_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NERFDETS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _plain_logging():
    """A command that ran in this process has taken over the package's logger, which hides it from `caplog`."""
    logging.getLogger("nerfdets_ns").propagate = True


@pytest.fixture
def _one_thread():
    """As each process of a team has. Other numbers of threads round differently."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    """A small labelled data set. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("data") / "rooms"
    nerfdets_ns.synth_rooms(folder, count=5, frames=10, width=64, height=48)
    return folder


@pytest.fixture(scope="session")
def furnished_room():
    """A lifelike room that needs no library, with its photos in memory and no depth."""
    room = make_furnished_room(Library(None, {}, {}), 7, 0, frames=40, width=224, height=168)
    return replace(room, frames=ArrayFrames([room.frames.color(index) for index in range(40)]))


@pytest.fixture(scope="session")
def furnished_views(furnished_room):
    """With the backbone's features."""
    views = load_views(furnished_room, range(40), ImageSize(224, 168))
    return replace(views, features=patch_features(views.images))


@pytest.fixture(scope="session")
def objects(tmp_path_factory):
    """Four objects of four categories. Copy them before changing them."""
    folder = tmp_path_factory.mktemp("data") / "objects"
    nerfdets_ns.synth_objects(folder, count=4, views=6, size=40)
    return folder
