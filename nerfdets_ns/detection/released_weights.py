"""Reading NeRF-Det's checkpoints, as released and as MMDetection3D's port names them."""

import re
from dataclasses import replace

import torch
from torch import Tensor

from nerfdets_ns.detection.config import NERFDET, DetectorConfig
from nerfdets_ns.detection.grid import SCALES

_UNUSED = r"(cov|mean_mapping|cov_mapping|mapping_2d|neck\.fpn_convs\.[123]|nerf_mlp\.\w+_encoder)\."
_DOWN = r"neck_3d\.down_layer_(\d)\.0\."
_RENAMES = {
    r"neck\.lateral_convs\.(\d)\.conv": r"fpn.laterals.\1",
    r"neck\.fpn_convs\.0\.conv": r"fpn.output",
    _DOWN + r"(?:conv0\.conv|conv1)": r"stages.0.neck.down.\1.first.0",
    _DOWN + r"(?:conv0\.bn|norm1)": r"stages.0.neck.down.\1.first.1",
    _DOWN + r"(?:conv1\.conv|conv2)": r"stages.0.neck.down.\1.second.0",
    _DOWN + r"(?:conv1\.bn|norm2)": r"stages.0.neck.down.\1.second.1",
    _DOWN + r"downsample\.(?:conv|0)": r"stages.0.neck.down.\1.skip.0",
    _DOWN + r"downsample\.(?:bn|1)": r"stages.0.neck.down.\1.skip.1",
    r"neck_3d\.up_block_1\.(\d)": r"stages.0.neck.up.0.\1",
    r"neck_3d\.up_block_2\.(\d)": r"stages.0.neck.up.1.\1",
    r"neck_3d\.out_block_(\d\.\d)": r"stages.0.neck.out.\1",
    r"bbox_head\.(?:centerness_conv|conv_center)": r"stages.0.head.centerness",
    r"bbox_head\.(?:reg_conv|conv_reg)": r"stages.0.head.regression",
    r"bbox_head\.(?:cls_conv|conv_cls)": r"stages.0.head.classifier",
    r"mapping\.0": r"field.mapping",
    r"nerf_mlp\.mlp\.base\.hidden_layers\.(\d)": r"field.trunk.\1",
    r"nerf_mlp\.mlp\.sigma_layer\.output_layer": r"field.density_head",
    r"nerf_mlp\.mlp\.bottleneck_layer\.output_layer": r"field.bottleneck",
    r"nerf_mlp\.mlp\.rgb_layer\.hidden_layers\.0": r"field.color_head.0",
    r"nerf_mlp\.mlp\.rgb_layer\.output_layer": r"field.color_head.2",
}


def convert_released(released: dict[str, Tensor]) -> tuple[DetectorConfig, dict[str, Tensor]]:
    """The architecture that the weights fit, and the weights under our names."""
    weights = {_renamed(name): tensor for name, tensor in released.items() if not re.match(_UNUSED, name)}
    gains = [f"bbox_head.scales.{scale}.scale" for scale in range(SCALES)]
    if all(name in weights for name in gains):
        weights["stages.0.head.scale_gains"] = torch.stack([weights.pop(name).reshape(()) for name in gains])
    backbone = "resnet101" if "backbone.layer3.22.conv1.weight" in weights else "resnet50"
    return replace(NERFDET.detector, backbone=backbone), weights


def _renamed(name: str) -> str:
    module, _, parameter = name.rpartition(".")
    for pattern, ours in _RENAMES.items():
        if match := re.fullmatch(pattern, module):
            return f"{match.expand(ours)}.{parameter}"
    return name
