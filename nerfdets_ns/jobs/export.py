"""`nerfdets export`: one portable file of weights."""

from pathlib import Path

from nerfdets_ns.detection.storage import load_detector, save_detector
from nerfdets_ns.messages import DataError


def export(weights: Path | str, out: Path | str) -> Path:
    """Writes the weights with their architecture, class names and format version. It replaces no file."""
    out = Path(out)
    if out.suffix.lower() != ".safetensors":
        raise DataError(f"{out}: the name must end in .safetensors.")
    if out.exists():
        raise DataError(f"{out} already exists. Delete it, or choose another name.")
    save_detector(load_detector(Path(weights)), out)
    return out
