"""Nerfstudio's trainer around the core's training step."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from nerfstudio.engine.optimizers import Optimizers
from nerfstudio.engine.trainer import Trainer
from nerfstudio.utils import writer
from nerfstudio.utils.misc import step_check
from nerfstudio.utils.writer import EventName

from nerfdets_ns.fit import Fitter
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.runs import CONFIG_FILE
from nerfdets_ns.formats.weights import RUN_WEIGHTS
from nerfdets_ns.host import best
from nerfdets_ns.host.checkpoints import checkpoint_path, optimizer_path, read_state, write_checkpoint
from nerfdets_ns.host.pipeline import HostedPipeline
from nerfdets_ns.host.stopping import StopSignals
from nerfdets_ns.messages import DataError, TeamBrokenError, explained_errors
from nerfdets_ns.ops.team import Team

if TYPE_CHECKING:
    from nerfdets_ns.host.run_config import RunConfig

log = logging.getLogger(__name__)
KEPT_CHECKPOINTS = 2
"""The older one stands in if the newer is damaged."""


class RunTrainer(Trainer):
    config: "RunConfig"
    pipeline: HostedPipeline

    @explained_errors()
    def setup(self, test_mode: Any = "val") -> None:
        try:
            super().setup(test_mode)
        except KeyboardInterrupt:
            raise SystemExit(128 + signal.SIGINT) from None  # Nerfstudio would print a traceback and report success.

    def setup_optimizers(self) -> Optimizers:
        assert self.config.max_num_iterations is not None
        self.team, self.best = Team.launched(), None
        self.fitter = Fitter(self.pipeline.get_network(), self.config.recipe, self.config.max_num_iterations, self.team)
        return Optimizers({}, {})

    def _load_checkpoint(self) -> None:
        """The first process prepares the weights, so the machines need not share the run's folder."""
        state, moments = self.team.from_first(self._starting_state)
        self.pipeline.load_state_dict(state["pipeline"])
        self.fitter.resume(moments)
        self.finished_steps, self.saved_steps = state["step"] + 1, 0

    def _starting_state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if (path := self.config.load_checkpoint) is None:
            self.pipeline.start_afresh(self.config.machine.seed)
            return {"step": -1, "pipeline": {key: value.cpu() for key, value in self.pipeline.state_dict().items()}}, {}
        state = read_state(path)
        if state.get("classes") != self.pipeline.classes:
            raise DataError(
                f"{path} is of another method, or of other classes. Resume with the run's own method and data."
            )
        log.info("Resuming from %s, with %d of %d steps done.", path, state["step"] + 1, self.fitter.steps)
        self.best = best.inherit_best(path.parent.parent, self.base_dir, state["step"] + 1, self._scored_scenes)
        if optimizer_path(path).exists():
            return state, read_state(optimizer_path(path))["moments"]
        log.warning("%s is missing, so the optimiser starts afresh.", optimizer_path(path))
        return state, {}

    @explained_errors()
    def train(self) -> None:
        self._init_viewer_state()
        stop = StopSignals()
        try:
            with stop.installed():
                self._take_steps(stop)
        except (KeyboardInterrupt, TeamBrokenError):
            if not stop.received:
                raise
            log.info("Stopped. Resume with: ns-train %s --load-config %s", self.config.method_name, self._config_file)
            raise SystemExit(128 + stop.received) from None
        self.training_state = "completed"
        log.info("Done. Score the run with: ns-eval --load-config %s", self._config_file)
        if not self.config.viewer.quit_on_train_completion and self.team.is_first:
            self._train_complete_viewer()

    def save_checkpoint(self, step: int) -> None:
        if self.team.is_first:
            kept = KEPT_CHECKPOINTS if self.config.save_only_latest_checkpoint else None
            self._save(self.base_dir, step, {"moments": self.fitter.moments()}, kept)
        self.saved_steps = step + 1

    def _save(self, run: Path, step: int, optimizer: dict[str, Any] | None, kept: int | None) -> None:
        state = {"step": step, "pipeline": self.pipeline.state_dict(), "classes": self.pipeline.classes}
        write_checkpoint(checkpoint_path(run / self.config.relative_model_dir, step), state, optimizer, kept=kept)
        self.pipeline.save_weights(run / RUN_WEIGHTS)

    @property
    def _config_file(self) -> Path:
        return self.base_dir / CONFIG_FILE

    @property
    def _scored_scenes(self) -> list[str]:
        return [entry.id for entry in self.pipeline.datamanager.eval_entries]

    def _take_steps(self, stop: StopSignals) -> None:
        steps = range(self.finished_steps, self.fitter.steps)
        batches = self.pipeline.training_batches(self.config.machine.seed, steps)
        self._said_no_depth, scored = False, self.config.vis != "viewer"
        try:
            start = time.monotonic()
            for step, batch in zip(steps, batches, strict=True):
                while self.training_state == "paused":
                    time.sleep(0.05)
                with stop.deferred():
                    with self.train_lock:
                        self.step, losses = step, self.fitter.step(step, batch)
                        self.finished_steps = step + 1
                    if step_check(step, self.config.steps_per_save):
                        self.save_checkpoint(step)
                self._log(step, losses, time.monotonic() - start)
                self._update_viewer_state(step)
                self.pipeline.panel.refresh_if_watched()
                if scored:
                    self._evaluate(lambda interval, step=step: step_check(step, interval), stop)
                writer.write_out_storage()
                start = time.monotonic()
        finally:
            if self.finished_steps > self.saved_steps:
                with stop.deferred():
                    self.save_checkpoint(self.finished_steps - 1)
        if steps and scored and self.config.steps_per_eval_all_images > 0:
            log.info("Training is finished and saved. Scoring it for the log, which Ctrl-C skips.")
            self._evaluate(lambda interval: interval > 0 and not step_check(self.step, interval), stop)
            writer.write_out_storage()

    def _evaluate(self, is_due: Callable[[int], bool], stop: StopSignals) -> None:
        """The whole team scores, whatever becomes of the first process's losses and pictures."""
        config, pipeline, step = self.config, self.pipeline, self.step
        with self.train_lock, torch.no_grad():
            if self.team.is_first:
                with _survived():
                    if is_due(config.steps_per_eval_batch):
                        losses = pipeline.eval_losses()
                        writer.put_scalar("Eval Loss", sum(losses.values()), step)
                        writer.put_dict("Eval Loss Dict", losses, step)
                    if is_due(config.steps_per_eval_image):
                        for name, picture in pipeline.eval().shown_pictures().items():
                            writer.put_image(f"Eval Images/{name}", picture, step)
            if is_due(config.steps_per_eval_all_images):
                with _survived():
                    scores = pipeline.get_average_eval_image_metrics(step)
                    writer.put_dict("Eval Images Metrics Dict (all images)", scores, step)
                    with stop.deferred():
                        self._keep_if_best(scores.get(pipeline.main_score))

    def _keep_if_best(self, score: float | None) -> None:
        if self.team.is_first and score is not None and (self.best is None or score >= self.best.score):
            folder, self.best = self.base_dir / best.FOLDER, best.Best(self.step, score, self._scored_scenes)
            with atomic_path(folder / CONFIG_FILE) as partial:
                partial.write_bytes(self._config_file.read_bytes())
            self._save(folder, self.step, optimizer=None, kept=1)
            self.best.write(self.base_dir)

    def _log(self, step: int, losses: dict[str, float], seconds: float) -> None:
        total = sum(losses.values())
        if self.pipeline.wants_depth and not any(name.endswith("depth") for name in losses) and not self._said_no_depth:
            self._said_no_depth = True
            log.info("Scenes without depth, like those of this step, train without the depth loss.")
        rays = self.pipeline.datamanager.get_train_rays_per_batch()
        writer.put_time(EventName.ITER_TRAIN_TIME, seconds, step, update_eta=True)
        writer.put_time(EventName.TRAIN_RAYS_PER_SEC, rays / seconds, step)
        if step_check(step, self.config.logging.steps_per_log, run_at_zero=True):
            writer.put_scalar("Train Loss", total, step)
            writer.put_dict("Train Loss Dict", losses, step)
            writer.put_scalar("Learning Rate", self.config.recipe.rate(step, self.fitter.steps), step)


@contextmanager
def _survived() -> Iterator[None]:
    """A damaged validation scene costs a point on a chart, and must not end the training."""
    try:
        yield
    except DataError as error:
        log.warning("This evaluation was skipped. %s", error)
