"""Starting several training processes from one, such as a notebook's kernel."""

import os
import subprocess
import sys

import torch
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.run import main as torchrun

from octobert.training.distributed import stop_requests

LOOPBACK = "127.0.0.1"


def launch(arguments: list[str], processes: int) -> None:
    """Run an `octobert` command under torchrun, in fresh processes: never fork a kernel."""
    torch.cuda.empty_cache()  # what this process has finished with, the trainers need
    # A laptop's own host name may not resolve.
    command = [sys.executable, "-m", __name__, "--rdzv-backend=c10d", f"--local-addr={LOOPBACK}"]
    command += [f"--rdzv-endpoint={LOOPBACK}:0", f"--rdzv-id={os.getpid()}", "--nnodes=1"]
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
