"""The handles on the selected box: a square to move it, an arc to turn it, and an arrow on each face."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import viser
from viser.transforms import SO3

from nerfdets_ns.viz.draft import Box

Edit = Callable[[Callable[[Box], Box], str], None]
"""Takes a change to the selected box, and the name of the control that makes it."""
MOVER_PIXELS, ARROW_PIXELS = 90, 42
MOVER = "mover"
FACES = {f"face_{axis}_{sign + 1}": (axis, sign) for axis in range(3) for sign in (-1, 1)}


class Gizmo:
    def __init__(self, scene: viser.SceneApi, edit: Edit) -> None:
        add = partial(scene.add_transform_controls, fixed=True, depth_test=False, line_width=4, visible=False)
        # With x and y alone, the only arc turns about z, and boxes stay upright.
        self._handles = {
            MOVER: add(f"/gizmo/{MOVER}", MOVER_PIXELS, active_axes=(True, True, False), disable_axes=True)
        }
        for name, (axis, _) in FACES.items():
            self._handles[name] = add(f"/gizmo/{name}", ARROW_PIXELS, active_axes=(axis == 0, axis == 1, axis == 2))
        for name, handle in self._handles.items():
            handle.on_update(lambda _, name=name: edit(partial(self._dragged, name), name))

    def show(self, box: Box | None, held: str = "") -> None:
        """The handle that is `held` follows the mouse, and would stutter if it were placed too."""
        for name, handle in self._handles.items():
            if box and name != held:
                axis, sign = FACES.get(name, (0, 0))
                # An arrow points along its own axis, so half a turn about another makes it point outwards.
                flip = SO3.from_x_radians if axis == 2 else SO3.from_z_radians
                handle.wxyz = (SO3.from_z_radians(box.yaw) @ flip(math.pi * (sign < 0))).wxyz
                handle.position = box.along(axis, sign * box.size[axis] / 2)
            handle.visible = box is not None

    def _dragged(self, name: str, box: Box) -> Box:
        handle = self._handles[name]
        if name in FACES:
            return box.with_face_at(*FACES[name], handle.position.tolist())
        return replace(box, center=tuple(handle.position.tolist()), yaw=float(SO3(handle.wxyz).compute_yaw_radians()))
