"""The offsets at which the next stage samples (NeRF-DetS, section 3.2)."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.detection.grid import Grid, as_rows
from nerfdets_ns.detection.head import Predictions

PREDICTION_WIDTH = 32


class Offsets(nn.Module):
    def __init__(self, head_width: int, regression_width: int, max_offset: float) -> None:
        super().__init__()
        self.max_offset = max_offset
        self.from_predictions = nn.Linear(regression_width + 1, PREDICTION_WIDTH)
        self.conv = nn.Conv3d(head_width + PREDICTION_WIDTH, 3, 3, padding=1)
        for parameter in self.conv.parameters():  # Training starts from the regular grid.
            nn.init.zeros_(parameter)

    def forward(
        self, scene: Float[Tensor, "1 channel x y z"], predictions: Predictions, grid: Grid
    ) -> Float[Tensor, "fine 3"]:
        """Metres from each of the grid's own points."""
        fine = grid.points_per_scale[0]
        predicted = torch.cat([predictions.regression[:fine], predictions.centerness_logits[:fine, None]], dim=-1)
        volume = torch.cat([scene, grid.as_volume(self.from_predictions(predicted))], dim=1)
        return as_rows(self.conv(volume)).tanh() * self.max_offset * grid.cell.to(scene)
