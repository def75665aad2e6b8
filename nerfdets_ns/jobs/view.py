"""`--view`: results in the browser."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

import viser

from nerfdets_ns.viz.viewer import SceneViewer, plain_theme

log = logging.getLogger(__name__)
PORT = 7007


def serve(build: Callable[[viser.ViserServer], SceneViewer]) -> None:
    """Serves on loopback until it is interrupted. It takes the next port if the usual one is in use."""
    server = viser.ViserServer(host="127.0.0.1", port=PORT, verbose=False)
    plain_theme(server)
    build(server).open_scene()
    log.info("The viewer is at http://127.0.0.1:%d. Press Ctrl-C to stop.", server.get_port())
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(1)
