"""How the commands talk to the user: plain sentences on standard error, and no traceback for bad input."""

import errno
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

OUT_OF_MEMORY_REMEDY = (
    "Close other programs on it, or use fewer views or rays (see --help), a fast or tiny method, or the CPU."
)


class DataError(Exception):
    """Input that cannot be used. The message names the file, the cause and the remedy."""


class SettingsError(DataError, ValueError):
    """`ns-train` reports a ValueError from a config as a mistake on its command line."""


class TeamBrokenError(Exception):
    """Another of the job's processes has ended."""


def require_settings(rules: dict[str, bool]) -> None:
    for rule, holds in rules.items():
        if not holds:
            raise SettingsError(f"These settings cannot be used: {rule}.")


class _Sentences(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, since a progress bar swaps it to keep lines above itself.
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def show_messages() -> None:
    log = logging.getLogger("nerfdets_ns")
    log.handlers, log.propagate = [_Sentences()], False
    log.setLevel(logging.INFO)
    # Nerfstudio's use of older torch idioms is nothing that a user can act on.
    warnings.filterwarnings("ignore", module=r"nerfstudio\.")


@contextmanager
def explained_errors() -> Iterator[None]:
    """Ends the program with the message of an error that the user can put right."""
    try:
        yield
    except DataError as error:
        raise SystemExit(f"Error: {error}") from None
    except TeamBrokenError:
        raise SystemExit(
            "Error: Another of this run's processes has ended. Mend what it reports, and resume."
        ) from None
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # Importing torch would slow `--help`.
            raise
        raise SystemExit(f"Error: The GPU ran out of memory. {OUT_OF_MEMORY_REMEDY}") from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise SystemExit(
                f"Error: The disk is full. Free some space for {error.filename or 'the output'}."
            ) from None
        place = f"{error.filename}: " if error.filename else ""
        cause = error.strerror or error
        raise SystemExit(f"Error: {place}{cause}. Check the path, its permissions and the free space.") from None
