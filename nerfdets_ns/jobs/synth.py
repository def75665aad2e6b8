"""`nerfdets synth rooms`: renders a labelled data set."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.progress import track

from nerfdets_ns.formats.captures import read_capture, write_capture
from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.rooms import CLASSES, make_room, room_id


def synth_rooms(
    out: Path, *, count: int = 200, seed: int = 0, frames: int = 40, width: int = 320, height: int = 240
) -> list[Path]:
    """Writes each room as a capture in `out/<room id>`, and returns those folders.

    Rooms that are already there are kept, so a run that was stopped goes on where it left off.
    """
    if min(count, frames, width, height) < 1 or seed < 0:
        raise DataError("The count, frames, width and height must each be 1 or more, and the seed 0 or more.")
    folders = [Path(out) / room_id(seed, index) for index in range(count)]

    def write(index: int) -> None:
        folder = folders[index]
        # The folder appears only when it is whole, so an unfinished one is never ours to overwrite.
        with TemporaryDirectory(prefix=".unfinished-", dir=out) as scratch:
            unfinished = Path(scratch) / folder.name
            write_capture(unfinished, make_room(seed, index, frames=frames, width=width, height=height))
            with suppress(FileNotFoundError):
                folder.rmdir()  # Windows does not rename onto an empty folder.
            unfinished.rename(folder)

    # Embree, NumPy and OpenCV release the GIL, and threads, unlike processes, ask nothing of the calling script.
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count())
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
        missing = [index for index, folder in enumerate(folders) if not _is_written(folder, frames, width, height)]
        if missing:
            list(track(pool.map(write, missing), "Rendering rooms", len(missing), console=Console(stderr=True)))
    except OSError as error:
        raise DataError(f"{out}: cannot write here ({error.strerror}). Choose a writable folder with space.") from error
    finally:
        pool.shutdown(cancel_futures=True)
    return folders


def _is_written(folder: Path, frames: int, width: int, height: int) -> bool:
    """True for a whole room, False for nothing at all, and an error for anything else."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return False
    found = "something other than a whole room"
    with suppress(DataError):
        room = read_capture(folder, CLASSES)
        cameras = room.stored_cameras
        if room.stored_boxes is not None and not room.problems:
            if (len(cameras), cameras.width, cameras.height) == (frames, width, height):
                return True
            found = f"{len(cameras)} frames of {cameras.width} x {cameras.height}, not {frames} of {width} x {height}"
    raise DataError(f"{folder}: it already holds {found}. Delete it, or choose another output folder.")
