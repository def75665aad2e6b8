"""What the trainer asks of both pipelines, and what they share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import tyro
from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipeline, VanillaPipelineConfig
from torch import Tensor, nn

from nerfdets_ns.fit import Example
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.formats.weights import require_fit
from nerfdets_ns.host.datamanager import ScenesDataManager, ScenesDataManagerConfig
from nerfdets_ns.host.launch import join_team
from nerfdets_ns.host.panel import Panel
from nerfdets_ns.messages import explained_errors, show_messages
from nerfdets_ns.ops.precision import Precision, set_precision


@dataclass
class HostedPipelineConfig(VanillaPipelineConfig):
    datamanager: ScenesDataManagerConfig = field(default_factory=ScenesDataManagerConfig)
    precision: tyro.conf.Suppress[Precision] = "auto"
    """The run's own. ns-eval and the viewer build a pipeline from this config alone."""

    @explained_errors()
    def setup(self, **kwargs: Any) -> Any:
        join_team()
        pipeline = super().setup(**kwargs)
        set_precision(pipeline.get_network(), self.precision)
        return pipeline

    def settle(self, dataparser: Any) -> int:
        """Records what the data decides, or refuses the data. It returns the steps that a run takes by default."""
        raise NotImplementedError


class HostedPipeline(VanillaPipeline):
    """Attributes that are modules are saved twice, so a pipeline reaches its network through a method."""

    panel: Panel
    datamanager: ScenesDataManager[Any]
    main_score: str
    """The score that chooses the best checkpoint."""
    classes: tuple[str, ...] = ()
    """A checkpoint resumes only with the classes that it was trained on."""
    wants_depth = True

    def __init__(self, config: HostedPipelineConfig, test_mode: str) -> None:
        Pipeline.__init__(self)
        show_messages()
        self.config, self.test_mode, self.world_size = config, test_mode, 1

    @abstractmethod
    def get_network(self) -> Any: ...

    @abstractmethod
    def start_afresh(self, seed: int) -> None:
        """Gives the network the weights that a new run starts from."""

    @abstractmethod
    def training_batches(self, seed: int, steps: range) -> Iterator[Sequence[Example]]: ...

    @abstractmethod
    def eval_example(self) -> Example:
        """Always the same one, so that its losses compare from step to step."""

    @abstractmethod
    def shown_pictures(self) -> dict[str, Tensor]:
        """Pictures of the scene on display, height x width x RGB from 0 to 1."""

    @abstractmethod
    def score(self, picture_folder: Path | None = None, *, final: bool) -> dict[str, float]:
        """Over all scenes, which the team shares. A final score is the full one, and shows its progress and table."""

    @abstractmethod
    def save_weights(self, path: Path) -> None: ...

    @explained_errors()
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool | None = None) -> Any:
        """Always strictly. Nerfstudio's own falls back to a partial load without a word."""
        require_fit(self, dict(state_dict), "The run's checkpoint")
        return nn.Module.load_state_dict(self, state_dict)

    def eval_losses(self) -> dict[str, Tensor]:
        return self.get_network().eval()(self.eval_example().to(self.device))

    @torch.no_grad()
    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> dict[str, float]:
        """Training passes `step`, and outlives an error here. `ns-eval` does neither."""
        if step is not None:
            return self.eval().score(final=False)
        with explained_errors():
            return self.eval().score(output_path, final=True)


def write_pictures(folder: Path, pictures: dict[str, Tensor]) -> None:
    for name, picture in pictures.items():
        write_image(folder / f"{name}.png", (picture * 255).round().byte().numpy())
