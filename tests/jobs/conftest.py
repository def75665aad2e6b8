import pytest

from nerfdets_ns.sparse.storage import save_network
from tests.samples import small_network


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """A sparse-view network that is opaque wherever the silhouettes leave room."""
    network, path = small_network(), tmp_path_factory.mktemp("weights") / "small.safetensors"
    network.coarse.lin_out.bias.data[3] = network.fine.lin_out.bias.data[3] = 30
    save_network(network, path)
    return path
