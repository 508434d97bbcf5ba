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


def run_copies(command: list[str], copies: int, workers: int, **variables: str) -> bool:
    """Run a command several times at once, and say whether Ctrl-C or SIGTERM cut that short.

    This process's threads are shared among the `workers` that the copies come to in all.
    """
    threads = max(torch.get_num_threads() // workers, 1)
    env = os.environ | variables | {"OMP_NUM_THREADS": str(threads)}
    with stop_requests() as requested:
        jobs = [
            subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) for _ in range(copies)
        ]
        while any(job.poll() is None for job in jobs) and not requested.wait(0.2):
            pass
        for job in jobs:
            job.terminate()  # a trainer saves first, and torchrun passes it on
        for job in jobs:
            job.wait()
    return requested.is_set()


def launch(arguments: list[str], processes: int) -> None:
    """Run an `octobert` command under torchrun, in fresh processes: never fork a kernel."""
    torch.cuda.empty_cache()  # what this process has finished with, the trainers need
    # A laptop's own host name may not resolve.
    command = [sys.executable, "-m", __name__, "--rdzv-backend=c10d", f"--local-addr={LOOPBACK}"]
    command += [f"--rdzv-endpoint={LOOPBACK}:0", f"--rdzv-id={os.getpid()}", "--nnodes=1"]
    command += [f"--nproc-per-node={processes}", "-m", "octobert", *arguments]
    run_copies(command, 1, workers=processes)


if __name__ == "__main__":
    try:
        torchrun()
    except (SignalException, ChildFailedError):
        sys.exit(1)  # the trainers have said why, and torchrun's traceback would bury it
