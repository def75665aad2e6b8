import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from nerfdets_ns.data.object_batches import ObjectBatch, around_object, draw_object_rays
from nerfdets_ns.data.objects import load_shots
from nerfdets_ns.metrics.images import psnr
from nerfdets_ns.sparse.config import TINY, FineTuning
from nerfdets_ns.sparse.finetune import fine_tuned
from nerfdets_ns.sparse.images import render_views
from nerfdets_ns.sparse.surface import extract_mesh
from nerfdets_ns.synthetic.objects import make_object
from tests.cuda.common import check_step, in_both_precisions, needs_cuda, on_cuda, relative_error, stirred
from tests.samples import small_network

pytestmark = needs_cuda


@pytest.fixture(scope="module")
def views():
    obj = make_object(0, 3, views=4, size=32)
    return load_shots(obj, obj.shots, range(4), 32)


@pytest.fixture
def network():
    """Dense enough to have a surface."""
    network = stirred(small_network(), 0.05)
    network.coarse.lin_out.bias.data[3] = network.fine.lin_out.bias.data[3] = 8
    return network.eval()


@in_both_precisions
@torch.no_grad()
def test_it_renders_and_meshes_as_on_the_cpu(network, views, bfloat16):
    def outputs(network):
        encoded = network.encode(views[:2])
        return *render_views(network, encoded, views.cameras[2:]), extract_mesh(network, encoded, 24)

    (*expected, expected_mesh), (*found, mesh) = outputs(network), outputs(on_cuda(network, bfloat16))
    assert max(map(relative_error, found, expected)) < (0.1 if bfloat16 else 0.02)
    assert len(mesh.faces) == pytest.approx(len(expected_mesh.faces), rel=0.05) and len(mesh.faces) > 100
    distances, nearest = KDTree(expected_mesh.vertices).query(mesh.vertices)
    assert distances.mean() < (0.005 if bfloat16 else 0.001)
    assert np.abs(mesh.colors.astype(float) - expected_mesh.colors[nearest]).mean() < (4 if bfloat16 else 1)


@in_both_precisions
def test_it_trains_as_on_the_cpu(network, views, bfloat16):
    batch = ObjectBatch(
        [views[:2]], [draw_object_rays(views, around_object(views), 96, np.random.default_rng(0))], 0, 0.3
    )
    errors = {"loss_error": 0.05, "gradient_error": 0.3} if bfloat16 else {"loss_error": 2e-3, "gradient_error": 0.03}
    check_step(network, TINY.recipe, batch, bfloat16, **errors)


@in_both_precisions
@pytest.mark.parametrize("mode", ["frozen-encoder", "everything"])
@torch.no_grad()
def test_fine_tuning_gains_as_much_as_on_the_cpu(network, views, mode, bfloat16):
    """The devices may draw different rays."""
    inputs = views[:2]

    def quality(network):
        return float(psnr(render_views(network, network.encode(inputs), inputs.cameras)[0] / 255, inputs.images / 255))

    settings = FineTuning(20, mode, learning_rate=2e-3, rays=128)
    expected, found = (
        quality(fine_tuned(one, inputs, settings)) - quality(network) for one in (network, on_cuda(network, bfloat16))
    )
    assert expected > 1 and found == pytest.approx(expected, rel=0.3)
