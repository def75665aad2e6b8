"""Stand-ins for released checkpoints, with the seeded weights that the known answers were made with."""

import json
import zlib

import numpy as np
import torch


def seeded_state_dict(listing):
    weights = {}
    for name, entry in json.loads(listing.read_text()).items():
        if "constant" in entry:
            values = np.resize(entry["constant"], entry["shape"])
        else:
            noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, entry["shape"])
            values = entry["offset"] + entry["gain"] * noise
        weights[name] = torch.from_numpy(np.array(values, dtype=entry.get("dtype", "float32")))
    return weights


def with_mmdetection3d_names(weights):
    inside_blocks = {
        ".conv1.": ".conv0.conv.",
        ".norm1.": ".conv0.bn.",
        ".conv2.": ".conv1.conv.",
        ".norm2.": ".conv1.bn.",
        ".downsample.0.": ".downsample.conv.",
        ".downsample.1.": ".downsample.bn.",
    }
    in_head = {"centerness_conv": "conv_center", "reg_conv": "conv_reg", "cls_conv": "conv_cls"}

    def renamed(name):
        table = inside_blocks if name.startswith("neck_3d.down") else in_head
        return next((name.replace(old, new) for old, new in table.items() if old in name), name)

    return {renamed(name): tensor for name, tensor in weights.items()}


def unmatched_boxes(found, expected, tolerance):
    """How many boxes on each side have no twin. Rows are label, score, centre and size."""
    gap = np.abs(np.asarray(found)[:, None] - np.asarray(expected))
    twins = (gap[..., 0] == 0) & (gap[..., 1] < tolerance / 10) & (gap[..., 2:] < tolerance).all(-1)
    return max((~twins.any(0)).sum(), (~twins.any(1)).sum())
