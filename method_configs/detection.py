"""The detection methods of `ns-train`."""

import torch
from nerfstudio.configs.base_config import LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.plugins.types import MethodSpecification

from nerfdets_ns.detection.config import NERFDET, NERFDETS, NERFDETS_TINY, Method
from nerfdets_ns.host.datamanager import RoomsDataManagerConfig
from nerfdets_ns.host.models import DetectionModelConfig
from nerfdets_ns.host.pipelines import DetectionPipelineConfig
from nerfdets_ns.host.run_config import RunConfig


def _specification(name: str, method: Method, description: str, steps_per_score: int) -> MethodSpecification:
    config = RunConfig(
        method_name=name,
        pipeline=DetectionPipelineConfig(
            datamanager=RoomsDataManagerConfig(sampling=method.sampling),
            model=DetectionModelConfig(detector=method.detector),
        ),
        recipe=method.recipe,
        max_num_iterations=method.steps,
        steps_per_save=500,
        steps_per_eval_batch=100,
        steps_per_eval_image=500,
        steps_per_eval_all_images=steps_per_score,
        machine=MachineConfig(device_type="cuda" if torch.cuda.is_available() else "cpu"),
        logging=LoggingConfig(profiler="none"),
        vis="viewer+tensorboard",
        viewer=ViewerConfig(quit_on_train_completion=True),
    )
    return MethodSpecification(config, description)


nerfdets = _specification("nerfdets", NERFDETS, "NeRF-DetS: labelled 3D boxes from photos of rooms.", 2000)
nerfdet = _specification("nerfdet", NERFDET, "NeRF-Det as released, the baseline of NeRF-DetS.", 2000)
nerfdets_tiny = _specification("nerfdets-tiny", NERFDETS_TINY, "NeRF-DetS, small enough to learn on a CPU.", 500)
