"""The defaults that all our methods give Nerfstudio."""

import torch
from nerfstudio.configs.base_config import LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.plugins.types import MethodSpecification

from nerfdets_ns.fit import Recipe
from nerfdets_ns.host.config_files import vet_loaded_config
from nerfdets_ns.host.pipeline import HostedPipelineConfig
from nerfdets_ns.host.run_config import RunConfig
from nerfdets_ns.messages import explained_errors

# Nerfstudio's commands import their plugins before they load a config, and call no hook in between.
with explained_errors():
    vet_loaded_config()


def specification(
    name: str, description: str, pipeline: HostedPipelineConfig, recipe: Recipe, steps: int | None, steps_per_score: int
) -> MethodSpecification:
    config = RunConfig(
        method_name=name,
        pipeline=pipeline,
        recipe=recipe,
        max_num_iterations=steps,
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
