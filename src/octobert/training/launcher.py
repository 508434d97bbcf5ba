"""Starting several training processes from one, such as a notebook's kernel."""

import os
import subprocess
import sys

import torch
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.run import main as torchrun

from octobert.training.distributed import stop_requests


def launch(arguments: list[str], processes: int) -> None:
    """Run an `octobert` command under torchrun, in fresh processes: never fork a kernel."""
    command = [sys.executable, "-m", __name__, "--standalone"]
    command += [f"--nproc-per-node={processes}", "-m", "octobert", *arguments]
    env = os.environ | {"OMP_NUM_THREADS": str(max(torch.get_num_threads() // processes, 1))}
    with (
        stop_requests() as requested,
        subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as launcher,
    ):
        while launcher.poll() is None:
            if requested.wait(0.2):
                launcher.terminate()  # torchrun passes it on, and the trainers save
                launcher.wait()


if __name__ == "__main__":
    try:
        torchrun()
    except (SignalException, ChildFailedError):
        sys.exit(1)  # the trainers have said why, and torchrun's traceback would bury it
