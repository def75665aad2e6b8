"""`nerfdets synth`: renders a labelled data set of rooms or of objects."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from nerfdets_ns.data.workers import usable_cores
from nerfdets_ns.formats.captures import read_capture, write_capture
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.formats.object_renders import write_object
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.jobs.common import with_progress
from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.assets import find_assets
from nerfdets_ns.synthetic.furnished.benchmark import FURNISHED_ROOMS, Part, PartName
from nerfdets_ns.synthetic.furnished.library import open_library
from nerfdets_ns.synthetic.furnished.rooms import make_furnished_room
from nerfdets_ns.synthetic.groups import CLASSES
from nerfdets_ns.synthetic.objects import OBJECTS_PER_SEED, make_object, object_category, object_id
from nerfdets_ns.synthetic.rooms import make_room, room_id


def synth_rooms(
    out: Path,
    *,
    count: int | None = None,
    seed: int | None = None,
    frames: int | None = None,
    width: int = 320,
    height: int = 240,
    assets: Path | None = None,
    benchmark: PartName | None = None,
) -> list[Path]:
    """Writes each room as a capture in `out/<room id>`, and returns those folders.

    With `assets`, the rooms are furnished from that folder's Sweet Home 3D libraries and `<class>/<mesh>` files.
    `benchmark` names a part of the furnished-rooms benchmark, of which `count` takes the first rooms.
    Rooms that are already there are kept, so a run that was stopped goes on where it left off.
    """
    if benchmark and (assets is None or seed is not None or frames is not None):
        raise DataError("The benchmark needs --assets, and sets the seed and the frames itself.")
    part = FURNISHED_ROOMS[benchmark] if benchmark else Part(seed=0, count=200, frames=40)
    count, seed = part.count if count is None else count, part.seed if seed is None else seed
    frames = part.frames if frames is None else frames
    if min(count, frames, width, height) < 1 or seed < 0:
        raise DataError("The count, frames, width and height must each be 1 or more, and the seed 0 or more.")
    folders = [Path(out) / room_id(seed, index) for index in range(count)]

    make = make_room if assets is None else partial(make_furnished_room, open_library(Path(assets), part.side))

    def write(folder: Path, index: int) -> None:
        write_capture(folder, make(seed, index, frames=frames, width=width, height=height))

    _write_all(Path(out), folders, "room", write, _whole_room, (frames, width, height))
    return folders


def synth_objects(
    out: Path, *, count: int | None = None, seed: int = 0, assets: Path | None = None, views: int = 24, size: int = 200
) -> list[Path]:
    """Writes each object in OmniObject3D's layout in `out/<category>/<object id>`, and returns those folders.

    They are 200 generated shapes or, with `assets`, each y-up mesh under that folder once. A larger `count` goes round
    the meshes again and varies them. Objects that are already there are kept, as are those of other seeds and meshes.
    """
    meshes = [] if assets is None else find_assets(assets)
    count = (len(meshes) or 200) if count is None else count
    if min(count, views, size) < 1 or seed < 0:
        raise DataError("The count, views and size must each be 1 or more, and the seed 0 or more.")
    if count > OBJECTS_PER_SEED:
        raise DataError(f"One seed gives at most {OBJECTS_PER_SEED} objects. For more, run again with another seed.")
    folders = [Path(out) / object_category(index, meshes) / object_id(seed, index, meshes) for index in range(count)]

    def write(folder: Path, index: int) -> None:
        write_object(folder, make_object(seed, index, views=views, size=size, assets=meshes))

    _write_all(Path(out), folders, "object", write, _whole_object, (views, size, size))
    return folders


def _whole_room(folder: Path) -> Cameras | None:
    room = read_capture(folder, CLASSES)
    return None if room.stored_boxes is None or room.problems else room.stored_cameras


def _whole_object(folder: Path) -> Cameras | None:
    entries = open_objects(folder).entries
    if len(entries) != 1:
        return None
    obj = entries[0].open()
    return obj.shots.stored_cameras if obj.shots.frames and obj.shots.frames.has_depth and not obj.problems else None


def _write_all(
    out: Path,
    folders: list[Path],
    kind: str,
    write: Callable[[Path, int], None],
    read: Callable[[Path], Cameras | None],
    wanted: tuple[int, int, int],
) -> None:
    """Fills the folders that are missing. `read` gives a whole scene's cameras; `wanted` is frames, width, height."""

    def is_written(folder: Path) -> bool:
        """True for a whole scene, False for nothing at all, and an error for anything else."""
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return False
        found = f"something other than a whole {kind}"
        with suppress(DataError):
            if (cameras := read(folder)) is not None:
                if (held := (len(cameras), cameras.width, cameras.height)) in (wanted, (wanted[0], *wanted[:0:-1])):
                    return True
                found = "{} frames of {} x {}, not {} of {} x {}".format(*held, *wanted)
        raise DataError(f"{folder}: it already holds {found}. Delete it, or choose another output folder.")

    def write_whole(index: int) -> None:
        folder = folders[index]
        # The folder appears only when it is whole, so an unfinished one is never ours to overwrite.
        with TemporaryDirectory(prefix=".unfinished-", dir=out) as scratch:
            unfinished = Path(scratch) / folder.name
            write(unfinished, index)
            folder.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                folder.rmdir()  # Windows does not rename onto an empty folder.
            unfinished.rename(folder)

    # Embree, NumPy and OpenCV release the GIL, and threads, unlike processes, ask nothing of the calling script.
    pool = ThreadPoolExecutor(usable_cores())
    try:
        out.mkdir(parents=True, exist_ok=True)
        if missing := [index for index, folder in enumerate(folders) if not is_written(folder)]:
            written = pool.map(write_whole, missing)
            list(with_progress(written, f"Rendering {kind}s", len(missing)))
    except OSError as error:
        raise DataError(f"{out}: cannot write here ({error.strerror}). Choose a writable folder with space.") from error
    finally:
        pool.shutdown(cancel_futures=True)
