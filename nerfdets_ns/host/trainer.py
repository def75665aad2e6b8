"""Nerfstudio's trainer around the core's training step."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from nerfstudio.engine.optimizers import Optimizers
from nerfstudio.engine.trainer import Trainer
from nerfstudio.utils import writer
from nerfstudio.utils.misc import step_check
from nerfstudio.utils.writer import EventName

from nerfdets_ns.fit import Fitter
from nerfdets_ns.formats.weights import RUN_WEIGHTS, read_checkpoint
from nerfdets_ns.host.checkpoints import checkpoint_path, optimizer_path, write_checkpoint
from nerfdets_ns.host.pipeline import HostedPipeline
from nerfdets_ns.messages import DataError, explained_errors

if TYPE_CHECKING:
    from nerfdets_ns.host.run_config import RunConfig

log = logging.getLogger(__name__)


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
        self.fitter = Fitter(self.pipeline.get_network(), self.config.recipe, self.config.max_num_iterations)
        return Optimizers({}, {})

    def _load_checkpoint(self) -> None:
        self.finished_steps = self.saved_steps = 0
        if (path := self.config.load_checkpoint) is None:
            self.pipeline.start_afresh(self.config.machine.seed)
            return
        state = read_checkpoint(path)
        if state.get("classes") != self.pipeline.classes:
            raise DataError(
                f"{path} is of another method, or of other classes. Resume with the run's own method and data."
            )
        self.pipeline.load_pipeline(state["pipeline"], state["step"])
        if optimizer_path(path).exists():
            self.fitter.resume(read_checkpoint(optimizer_path(path))["moments"])
        else:
            log.warning("%s is missing, so the optimiser starts afresh.", optimizer_path(path))
        self.finished_steps = state["step"] + 1
        log.info("Resuming from %s, with %d of %d steps done.", path, self.finished_steps, self.fitter.steps)

    @explained_errors()
    def train(self) -> None:
        self._init_viewer_state()
        stop = _StopSignals()
        try:
            with stop.installed():
                self._take_steps(stop)
        except KeyboardInterrupt:
            log.info("Stopped. Resume with: ns-train %s --load-config %s", self.config.method_name, self._config_file)
            raise SystemExit(128 + stop.received) from None
        self.training_state = "completed"
        log.info("Done. Score the run with: ns-eval --load-config %s", self._config_file)
        if not self.config.viewer.quit_on_train_completion:
            self._train_complete_viewer()

    def save_checkpoint(self, step: int) -> None:
        state = {"step": step, "pipeline": self.pipeline.state_dict(), "classes": self.pipeline.classes}
        keep_older = not self.config.save_only_latest_checkpoint
        path = checkpoint_path(self.checkpoint_dir, step)
        write_checkpoint(path, state, {"moments": self.fitter.moments()}, keep_older=keep_older)
        self.pipeline.save_weights(self.base_dir / RUN_WEIGHTS)
        self.saved_steps = step + 1

    @property
    def _config_file(self) -> str:
        return str(self.base_dir / "config.yml")

    def _take_steps(self, stop: "_StopSignals") -> None:
        steps = range(self.finished_steps, self.fitter.steps)
        batches = self.pipeline.training_batches(self.config.machine.seed, steps)
        self._said_no_depth = False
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
                with self.train_lock, _survived():
                    self.eval_iteration(step)
                writer.write_out_storage()
                start = time.monotonic()
        finally:
            if self.finished_steps > self.saved_steps:
                with stop.deferred():
                    self.save_checkpoint(self.finished_steps - 1)
        if steps and self.config.steps_per_eval_all_images > 0 and self.config.vis != "viewer":
            self._log_final_evaluation()

    def _log_final_evaluation(self) -> None:
        log.info("Training is finished and saved. Scoring it for the log, which Ctrl-C skips.")
        with self.train_lock, _survived():
            for name, picture in self.pipeline.get_eval_image_metrics_and_images(self.step)[1].items():
                writer.put_image(f"Eval Images/{name}", picture, self.step)
            scores = self.pipeline.get_average_eval_image_metrics(self.step)
            writer.put_dict("Eval Images Metrics Dict (all images)", scores, self.step)
        writer.write_out_storage()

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


class _StopSignals:
    """Turns Ctrl-C and SIGTERM into a KeyboardInterrupt that never falls within an update or a save."""

    def __init__(self) -> None:
        self.received, self._deferring = 0, False

    @contextmanager
    def installed(self) -> Iterator[None]:
        before = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._deferring, already_received = True, self.received
        try:
            yield
        finally:
            self._deferring = False
        if self.received and not already_received:
            raise KeyboardInterrupt

    def _handle(self, number: int, _: object) -> None:
        if self.received:
            return
        self.received = number
        if hasattr(signal, "SIGCHLD"):  # The loader's workers may get the signal too, and torch would raise for them.
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        log.info("Stopping. The run is saved first.")
        if not self._deferring:
            raise KeyboardInterrupt
