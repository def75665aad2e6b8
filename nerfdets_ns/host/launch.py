"""Starts a run's processes. Nerfstudio's own launcher needs CUDA, and does not know of torchrun."""

import atexit
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from nerfstudio.configs.base_config import MachineConfig

from nerfdets_ns.messages import require_settings
from nerfdets_ns.ops.team import MEETING_VARIABLE, Team, take_own_gpu

log = logging.getLogger(__name__)


def start_other_processes(machine: MachineConfig) -> None:
    """This process becomes the first on its machine, and the others run its command line again."""
    devices, machines = machine.num_devices, machine.num_machines
    if Team.launched().local_size or (devices, machines) == (1, 1):
        return
    require_settings({
        "the numbers of devices and machines must be 1 or more": min(devices, machines) >= 1,
        "--machine.machine-rank must be below the number of machines": 0 <= machine.machine_rank < machines,
        "several machines need --machine.dist-url tcp://FIRST_HOST:PORT": machines == 1 or machine.dist_url != "auto",
        "--machine.num-devices must not exceed this machine's GPUs":
            machine.device_type != "cuda" or not 0 < torch.cuda.device_count() < devices,
    })  # fmt: skip
    folder, threads = tempfile.mkdtemp(), max(1, torch.get_num_threads() // devices)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    torch.set_num_threads(threads)
    meeting = Path(folder, "meeting").as_uri() if machine.dist_url == "auto" else machine.dist_url
    shared = {"WORLD_SIZE": devices * machines, "LOCAL_WORLD_SIZE": devices, "OMP_NUM_THREADS": threads}
    for index in reversed(range(devices)):
        own = {"RANK": machine.machine_rank * devices + index, "LOCAL_RANK": index, MEETING_VARIABLE: meeting}
        os.environ.update({name: str(value) for name, value in (shared | own).items()})
        if index > 0:
            other = subprocess.Popen([sys.executable, "-m", "nerfstudio.scripts.train", *sys.argv[1:]])
            atexit.register(other.kill)  # Only the first process of all has anything to save.


def join_team() -> Team:
    """Only the first process reports progress."""
    team = Team.launched()
    if team.size > 1 and not torch.distributed.is_initialized():
        take_own_gpu()
        if not team.is_first:
            logging.disable(logging.INFO)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if team.local_size == team.size:
            for library in ("GLOO", "NCCL"):  # They would listen on the network, although all are on this machine.
                os.environ.setdefault(f"{library}_SOCKET_IFNAME", socket.if_indextoname(1))
        log.info("Waiting for all %d processes.", team.size)
        team.join()
    return team
