"""A plain rasteriser of Gaussian splats, with gradients."""

import torch

from nerfdets_ns.sparse.refinement import DILATION


def rasterize(gaussians, camera):
    centers, rotations, scales, opacities, colors = gaussians
    pose, lens = camera.world_from_camera[0], camera.intrinsics[0]
    local = (centers - pose[:3, 3]) @ pose[:3, :3]
    depth = local[:, 2]
    pixels = local @ lens[:2].T / depth[:, None]
    jacobian = (lens[:2] - pixels[..., None] * lens[2]) / depth[:, None, None]
    w, v, own = rotations[:, None, :1], rotations[:, None, 1:], torch.diag_embed(scales)
    axes = own + 2 * torch.linalg.cross(v, torch.linalg.cross(v, own) + w * own)
    spread = jacobian @ pose[:3, :3].T @ axes.mT
    (xx, xy), (_, yy) = (spread @ spread.mT + DILATION * torch.eye(2).to(spread)).permute(1, 2, 0)[..., None]

    reach = int(3 * xx.maximum(yy).detach().max().sqrt()) + 1
    window = torch.cartesian_prod(*[torch.arange(-reach, reach + 1, device=depth.device)] * 2)
    covered = pixels.detach().floor().long()[:, None] + window
    (x, y), (column, row) = (covered + 0.5 - pixels[:, None]).unbind(-1), covered.unbind(-1)
    alpha = opacities[:, None] * (-(yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy) / 2).exp()
    shown = (alpha >= 1 / 255) & (column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height)
    splat, pixel = shown.nonzero()[:, 0], (row * camera.width + column)[shown]
    order = (pixel * len(depth) + depth.argsort().argsort()[splat]).argsort()
    splat, pixel, alpha = splat[order], pixel[order], alpha[shown][order].clamp(max=0.999)

    lost = (1 - alpha).log().double()
    before = lost.cumsum(0) - lost
    weights = alpha * (before - before[torch.searchsorted(pixel, pixel)]).exp().float()
    rgba = torch.nn.functional.pad(colors, (0, 1), value=1.0)[splat] * weights[:, None]
    return rgba.new_zeros(camera.height * camera.width, 4).index_add(0, pixel, rgba).view(camera.height, -1, 4)
