"""`--view`: results in the browser. viser is imported only when a viewer starts."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.detection.storage import AnyDetector
from nerfdets_ns.detection.viewing import Viewing
from nerfdets_ns.detection.workings import inspector_of
from nerfdets_ns.scene import Room
from nerfdets_ns.viz.display import CONFIDENT_SCORE, Display

if TYPE_CHECKING:
    from viser import ViserServer

    from nerfdets_ns.viz.viewer import SceneViewer

log = logging.getLogger(__name__)
PORT = 7007
KEPT_ROOMS = 8


def view_rooms(
    entries: Sequence[RoomEntry],
    display: Callable[[Room], Display],
    out: Path,
    *,
    min_score: float = CONFIDENT_SCORE,
    detector: AnyDetector | None = None,
) -> None:
    """Shows rooms and lets their boxes be corrected. Labels that have no place in the data go under `out`.

    Each display must be in the frame of the room that it is asked for. One of the papers' detectors can be looked
    into.
    """
    from nerfdets_ns.viz.labelling import Labelling
    from nerfdets_ns.viz.room_editor import RoomEditor

    by_id = {entry.id: entry for entry in entries}
    room = lru_cache(KEPT_ROOMS)(lambda room_id: by_id[room_id].open())
    load = lru_cache(KEPT_ROOMS)(lambda room_id: display(room(room_id)))

    def label(room_id: str) -> Labelling:
        return Labelling(by_id[room_id], room(room_id), out)

    inspector = detector and inspector_of(detector, lambda room_id: Viewing(room(room_id)).views(detector))
    serve(lambda server: RoomEditor(server, list(by_id), load, label, min_score=min_score, inspector=inspector))


def serve(build: "Callable[[ViserServer], SceneViewer]") -> None:
    """Serves on loopback until it is interrupted. It takes the next port if the usual one is in use."""
    from viser import ViserServer

    from nerfdets_ns.viz.viewer import plain_theme

    server = ViserServer(host="127.0.0.1", port=PORT, verbose=False)
    plain_theme(server)
    viewer = build(server)
    viewer.open_scene()
    log.info("The viewer is at http://127.0.0.1:%d. Press Ctrl-C to stop.", server.get_port())
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(1)
    viewer.close()
