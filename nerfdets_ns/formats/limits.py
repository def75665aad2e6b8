"""The most that is read. Each limit lies well above real data, and spares a long wait for a damaged file."""

from pathlib import Path

from nerfdets_ns.messages import DataError

MAX_FRAMES = 200_000
MAX_BOXES = 100_000
MAX_COORDINATE = 1e15
MAX_TEXT_BYTES = 2**28
MAX_FRAME_BYTES = 2**28


def require_at_most(count: int, limit: int, things: str, source: Path | str) -> None:
    if count > limit:
        raise DataError(f"{source}: it has {count:,} {things}, and the limit is {limit:,}. Split it, or copy it again.")
