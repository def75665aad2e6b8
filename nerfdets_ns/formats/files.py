"""Writing files so that a crash leaves the old one or the new one, never a part."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path, *, scratch: Path | None = None) -> Iterator[Path]:
    """A temporary path, in `scratch` or else beside `path`, that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = (scratch or path.parent) / f".{path.name}.{secrets.token_hex(4)}.partial"  # Machines may share it.
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path) if error.filename in (None, partial, str(partial)) else error.filename
        raise
    finally:
        partial.unlink(missing_ok=True)
