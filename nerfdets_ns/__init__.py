"""Posed photos to 3D: boxes in rooms, and objects from a few views. docs/api.md has examples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nerfdets_ns.messages import DataError

if TYPE_CHECKING:
    from nerfdets_ns.jobs.check import check
    from nerfdets_ns.jobs.demo import demo
    from nerfdets_ns.jobs.demo_object import demo_object
    from nerfdets_ns.jobs.detect import detect
    from nerfdets_ns.jobs.detect_arrays import detect_arrays
    from nerfdets_ns.jobs.export import export
    from nerfdets_ns.jobs.reconstruct import reconstruct
    from nerfdets_ns.jobs.reconstruct_arrays import reconstruct_arrays
    from nerfdets_ns.jobs.score import score
    from nerfdets_ns.jobs.synth import synth_objects, synth_rooms

__all__ = [
    "DataError",
    "check",
    "demo",
    "demo_object",
    "detect",
    "detect_arrays",
    "export",
    "reconstruct",
    "reconstruct_arrays",
    "score",
    "synth_objects",
    "synth_rooms",
]


def __getattr__(name: str) -> Any:
    """Jobs load on first use, since they import torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "synth" if name.startswith("synth") else name
    return getattr(import_module(f"{__name__}.jobs.{module}"), name)
