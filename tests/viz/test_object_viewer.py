from types import SimpleNamespace

import numpy as np
import viser

import nerfdets_ns
from nerfdets_ns.formats.splats import read_splats
from nerfdets_ns.jobs import view
from nerfdets_ns.sparse.storage import save_network
from tests.samples import small_network


def test_the_written_splats_are_shown_in_fewer_and_larger_ones_from_afar(objects, tmp_path, monkeypatch):
    network, viewers, server = small_network(), [], viser.ViserServer(host="127.0.0.1", verbose=False)
    network.coarse.lin_out.bias.data[3] = 30
    save_network(network, weights := tmp_path / "small.safetensors")
    monkeypatch.setattr(view, "serve", lambda build: viewers.append(build(server)))
    data = next(objects.glob("*/*"))
    (folder,) = nerfdets_ns.reconstruct(data, tmp_path, weights, turntable_frames=0, view=True).values()
    viewers[0].open_scene()
    assert viewers[0].status.value == f"3 views, {len(read_splats(folder / 'splats.ply'))} splats"
    for distance, level in [(4, 0), (35, 1), (1e4, 4), (0, 0)]:
        viewers[0]._choose_level(SimpleNamespace(position=np.array([distance, 0, 0]), fov=1.2))
        assert [node.visible for node in viewers[0]._nodes["splats"]] == [index == level for index in range(5)]
    server.stop()
