"""The latest objects of the assortment, rendered by workers and kept on the device, and batches drawn from them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int, UInt8
from torch import Tensor

from nerfdets_ns.data.object_batches import ObjectBatch, ObjectTargets
from nerfdets_ns.data.objects import on_black
from nerfdets_ns.geometry.aiming import studio_cameras
from nerfdets_ns.geometry.cameras import Cameras, rays_through
from nerfdets_ns.geometry.studio import CAMERA_DISTANCE
from nerfdets_ns.scene import Views
from nerfdets_ns.synthetic.camera_path import orbit
from nerfdets_ns.synthetic.studio import Studio
from recipes.objects.assortment import Assortment

SIDE = 200
VIEWS, VIEWS_FROM_BELOW = 10, 2
"""The last ones see the underside, which OmniObject3D never shows and a mesh needs."""
INPUT_RAY_SHARE = 0.3
"""How likely an input view is to give a ray, beside any other view."""


class Rendered(NamedTuple):
    world_from_camera: Float[Tensor, "*object view 4 4"]
    intrinsics: Float[Tensor, "*object view 3 3"]
    rgba: UInt8[Tensor, "*object view side side 4"]
    depth: Float[Tensor, "*object view side side"]


@dataclass(frozen=True)
class Renderer:
    assortment: Assortment
    seed: int

    def __call__(self, index: int) -> Rendered:
        rng = np.random.default_rng([self.seed, index])
        model, poses = self.assortment.draw(rng), orbit(rng, VIEWS)
        poses[-VIEWS_FROM_BELOW:, 2, 3] *= -1
        if rng.random() < 0.25:
            poses[:, :3, 3] *= np.exp(rng.uniform(np.log(2.7), np.log(12))) / CAMERA_DISTANCE
        cameras = studio_cameras(Cameras(torch.from_numpy(poses), torch.eye(3), SIDE, SIDE), SIDE)
        light = (rng.normal(size=3) + np.array([0, 0, 1])) * rng.uniform(0.02, 0.2)
        studio = Studio(model, cameras.intrinsics[0].numpy(), SIDE, light)
        images, depths = zip(*map(studio.render, cameras.world_from_camera.numpy()), strict=True)
        rgba, depth = np.stack([on_black(image) for image in images]), np.stack(depths).astype(np.float16)
        return Rendered(
            cameras.world_from_camera.float(), cameras.intrinsics.float(), *map(torch.tensor, (rgba, depth))
        )


class Pool:
    def __init__(self, capacity: int, example: Rendered, device: str) -> None:
        self.kept = Rendered(*(part.new_empty(capacity, *part.shape, device=device) for part in example))
        self.capacity, self.device, self.count = capacity, device, 0

    def add(self, rendered: Rendered) -> None:
        """It takes the place of the oldest."""
        for kept, part in zip(self.kept, rendered, strict=True):
            kept[self.count % self.capacity] = part
        self.count += 1

    def batch(self, step: int, steps: int, objects: int, views: int, rays: int) -> ObjectBatch:
        generator = torch.Generator(self.device).manual_seed(step)

        def uniform(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator, device=self.device)

        chosen = (uniform(objects, 1) * min(self.count, self.capacity)).long()
        inputs = self._inputs(chosen, views, uniform(objects, 5, VIEWS))
        shares = torch.ones(objects, VIEWS, device=self.device).scatter_(1, inputs, INPUT_RAY_SHARE)
        view = torch.multinomial(shares, rays, replacement=True, generator=generator)
        row, column = (uniform(2, objects, rays) * SIDE).long()
        # An object comes round several times, and each time its colours are in another order or dimmer.
        plain = torch.arange(3, device=self.device).expand(objects, 3)
        order = torch.where(uniform(objects, 1) < 0.4, uniform(objects, 3).argsort(), plain)
        tint = F.one_hot(order, 3) * (1 - 0.1 * uniform(objects, 1, 1))

        poses, intrinsics, rgba, depth = self.kept
        cameras = Cameras(poses[chosen].flatten(0, 2), intrinsics[chosen].flatten(0, 2), SIDE, SIDE)
        first = VIEWS * torch.arange(objects, device=self.device)[:, None]
        through = rays_through(torch.stack([column, row], -1).flatten(0, 1) + 0.5, (first + view).flatten(), cameras)
        seen, depths = rgba[chosen, view, row, column] / 255, depth[chosen, view, row, column].float()
        colors, alpha = seen[..., :3] @ tint, seen[..., 3]
        known = ((depths > 0) & (alpha == 1)) | (alpha == 0)
        photos = rgba[chosen, inputs]
        images = (photos[..., :3].flatten(1, 3).float() @ tint).round().byte().view_as(photos[..., :3]).movedim(-1, 2)
        return ObjectBatch(
            [
                Views(Cameras(pose, lens, SIDE, SIDE), own, alpha=cover)
                for pose, lens, own, cover in zip(
                    poses[chosen, inputs], intrinsics[chosen, inputs], images, photos[..., 3], strict=True
                )
            ],
            [
                ObjectTargets(through[index * rays : (index + 1) * rays], *truth)
                for index, truth in enumerate(zip(colors, alpha, depths, known, strict=True))
            ],
            seed=step,
            progress=step / steps,
        )

    def _inputs(
        self, chosen: Int[Tensor, "object 1"], count: int, draws: Float[Tensor, "object try view"]
    ) -> Int[Tensor, "object count"]:
        """Mostly from above. Every other object gets the best spread of several tries, as a user would choose."""
        draws[..., -VIEWS_FROM_BELOW:] += torch.where(draws[:, :1, :1] < 0.1, 0, 1)
        tries = draws.argsort()[..., :count]
        places = self.kept.world_from_camera[chosen[..., None], tries][..., :3, 3]
        best = (places - places.mean(2, keepdim=True)).square().sum((2, 3)).argmax(1)
        rows = torch.arange(len(chosen), device=self.device)
        return tries[rows, best * (rows % 2)]
