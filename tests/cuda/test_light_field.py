import numpy as np
import pytest
import torch

from nerfdets_ns.data.object_batches import ObjectBatch, around_object, draw_object_rays
from nerfdets_ns.fit import Fitter
from nerfdets_ns.sparse.fast.config import FAST
from nerfdets_ns.sparse.images import render_views
from nerfdets_ns.sparse.storage import load_network
from tests.cuda.common import in_both_precisions, needs_cuda, on_cuda, relative_error
from tests.samples import object_views

pytestmark = needs_cuda


@in_both_precisions
@torch.no_grad()
def test_it_renders_as_on_the_cpu(bfloat16):
    network, views = load_network(), object_views(size=64)
    expected, found = (
        render_views(one, one.encode(views[:2]), views.cameras[2:])[0] for one in (network, on_cuda(network, bfloat16))
    )
    assert relative_error(found, expected) < 0.05


@in_both_precisions
def test_it_trains_as_on_the_cpu(bfloat16):
    """The devices draw different depths."""
    network, views = load_network(), object_views(size=64)
    batch = ObjectBatch([views[:2]], [draw_object_rays(views, around_object(views), 4096, np.random.default_rng(0))], 0)
    found, expected = (Fitter(one, FAST.recipe, 10).step(0, [batch]) for one in (on_cuda(network, bfloat16), network))
    assert found == pytest.approx(expected, rel=0.2)
