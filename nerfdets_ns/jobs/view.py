"""`--view`: a detector's results in the browser."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import viser

from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.jobs.detect import display_room
from nerfdets_ns.viz.display import Display
from nerfdets_ns.viz.scene3d import RoomViewer

log = logging.getLogger(__name__)
PORT = 7007


def view_rooms(detector: Detector, entries: Sequence[RoomEntry], min_score: float) -> None:
    """Serves on loopback until it is interrupted. It takes the next port if the usual one is in use."""
    by_id = {entry.id: entry for entry in entries}

    @lru_cache(maxsize=8)
    def load(room_id: str) -> Display:
        return display_room(detector, by_id[room_id].open())

    server = viser.ViserServer(host="127.0.0.1", port=PORT, verbose=False)
    server.gui.configure_theme(dark_mode=True, show_share_button=False, show_logo=False)
    RoomViewer(server, list(by_id), detector.classes, load, min_score=min_score).open_room()
    log.info("The viewer is at http://127.0.0.1:%d. Press Ctrl-C to stop.", server.get_port())
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(1)
