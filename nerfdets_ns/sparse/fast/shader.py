"""The fine density and the colour at a point: small MLPs over the volume and over what each view shows there."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.ops.encoding import annealing_weights, encoded_width, positional_encoding
from nerfdets_ns.ops.mlp import Implementation, run_mlp
from nerfdets_ns.ops.muon import Readout
from nerfdets_ns.sparse.fast.encoder import MAP_WIDTH, VOLUME_WIDTH, Features
from nerfdets_ns.sparse.fast.grid_field import HALF_SIDE, density_of
from nerfdets_ns.sparse.fast.grids import sample
from nerfdets_ns.sparse.fast.photos import look_up

OCTAVES = 4
WIDTH, VIEW_WIDTH = 64, 32
COMPARED_WIDTH = 8
"""So many of a map's channels are compared between the views, beside their colours."""


class Shader(nn.Module):
    open_octaves: Float[Tensor, ""]

    def __init__(self) -> None:
        super().__init__()
        self.implementation: Implementation = "torch"
        self.register_buffer("open_octaves", torch.tensor(0.0))
        self.point = nn.Linear(VOLUME_WIDTH + encoded_width(OCTAVES) + 5, WIDTH)
        self.point_to_view = nn.Linear(WIDTH, VIEW_WIDTH, bias=False)
        self.view, self.view_hidden = nn.Linear(MAP_WIDTH + 8, VIEW_WIDTH), nn.Linear(VIEW_WIDTH, VIEW_WIDTH)
        self.view_outputs = Readout(VIEW_WIDTH, 8)
        self.pooled, self.hidden = nn.Linear(WIDTH + VIEW_WIDTH + COMPARED_WIDTH + 8, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.outputs = Readout(WIDTH, 16)

    def forward(
        self,
        features: Features,
        points: Float[Tensor, "object point 3"],
        directions: Float[Tensor, "object point 3"],
        bfloat16: bool = False,
    ) -> tuple[Float[Tensor, "object point"], Float[Tensor, "object point 3"]]:
        """Density, in which the directions play no part, and colour."""
        photos = features.photos
        places, depth = photos.project(points)
        to_camera = F.normalize(photos.positions[:, :, None] - points[:, None], dim=-1)
        premultiplied, alpha = look_up(photos.rgba, places).split([3, 1], dim=-1)
        colors = (premultiplied / alpha.clamp(min=0.05)).clamp(max=1)
        behind, logit = depth - look_up(features.depths, places), features.grid.at(points)
        code = positional_encoding(points, OCTAVES, lowest=2, weights=annealing_weights(OCTAVES, self.open_octaves))
        volume, maps = sample(features.volume, points / HALF_SIDE), look_up(features.maps, places)
        # Nothing makes these channels a normal, but they can become one, and an MLP is slow to learn dot products.
        normal = volume[..., :3].tanh()
        facing = (normal[:, None] * to_camera).sum(-1, keepdim=True)
        with torch.autocast(points.device.type, torch.bfloat16, enabled=bfloat16):
            few = torch.full_like(logit, 1 / photos.rgba.shape[1])
            point = self.point(_joined(volume, code, normal, logit / 4, few)).relu_()
            gaps = (8 * behind).tanh(), (2 * behind).tanh()
            view = self.view(_joined(maps, 2 * colors - 1, alpha, *gaps, facing, depth))
            view = self.view_hidden((view + self.point_to_view(point)[:, None]).relu_()).relu_()
            visibility, affinity = self.view_outputs(view).float().split([1, 7], dim=-1)
            shares = (2 * visibility).softmax(dim=1)
            compared = torch.cat([2 * colors - 1, maps[..., :COMPARED_WIDTH]], dim=-1)
            mean = (shares * compared).sum(1)
            spread = ((shares * (compared - mean[:, None]).square()).sum(1) + 1e-3).sqrt()
            pooled = (shares.to(view.dtype) * view).sum(1), mean[..., :3], 2 * spread, alpha.amin(1)
            pooled = _joined(point, *pooled, visibility.amax(1).tanh())
            outputs = run_mlp([self.pooled, self.hidden, self.outputs], pooled, self.implementation).float()
        change, own_color, own_share, gain, slope, wanted = outputs.split([1, 3, 1, 3, 1, 7], dim=-1)

        # The views' colours and the point's own compete. A view gains by looking the way that the ray does.
        alike = -(directions[:, None] * to_camera).sum(-1, keepdim=True)
        bids = 2 * visibility + ((1 + wanted[:, None]) * affinity).mean(-1, keepdim=True)
        bids = bids + (1 + 2 * slope[:, None]) * alike
        shares = torch.cat([bids, 2 * own_share[:, None]], dim=1).softmax(dim=1)
        own_color = own_color.sigmoid()
        if features.paint is not None:
            own_color = own_color.lerp(*sample(features.paint, points / HALF_SIDE).split([3, 1], dim=-1))
        color = (shares[:, :-1] * colors).sum(1) * (1 + gain / 4) + shares[:, -1] * own_color
        return density_of(logit + 4 * change)[..., 0], color


def _joined(*parts: Tensor) -> Tensor:
    """In the precision that the next layer wants, which halves what a GPU must move."""
    device = parts[0].device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else parts[0].dtype
    return torch.cat([part.to(dtype) for part in parts], dim=-1)
