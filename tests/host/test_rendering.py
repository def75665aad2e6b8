import sys

import pytest
import torch
from torch.testing import assert_close

from nerfdets_ns.dataparsers.cameras import from_ray_bundle, to_nerfstudio
from nerfdets_ns.geometry.cameras import image_rays
from tests.samples import ring_of_cameras


def test_nerfstudio_casts_the_same_rays():
    cameras = ring_of_cameras(3)
    bundle = to_nerfstudio(cameras).generate_rays(camera_indices=2, keep_shape=True).flatten()
    assert_close(vars(from_ray_bundle(bundle)), vars(image_rays(cameras[2:])))


def test_the_model_renders_the_room_for_a_nerfstudio_camera(run):
    from nerfstudio.utils.eval_utils import eval_setup

    _, pipeline, _, _ = eval_setup(run / "config.yml", test_mode="inference")
    dataset = pipeline.datamanager.train_dataset
    outputs = pipeline.model.get_outputs_for_camera(dataset.cameras[3:4])
    assert {name: tuple(image.shape) for name, image in outputs.items()} == {
        "rgb": (48, 64, 3),
        "depth": (48, 64, 1),
        "accumulation": (48, 64, 1),
    }
    detector, views = pipeline.get_network(), pipeline.model.load_shown()
    rays = image_rays(views.cameras[3:4])
    expected = detector.render(detector.encode(views), rays)
    assert_close(outputs["rgb"].flatten(0, 1), expected.color, atol=5e-3, rtol=0)
    assert_close(outputs["depth"].flatten(), expected.depth * rays.directions.norm(dim=-1), atol=2e-2, rtol=0)


def test_the_viewer_drops_a_render_between_chunks_and_never_within_autocast(run):
    from nerfstudio.utils.eval_utils import eval_setup
    from nerfstudio.viewer_legacy.server.viewer_utils import IOChangeException

    _, pipeline, _, _ = eval_setup(run / "config.yml", test_mode="inference")
    model, camera = pipeline.model, pipeline.datamanager.train_dataset.cameras[3:4]
    model.detector.use_bfloat16, model.config.eval_num_rays_per_chunk = True, 512
    expected, render, chunks = model.get_outputs_for_camera(camera), model.render, []
    model.render = lambda rays: (render(rays), chunks.append(len(rays)))[0]

    def interrupt(frame, event, _):
        if event == "line" and (chunks or torch.is_autocast_enabled("cpu")):
            raise IOChangeException
        return interrupt

    with pytest.raises(IOChangeException):
        sys.settrace(interrupt)
        model.get_outputs_for_camera(camera)
    assert chunks == [512] and not torch.is_autocast_enabled("cpu")
    assert_close(model.get_outputs_for_camera(camera), expected)
