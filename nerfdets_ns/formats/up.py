"""Up directions as users type and read them."""

import math

from nerfdets_ns.geometry.similarity import Z_UP, Vector
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import checked_up

_AXES: dict[str, Vector] = {
    "+x": (1.0, 0.0, 0.0),
    "-x": (-1.0, 0.0, 0.0),
    "+y": (0.0, 1.0, 0.0),
    "-y": (0.0, -1.0, 0.0),
    "+z": (0.0, 0.0, 1.0),
    "-z": (0.0, 0.0, -1.0),
}


def parse_up(text: str) -> Vector:
    """The unit vector for an axis, such as `z` or `-Y`, or for three numbers, such as `0,1,0`."""
    word = text.strip().lower()
    if axis := _AXES.get(word) or _AXES.get(f"+{word}"):
        return axis
    try:
        x, y, z = map(float, word.strip("()[]").replace(",", " ").split())
    except ValueError:
        raise DataError(
            f"--up is {text!r}, which is no direction. Give an axis, such as z or -y, or three numbers, such as 0,1,0."
        ) from None
    return checked_up((x, y, z), "--up")


def up_text(up: Vector) -> str:
    """What `parse_up` reads."""
    return next((name for name, axis in _AXES.items() if axis == up), ",".join(f"{part:.3f}" for part in up))


def up_sentence(up: Vector) -> str | None:
    """What to tell the user of an up that is not +z."""
    if up == Z_UP:
        return None
    return (
        f"Up is taken to be {up_text(up)}, {math.degrees(math.acos(max(-1, min(1, up[2])))):.0f} degrees from +z, so "
        "boxes have `rotation` in place of `yaw`. If that is wrong, give --up."
    )
