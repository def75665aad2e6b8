"""`nerfdets export`: one portable file of weights."""

from pathlib import Path

from nerfdets_ns.detection.storage import detector_from, save_detector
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
    stored = read_weights(find_weights(Path(weights)))
    if stored.task == sparse.TASK:
        sparse.save_network(sparse.network_from(stored), out)
    else:
        save_detector(detector_from(stored), out)
    return out
