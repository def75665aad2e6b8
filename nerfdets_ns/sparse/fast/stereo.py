"""How far the photos disagree about the colour of the surface that a field puts on their own rays."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from nerfdets_ns.sparse.fast.encoder import Features
from nerfdets_ns.sparse.fast.photos import look_up

COLOR_TOLERANCE = 0.08
"""Colours that differ by much more all cost the same."""
HIDDEN_DEPTH, HIDDEN_SOFTNESS = 0.08, 0.03


def disagreement(
    features: Features,
    photos: Float[Tensor, "1 view side side 4"],
    views: Int[Tensor, " ray"],
    points: Float[Tensor, "ray sample 3"],
    weights: Float[Tensor, "ray sample"],
) -> Float[Tensor, ""]:
    """Each ray comes from one of `views`, and is compared in the others that see its end. Only `weights` learn."""
    shares = weights / weights.sum(-1, keepdim=True).clamp(min=0.1)
    with torch.no_grad():
        places, depth = features.photos.project(points.flatten(0, 1)[None])
        colors = look_up(photos, places)[0].unflatten(1, shares.shape)
        behind = (depth - look_up(features.depths, places)).view(-1, *shares.shape)
        seen = ((HIDDEN_DEPTH - (behind * shares).sum(-1)) / HIDDEN_SOFTNESS).sigmoid()
        difference = (colors - colors[views, torch.arange(len(views), device=views.device)]).norm(dim=-1)
        costs = (seen[..., None] * -torch.expm1(-difference / COLOR_TOLERANCE)).sum(0)
    return (shares * costs).sum(-1).mean()
