"""How a person films a room with a phone, and what the phone's camera does to the light."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.random import Generator

from nerfdets_ns.synthetic.camera_path import poses_from
from nerfdets_ns.synthetic.furnished.plan import Plan
from nerfdets_ns.synthetic.materials import pick
from nerfdets_ns.synthetic.raycast import RayCaster

ELBOW_ROOM_METRES = 0.25
GLANCED_AT = ("door", "window", "curtain")
SPOTS = 1500
SPOTS_TRIED = 48


def film(rng: Generator, plan: Plan, caster: RayCaster, frames: int) -> Float[np.ndarray, "view 4 4"]:
    """World-from-camera poses. Most look at some part of a labelled piece, often from close by."""
    spots = _free_spots(rng, plan, caster)
    subjects = [piece for piece in plan.pieces if piece.label]
    shares = np.array([0.6 + np.sort(piece.size)[1:].prod() ** 0.5 for piece in subjects])
    shares *= [0.45 if piece.label in GLANCED_AT else 1 for piece in subjects]
    photos, closeness, idle = np.zeros(len(subjects)), rng.uniform(0.85, 1.9), rng.uniform(0.05, 0.25)
    positions, targets = [], []
    for _ in range(frames):
        target, reach = rng.uniform(0, plan.size), 0.2
        if subjects and rng.random() > idle:
            chosen = int(((photos + rng.random(len(subjects))) / shares).argmin())
            photos[chosen] += 1
            reach = float(np.linalg.norm(subjects[chosen].size)) / 2
            target = subjects[chosen].center + rng.normal(0, 0.2 * reach, 3)
        tried = spots[rng.integers(len(spots), size=SPOTS_TRIED)]
        sights = target - tried
        distance = np.linalg.norm(sights, axis=1)
        hidden = caster.cast(tried, sights / distance[:, None]).distance < distance - reach - 0.1
        wanted = (closeness + 0.4 * reach) * np.exp(rng.normal(0, 0.3))
        steep = abs(sights[:, 2]) / distance
        best = (3 * hidden + abs(np.log(distance / wanted)) + steep**4 + rng.uniform(0, 0.3, SPOTS_TRIED)).argmin()
        positions.append(tried[best])
        targets.append(target)
    x, y, z = (np.array(targets) - positions).T
    heading = np.arctan2(y, x) + rng.normal(0, 0.16, frames)
    pitch = (np.arctan2(z, np.hypot(x, y)) + rng.normal(-0.02, 0.12, frames)).clip(-1.3, 0.9)
    poses = poses_from(np.array(positions), heading, pitch, rng.normal(0, rng.uniform(0.02, 0.1), frames))
    return poses[_walking_order(poses)]


def _free_spots(rng: Generator, plan: Plan, caster: RayCaster) -> Float[np.ndarray, "spot 3"]:
    """Places in the room with space around them, and nothing higher than a table below."""
    spots = rng.uniform(0, plan.size, (SPOTS, 3))
    spots[:, 2] = rng.normal(rng.uniform(1.1, 1.5), 0.17, SPOTS).clip(0.7, 1.9)
    angles = np.arange(8) * np.pi / 4
    around = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    space = caster.cast(spots.repeat(8, 0), np.tile(around, (SPOTS, 1))).distance.reshape(SPOTS, 8)
    below = spots[:, 2] - caster.cast(spots, np.array([0, 0, -1])).distance
    corner = plan.walls[2].end if len(plan.walls) > 4 else complex(*plan.size[:2])
    in_notch = (spots[:, 0] > corner.real) & (spots[:, 1] > corner.imag)
    # A spot inside a wardrobe has space on all sides, but little on any.
    faults = 4 * in_notch + 2 * (space.min(1) < ELBOW_ROOM_METRES) + 2 * (space.max(1) < 0.9)
    faults += below > np.minimum(spots[:, 2] - 0.45, rng.uniform(0, 0.9, SPOTS))
    return spots[faults == faults.min()]


def _walking_order(poses: Float[np.ndarray, "view 4 4"]) -> list[int]:
    """Each frame is followed by the most alike of those that are left."""
    looks = poses[:, :3, 2:].reshape(len(poses), -1)
    order, left = [0], np.arange(1, len(poses))
    while len(left):
        order.append(int(left[np.linalg.norm(looks[left] - looks[order[-1]], axis=1).argmin()]))
        left = left[left != order[-1]]
    return order


@dataclass(frozen=True)
class Sensor:
    brightness: float
    balance: Float[np.ndarray, "3"]
    contrast: float
    saturation: float
    noise: float
    shake: float

    @staticmethod
    def drawn(rng: Generator) -> "Sensor":
        balance = np.exp(rng.normal(0.03, 0.07) * np.array([1, 0, -1.3]) + rng.normal(0, 0.015, 3))
        noise, shake = rng.uniform(0.3, 3), pick(rng, 0.002, 0.004, 0.01)
        return Sensor(rng.uniform(0.35, 0.7), balance, rng.uniform(0.95, 1.45), rng.uniform(0.8, 1.25), noise, shake)

    def develop(
        self, light: Float[np.ndarray, "height width 3"], rng: Generator
    ) -> UInt8[np.ndarray, "height width 3"]:
        """Exposure and white balance follow each frame part of the way, and the hand blurs it."""
        means = np.minimum(light[::6, ::6], 4 * np.median(light[::6, ::6]) + 0.05).mean((0, 1)) + 1e-4
        gains = self.balance * (means.mean() / means) ** 0.25 * self.brightness * 0.9 / means.mean() ** 0.9
        mixing = self.saturation * np.eye(3) + (1 - self.saturation) / 3
        light = cv2.transform(light, mixing * gains * np.exp(rng.normal(0, 0.1)))
        streak, kernel = rng.normal(0, self.shake * max(light.shape), 2).clip(-4, 4), np.zeros((9, 9), np.float32)
        np.add.at(kernel, tuple((4 + np.linspace(-0.5, 0.5, 16) * streak[:, None]).round().astype(int)), 1 / 16)
        light = cv2.GaussianBlur(cv2.filter2D(light, -1, kernel), (3, 3), 0.55).clip(min=0)
        toned = cv2.pow(1 - cv2.exp(-1.25 * light), self.contrast / 2.2)
        grain = rng.standard_normal((*light.shape[:2], 1), dtype=np.float32) * self.noise
        return (toned * 260 + grain).clip(0, 255).astype(np.uint8)
