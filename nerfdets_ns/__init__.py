"""Labelled 3D boxes from posed photos of rooms. Each function does what the `nerfdets` command of its name does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nerfdets_ns.messages import DataError

if TYPE_CHECKING:
    from nerfdets_ns.jobs.check import check
    from nerfdets_ns.jobs.demo import demo
    from nerfdets_ns.jobs.detect import detect
    from nerfdets_ns.jobs.export import export
    from nerfdets_ns.jobs.score import score
    from nerfdets_ns.jobs.synth import synth_rooms

__all__ = ["DataError", "check", "demo", "detect", "export", "score", "synth_rooms"]


def __getattr__(name: str) -> Any:
    """Jobs load on first use, since they import torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.jobs.{name.partition('_')[0]}"), name)
