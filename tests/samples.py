"""Small seeded scenes and networks that many tests share."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from nerfdets_ns.data.examples import Sampling, draw_example
from nerfdets_ns.data.frames import ImageSize
from nerfdets_ns.data.objects import load_shots
from nerfdets_ns.detection.config import NERFDETS_TINY
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.fast.config import FastConfig
from nerfdets_ns.detection.fast.detector import FastDetector
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.ops.dinov2 import FEATURE_WIDTH
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import TINY
from nerfdets_ns.sparse.fast.config import LightFieldConfig
from nerfdets_ns.sparse.fast.network import LightField
from nerfdets_ns.sparse.network import PixelNeRF
from nerfdets_ns.synthetic.objects import make_object

CLASSES = ("chair", "table")
SMALL = replace(
    NERFDETS_TINY.detector,
    grid=(12, 12, 4),
    grid_extent=(4.0, 4.0, 2.0),
    images=ImageSize(48, 32),
    views=8,
    backbone_stages=2,
    frozen_stages=1,
    width=16,
    head_width=16,
    fusion_heads=4,
)
SAMPLING = Sampling(source_views=6, target_views=2, rays=32, grid_jitter=0.05)
BOXES = Boxes.of([[0.6, 0.5, 0.5], [-0.7, -0.4, 0.6]], [[1.0, 0.9, 1.0], [1.4, 0.9, 1.2]], [0, 1], [0.3, -0.5]).to(
    torch.float32
)


def ring_of_cameras(count, width=48, height=32, seed=0):
    """Cameras around the origin that look roughly at it, each with its own intrinsics."""
    random = np.random.default_rng(seed)
    heading = np.linspace(0, 360, count, endpoint=False) + random.uniform(-10, 10, count)
    angles = np.column_stack([heading, random.uniform(-115, -95, count), random.uniform(-5, 5, count)])
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("ZXZ", angles, degrees=True).as_matrix()
    poses[:, :3, 3] = [0, 0, 0.8] - 1.9 * poses[:, :3, 2]
    intrinsics = np.array([[0.8 * width, 0, width / 2], [0, 0.8 * width, height / 2], [0, 0, 1]]) + np.pad(
        random.uniform(-1, 1, (count, 2, 3)) * [[1, 0, 1], [0, 1, 1]], ((0, 0), (0, 1), (0, 0))
    )
    return Cameras(torch.tensor(poses).float(), torch.tensor(intrinsics).float(), width, height)


def random_views(count=8, width=48, height=32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    images = torch.randint(256, (count, 3, height, width), generator=generator, dtype=torch.uint8)
    depth = 1 + torch.rand(count, height, width, generator=generator)
    return Views(ring_of_cameras(count, width, height, seed), images, depth, fixed_grid=True)


def random_boxes(count, seed, classes=1, oriented=True):
    random = np.random.default_rng(seed)
    yaw = random.uniform(-4, 4, count) if oriented else None
    centers, sizes = random.uniform(-1, 1, (count, 3)), random.uniform(0.3, 2, (count, 3))
    return Boxes.of(centers, sizes, random.integers(classes, size=count), yaw, random.random(count))


def small_detector(oriented=True, **changes):
    torch.manual_seed(0)
    return Detector(replace(SMALL, **changes), CLASSES, oriented)


def small_fast_detector(oriented=True, classes=CLASSES):
    torch.manual_seed(0)
    config = FastConfig(ImageSize(56, 42), image_width=24, point_width=16, volume_width=8, head_width=32, cell=0.4)
    return FastDetector(config, classes, oriented)


def with_features(example):
    """Random ones stand in for the backbone's."""
    features = torch.randn(len(example.sources), 3, 4, FEATURE_WIDTH, generator=torch.Generator().manual_seed(0))
    return replace(example, sources=replace(example.sources, features=features.half()))


def small_network(**changes):
    torch.manual_seed(0)
    sizes = {"image_side": 32, "coarse_samples": 24, "importance_samples": 4, "depth_samples": 4, "mesh_resolution": 24}
    return PixelNeRF(replace(replace(TINY.network, width=16, backbone_stages=1, depth_weight=0.1, **sizes), **changes))


def small_light_field(**changes):
    """Its readouts are not zero, so every part plays a role."""
    torch.manual_seed(0)
    config = LightFieldConfig(64, 32, (8, 32), 8, (8, 32), (1, 1), paint=True, coarse_samples=24, mesh_resolution=24)
    network = LightField(replace(config, **changes))
    for weight in network.parameters():
        weight.data.add_(0.02 * torch.randn_like(weight))
    return network


def object_views(index=4, size=32, views=6):
    obj = make_object(0, index, views=views, size=size)
    return load_shots(obj, obj.shots, range(views), size)


def small_example(views=None, boxes=BOXES, seed=0, **changes):
    views = random_views() if views is None else views
    return draw_example(views.__getitem__, len(views), boxes, replace(SAMPLING, **changes), np.random.default_rng(seed))
