"""A run's settings, and the hooks that `ns-train`, `ns-eval` and `ns-viewer` call on them."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
import tyro
import yaml
from filelock import FileLock, Timeout
from nerfstudio.configs.base_config import MachineConfig
from nerfstudio.engine.trainer import TrainerConfig

from nerfdets_ns.fit import Recipe
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.runs import CONFIG_FILE
from nerfdets_ns.host.checkpoints import checkpoint_path, checkpoints_in, newest_sound_checkpoint, step_of
from nerfdets_ns.host.config_files import argument, read_config
from nerfdets_ns.host.launch import join_team, start_other_processes
from nerfdets_ns.host.pipeline import HostedPipelineConfig
from nerfdets_ns.host.trainer import RunTrainer
from nerfdets_ns.messages import DataError, explained_errors, show_messages
from nerfdets_ns.ops.precision import Precision
from nerfdets_ns.ops.team import Team

UNSTARTED, RESUMABLE = TrainerConfig.timestamp, "resumable"
TEAM_FIELDS = ("num_devices", "num_machines", "machine_rank", "dist_url")
"""They belong to a command and not to its run, so config.yml does not keep them."""
_held_locks: list[FileLock] = []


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
    resume: bool = False
    """Go on with the run that --timestamp names, in its own folder, or start it. For jobs that are queued again."""
    # ns-eval finds the method by its name, and `recipe` stands in for the rest.
    method_name: tyro.conf.Suppress[str | None] = None
    optimizers: tyro.conf.Suppress[dict[str, Any]] = field(default_factory=dict)
    gradient_accumulation_steps: tyro.conf.Suppress[dict[str, int]] = field(default_factory=dict)
    use_grad_scaler: tyro.conf.Suppress[bool] = False
    log_gradients: tyro.conf.Suppress[bool] = False
    load_scheduler: tyro.conf.Suppress[bool] = True
    prompt: tyro.conf.Suppress[str | None] = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "viewer" and argument("--viewer.websocket-host") is None:
            # The viewer has no login, and `ns-viewer` swaps in settings of its own that listen on every interface.
            value = replace(value, websocket_host="127.0.0.1")
        if name == "load_dir" and "_loaded_from" in vars(self):
            self._choose_scored_step(value)
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A run that was moved or copied uses the folder that its config was loaded from."""
        for name, value in state.items():
            setattr(self, name, value)
        if self.timestamp != UNSTARTED and (path := argument("--load-config")):
            self._loaded_from = Path(path).resolve().parent
            self.viewer.make_share_url = False  # Somebody else's file must not open a tunnel.

    def get_base_dir(self) -> Path:
        return vars(self).get("_loaded_from") or super().get_base_dir()

    @explained_errors()
    def set_timestamp(self) -> None:
        """The first call of `ns-train`. It settles all that config.yml records, before anything is written."""
        show_messages()
        for name in TEAM_FIELDS if "_loaded_from" in vars(self) else ():
            default = getattr(MachineConfig, name)
            setattr(self.machine, name, type(default)(argument(f"--machine.{name.replace('_', '-')}") or default))
        start_other_processes(self.machine)
        vars(self).update(join_team().from_first(self._settled))
        vars(self).pop("_loaded_from", None)

    def is_viewer_enabled(self) -> bool:
        return super().is_viewer_enabled() and Team.launched().is_first

    def print_to_terminal(self) -> None:
        """config.yml has it all, and two hundred lines of it would bury the messages."""

    @explained_errors()
    def save_config(self) -> None:
        if Team.launched().is_first:
            with atomic_path(self.get_base_dir() / CONFIG_FILE) as partial:
                partial.write_text(yaml.dump(self))
            print(f"Saving config to: {self.get_base_dir() / CONFIG_FILE}")

    def setup(self, **kwargs: Any) -> Any:
        if self.machine.device_type == "cuda" and not torch.cuda.is_available():
            self.machine.device_type = "cpu"
        return super().setup(**kwargs | {"local_rank": Team.launched().local_rank})

    @explained_errors()
    def _choose_scored_step(self, folder: Path) -> None:
        """`ns-eval`, `ns-viewer` and `ns-render` set `load_dir`, and would then take the newest step, sound or not."""
        show_messages()
        if (checkpoint := newest_sound_checkpoint(folder, to_resume=False)) is None:
            raise DataError(f"{folder} holds no checkpoint yet. Wait for the run's first save.")
        self.load_step = step_of(checkpoint)

    def _settled(self) -> dict[str, Any]:
        self.machine = replace(self.machine, **{name: getattr(MachineConfig, name) for name in TEAM_FIELDS})
        self.output_dir = self.output_dir.resolve()
        self.pipeline.precision = "bfloat16" if self.mixed_precision else self.precision
        self._settle_checkpoint()
        self._settle_data()
        self._settle_folder()
        return vars(self)

    def _settle_checkpoint(self) -> None:
        if "_loaded_from" in vars(self):
            # `--load-config` resumes, in a new folder beside the old one.
            self.load_checkpoint = self._own_checkpoint() or self.load_checkpoint
            folder = vars(self).pop("_loaded_from")
            if (folder.parent.name, folder.parent.parent.name) == (self.method_name, self.experiment_name):
                self.output_dir = folder.parents[2]
            self.timestamp, self.resume = UNSTARTED, False
        elif self.load_dir is not None:
            nested = self.load_dir / self.relative_model_dir
            folder = nested if nested.is_dir() else self.load_dir
            if self.load_step is None:
                chosen = newest_sound_checkpoint(folder, to_resume=True)
            else:
                chosen = checkpoint_path(folder, self.load_step)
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
        if self.timestamp == UNSTARTED and not self.resume:
            self.timestamp = datetime.now().strftime("%Y-%m-%d_%H%M%S")
            while not _made(self.get_base_dir()):
                self.timestamp += "+"
            return
        self.timestamp = RESUMABLE if self.timestamp == UNSTARTED else self.timestamp
        folder, started = self.get_base_dir(), checkpoints_in(self.get_checkpoint_dir())
        if started and not self.resume:
            raise DataError(f"{folder} already holds a run. Choose another --timestamp, or add --resume True.")
        _lock(folder)
        if started and read_config(folder / CONFIG_FILE)._essence() != self._essence():
            raise DataError(f"{folder} holds a run with other settings. Choose another --timestamp.")
        self.load_checkpoint = self._own_checkpoint() or self.load_checkpoint
        for unfinished in folder.rglob(".*.partial"):
            unfinished.unlink()

    def _own_checkpoint(self) -> Path | None:
        return newest_sound_checkpoint(self.get_checkpoint_dir(), to_resume=True)

    def _essence(self) -> tuple[object, ...]:
        """What decides the weights that the run ends with."""
        data = vars(self.pipeline.datamanager) | {"workers": None, "cache_dir": None}
        return self.recipe, self.max_num_iterations, self.machine.seed, self.pipeline.model, data


def _made(folder: Path) -> bool:
    """Of two runs that start in the same second, only one gets the folder."""
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        return True
    return False


def _lock(folder: Path) -> None:
    """Until this process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise DataError(f"{folder} is being trained by another process. Choose another --timestamp.") from None
    _held_locks.append(lock)
