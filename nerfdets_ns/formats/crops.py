"""The arguments with which `ns-export` cuts a box out of a run."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from nerfdets_ns.formats.runs import RunFrame, split_scale


def crop_arguments(record: Mapping[str, Any], frame: RunFrame) -> str:
    """`record` is a box as boxes.json lists it."""
    transform, scale = split_scale(frame.run_from_data)
    if "rotation" in record:
        data_from_box = Rotation.from_quat(np.roll(record["rotation"], -1))  # SciPy has w last.
    else:
        data_from_box = Rotation.from_rotvec([0, 0, record.get("yaw", 0.0)])
    with warnings.catch_warnings():
        # At a pitch of 90 degrees the angles are not unique, but they still give the rotation.
        warnings.filterwarnings("ignore", "Gimbal lock")
        roll_pitch_yaw = (Rotation.from_matrix(transform[:, :3]) * data_from_box).as_euler("xyz")
    values = {
        "center": scale * transform @ [*record["center"], 1],
        "rotation": roll_pitch_yaw,
        "scale": scale * np.array(record["size"]),
    }
    # Never an exponent: the command line would take -1e-05 for a flag.
    return " ".join(f"--obb-{name} {x:.6f} {y:.6f} {z:.6f}" for name, (x, y, z) in values.items())
