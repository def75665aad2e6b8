"""A run's settings, and the hooks that `ns-train`, `ns-eval` and `ns-viewer` call on them."""

import os
import sys
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import tyro
from nerfstudio.engine.trainer import TrainerConfig

from nerfdets_ns.fit import Recipe
from nerfdets_ns.host.checkpoints import checkpoint_path, newest_checkpoint
from nerfdets_ns.host.pipeline import HostedPipelineConfig
from nerfdets_ns.host.trainer import RunTrainer
from nerfdets_ns.messages import DataError, explained_errors, show_messages
from nerfdets_ns.ops.precision import Precision

UNSTARTED = TrainerConfig.timestamp


@dataclass
class RunConfig(TrainerConfig):
    """One training run."""

    _target: type = field(default_factory=lambda: RunTrainer)
    pipeline: HostedPipelineConfig = field(default_factory=HostedPipelineConfig)
    recipe: Recipe = field(default_factory=Recipe)
    max_num_iterations: int | None = None
    """Updates in the whole run, which the schedule stretches to. By default, the paper's length."""
    precision: Precision = "auto"
    """Of the largest networks, in ns-eval and the viewer too. auto is bfloat16 where the device is fast at it."""
    mixed_precision: bool = False
    """The same as --precision bfloat16."""
    # ns-eval finds the method by its name, and `recipe` stands in for the rest.
    method_name: tyro.conf.Suppress[str | None] = None
    optimizers: tyro.conf.Suppress[dict[str, Any]] = field(default_factory=dict)
    gradient_accumulation_steps: tyro.conf.Suppress[dict[str, int]] = field(default_factory=dict)
    use_grad_scaler: tyro.conf.Suppress[bool] = False
    log_gradients: tyro.conf.Suppress[bool] = False
    load_scheduler: tyro.conf.Suppress[bool] = True
    prompt: tyro.conf.Suppress[str | None] = None

    def __setattr__(self, name: str, value: Any) -> None:
        """The viewer has no login, and `ns-viewer` swaps in settings of its own that listen on every interface."""
        if name == "viewer" and _argument("--viewer.websocket-host") is None:
            value = replace(value, websocket_host="127.0.0.1")
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A run that was moved or copied uses the folder that its config was loaded from."""
        for name, value in state.items():
            setattr(self, name, value)
        if self.timestamp != UNSTARTED and (path := _argument("--load-config")):
            self._loaded_from = Path(path).resolve().parent

    def get_base_dir(self) -> Path:
        return vars(self).get("_loaded_from") or super().get_base_dir()

    @explained_errors()
    def set_timestamp(self) -> None:
        """The first call of `ns-train`. It settles all that config.yml records, before anything is written."""
        show_messages()
        if self.machine.num_devices * self.machine.num_machines > 1 or int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise DataError("Training runs on one device. The default batch is already that of the papers.")
        self.output_dir = self.output_dir.resolve()
        self.pipeline.precision = "bfloat16" if self.mixed_precision else self.precision
        self._settle_checkpoint()
        self._settle_data()
        self._settle_folder()

    def print_to_terminal(self) -> None:
        """config.yml has it all, and two hundred lines of it would bury the messages."""

    @explained_errors()
    def save_config(self) -> None:
        super().save_config()

    def setup(self, **kwargs: Any) -> Any:
        if self.machine.device_type == "cuda" and not torch.cuda.is_available():
            self.machine.device_type = "cpu"
        return super().setup(**kwargs)

    def _settle_checkpoint(self) -> None:
        if "_loaded_from" in vars(self):
            # `--load-config` resumes, in a new folder beside the old one.
            self.load_checkpoint = newest_checkpoint(self.get_checkpoint_dir()) or self.load_checkpoint
            folder = vars(self).pop("_loaded_from")
            if (folder.parent.name, folder.parent.parent.name) == (self.method_name, self.experiment_name):
                self.output_dir = folder.parents[2]
            self.timestamp = UNSTARTED
        elif self.load_dir is not None:
            nested = self.load_dir / self.relative_model_dir
            folder = nested if nested.is_dir() else self.load_dir
            chosen = newest_checkpoint(folder) if self.load_step is None else checkpoint_path(folder, self.load_step)
            if chosen is None:
                raise DataError(f"{folder} holds no checkpoint. Give a run's folder with --load-dir.")
            # ns-eval would look for `load_step` among the new run's checkpoints.
            self.load_checkpoint, self.load_dir, self.load_step = chosen, None, None
        if self.load_checkpoint is not None:
            self.load_checkpoint = self.load_checkpoint.resolve(strict=True)

    def _settle_data(self) -> None:
        data = self.pipeline.datamanager
        if data.data is None and data.dataparser.data == Path():
            raise DataError("Name the data with --data DIR. `nerfdets synth` makes some.")
        parser = data.open()
        self.data = data.data = data.dataparser.data = parser.dataset.path
        usual_steps = self.pipeline.settle(parser)
        if self.max_num_iterations is None:
            self.max_num_iterations = usual_steps
        if self.max_num_iterations < 1:
            raise DataError("--max-num-iterations must be 1 or more.")

    def _settle_folder(self) -> None:
        if self.timestamp == UNSTARTED:
            self.timestamp = datetime.now().strftime("%Y-%m-%d_%H%M%S")
            while self.get_base_dir().exists():
                self.timestamp += "+"
        if newest_checkpoint(self.get_checkpoint_dir()):
            raise DataError(f"{self.get_base_dir()} already holds a run. Choose another --timestamp.")


def _argument(flag: str) -> str | None:
    """The value of a flag on the command line. Nerfstudio's commands do not pass theirs on."""
    words = [part for word in sys.argv for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return next((value for name, value in pairwise(words) if name.replace("_", "-") == flag), None)
