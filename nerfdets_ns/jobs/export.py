"""`nerfdets export`: one portable file of weights."""

from pathlib import Path

from nerfdets_ns.detection.storage import load_detector, save_detector
from nerfdets_ns.formats.weights import find_weights, read_weights
from nerfdets_ns.messages import DataError
from nerfdets_ns.sparse import storage as sparse


def export(weights: Path | str, out: Path | str) -> Path:
    """Writes the weights with their architecture, class names and format version. It replaces no file."""
    out = Path(out)
    if out.suffix.lower() != ".safetensors":
        raise DataError(f"{out}: the name must end in .safetensors.")
    if out.exists():
        raise DataError(f"{out} already exists. Delete it, or choose another name.")
    if read_weights(find_weights(Path(weights))).task == sparse.TASK:
        sparse.save_network(sparse.load_network(Path(weights)), out)
    else:
        save_detector(load_detector(Path(weights)), out)
    return out
