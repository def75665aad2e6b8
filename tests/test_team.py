"""Two processes on gloo, against one with the same batch."""

import os
from dataclasses import replace
from multiprocessing import get_context

import pytest
import torch
from torch.testing import assert_close

from nerfdets_ns.data.object_batches import ObjectBatches, ObjectSampling
from nerfdets_ns.fit import Fitter, Recipe
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.messages import DataError, TeamBrokenError
from nerfdets_ns.ops.team import ALONE, MEETING_VARIABLE, Team
from tests.samples import BOXES, small_detector, small_example, small_light_field, small_network


def one_step(network, batch, team):
    fitter = Fitter(network, Recipe(), 10, team)
    losses = fitter.step(0, batch)
    return losses, {name: state["exp_avg"] for name, state in fitter.moments().items()}, dict(network.named_buffers())


def updates(team, objects):
    rooms = [small_example(seed=0), small_example(boxes=BOXES[:0], seed=1), small_example(seed=2)]
    (batch,) = ObjectBatches(open_objects(objects).entries, ObjectSampling(2, (2,), rays=24), 32, 10, 0, team)[3]
    empty = replace(batch.inputs[-1], alpha=0 * batch.inputs[-1].alpha)
    with_empty = replace(batch, inputs=[*batch.inputs[:-1], empty]) if team.rank == team.size - 1 else batch
    return {
        "three rooms, one of them empty": one_step(small_detector(), team.share(rooms), team),
        "fewer rooms than processes": one_step(small_detector(), team.share(rooms[:1]), team),
        "pixelNeRF": one_step(small_network(), [batch], team),
        "pixelNeRF with an empty object": one_step(small_network(), [with_empty], team),
        "the light field": one_step(small_light_field(), [batch], team),
    }


def member(rank, folder, objects):
    os.environ[MEETING_VARIABLE] = (folder / "meeting").as_uri()
    torch.set_num_threads(1)
    (team := Team(rank, 2)).join()

    def work():
        if rank == 1:
            raise DataError("A scene is damaged.")
        return []

    results = updates(team, objects)
    assert team.joined(lambda: [10 * item for item in team.share(range(5))]) == [0, 10, 20, 30, 40]
    with pytest.raises(DataError, match="damaged"):
        team.joined(work)
    torch.save(results, folder / f"{rank}.pt")
    if rank == 0:
        with pytest.raises(TeamBrokenError):
            team.gathered(None)


@pytest.mark.usefixtures("_one_thread")
def test_two_processes_make_the_update_of_one(objects, tmp_path):
    members = [
        get_context("spawn").Process(target=member, args=(rank, tmp_path, objects), daemon=True) for rank in (0, 1)
    ]
    for process in members:
        process.start()
    expected = updates(ALONE, objects)
    for process in members:
        process.join(timeout=300)
    assert [process.exitcode for process in members] == [0, 0]
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert_close(first, second, atol=0, rtol=0)
    assert_close(first, expected, atol=2e-6, rtol=2e-3)
