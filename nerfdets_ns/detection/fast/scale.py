"""How long the poses' unit is: the depth that each view shows in metres, over the depth that matches triangulate."""

import torch
import torch.nn.functional as F

from nerfdets_ns.detection.fast.depth import Glance
from nerfdets_ns.geometry.cameras import Cameras, image_rays

PARTNERS = 6
MIN_LIKENESS = 0.6
MIN_SINE = 0.15
MAX_MISS = 0.04
"""How far apart two rays may pass, as a share of their depth."""
MIN_MATCHES = 30
WINDOW = 0.35


def metres_per_unit(glance: Glance, cameras: Cameras) -> float | None:
    """The cameras have one pixel a patch. None if the views share too little."""
    descriptors = glance.descriptors.flatten(1, 2)
    directions = image_rays(cameras).directions.view(len(cameras), -1, 3)
    some = descriptors[:, ::3]
    kinship = torch.stack([(own @ some.mT).amax(-1).clamp(min=MIN_LIKENESS).mean(-1) for own in some])
    ratios = []
    for other in kinship.fill_diagonal_(0).topk(min(PARTNERS, len(cameras) - 1)).indices.T:
        table = descriptors @ descriptors[other].mT
        likeness, match = table.max(-1)
        mutual = table.argmax(1).gather(1, match) == torch.arange(match.shape[1], device=match.device)
        theirs = F.normalize(directions[other[:, None], match], dim=-1)
        baseline = (cameras.positions[other] - cameras.positions)[:, None].expand_as(theirs)
        normal = torch.linalg.cross(directions, theirs)
        area = normal.norm(dim=-1).clamp(min=1e-9)
        depth, their_depth = (
            (torch.linalg.cross(baseline, ray) * normal).sum(-1) / area**2 for ray in (theirs, directions)
        )
        miss = (baseline * normal).sum(-1).abs() / area
        sound = mutual & (likeness > MIN_LIKENESS) & (area > MIN_SINE) & (miss < MAX_MISS * depth.minimum(their_depth))
        ratios.append(glance.log_depth.flatten(1)[sound] - depth[sound].log())
    if sum(map(len, ratios)) < MIN_MATCHES:
        return None
    found = torch.cat(ratios).sort().values
    # Wrong matches scatter, so the answer is the middle of the densest stretch.
    crowd = torch.searchsorted(found, found + WINDOW) - torch.searchsorted(found, found - WINDOW)
    return float(found[(found - found[crowd.argmax()]).abs() < WINDOW].median().exp())
