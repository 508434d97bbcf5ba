"""The processes that train together: starting them, and stopping them safely."""

import atexit
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from octobert.core.devices import choose_device
from octobert.core.settings import RuntimeSettings

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
LOOPBACK = "127.0.0.1"


def under_torchrun() -> bool:
    return "LOCAL_RANK" in os.environ


def is_main_process() -> bool:
    """Say whether this is the one process that logs, saves and reports."""
    return not under_torchrun() or os.environ["RANK"] == "0"


def count_processes(settings: RuntimeSettings) -> int:
    """Say how many processes to start on this machine. With GPUs, it is at most one for each."""
    if choose_device(settings.device).type == "cpu":
        return 1 if settings.processes == "auto" else settings.processes
    gpus = torch.cuda.device_count()
    return gpus if settings.processes == "auto" else min(settings.processes, gpus)


class ProcessGroup:
    """This process's device and rank among those that torchrun started, or a group of one."""

    def __init__(self, settings: RuntimeSettings) -> None:
        self.device = choose_device(settings.device)
        self.rank, self.size = 0, int(os.environ["WORLD_SIZE"]) if under_torchrun() else 1
        self.is_main = is_main_process()
        if self.size > 1:
            if self.device.type == "cuda":
                torch.cuda.set_device(self.device)
            if not dist.is_initialized():
                dist.init_process_group("nccl" if self.device.type == "cuda" else "gloo")
                atexit.register(dist.destroy_process_group)
            self.rank = dist.get_rank()
            self._host_group = dist.new_group(backend="gloo")

    def sum(self, values: Tensor) -> Tensor:
        """Add up a CPU tensor over all processes. This does not wait for the GPUs."""
        if self.size > 1:
            dist.all_reduce(values, group=self._host_group)
        return values


@contextmanager
def stop_requests(react: Callable[[], None] = lambda: None) -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into an event, so that the trainer can save before it stops."""
    requested = threading.Event()

    def handle(*_: object) -> None:
        requested.set()
        react()

    handled = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in handled}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def stop_resumably() -> NoReturn:
    """Stop as a signal requested. Call this only after saving the finished work."""
    print("Stopped. The same command carries on from here.", file=sys.stderr)
    raise KeyboardInterrupt


def ignore_stop_signals(worker: int) -> None:
    """Keep a data-loading worker alive on a signal. The trainer shuts it down after saving."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def run_copies(command: list[str], copies: int, workers: int, **variables: str) -> bool:
    """Run a command several times at once, and say whether Ctrl-C or SIGTERM cut that short.

    This process's threads are divided among `workers`, the copies' total number of processes.
    """
    threads = max(torch.get_num_threads() // workers, 1)
    # Like `python -P`, PYTHONSAFEPATH keeps a `random.py` in the current folder from being imported
    # in place of Python's own. Unlike that flag, it also reaches torchrun's workers.
    env = os.environ | variables | {"OMP_NUM_THREADS": str(threads), "PYTHONSAFEPATH": "1"}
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


def launch(module: str, argument: str, processes: int) -> None:
    """Run a module in several fresh processes under torchrun. Forking a notebook is not safe."""
    torch.cuda.empty_cache()  # the trainers need the memory that this process has finished with
    with TemporaryDirectory() as folder:
        # The processes meet through a file, as torchrun's own server needs libuv, which torch lacks
        # on Windows. They use the loopback address, as a laptop's host name may not resolve.
        options = [
            "--nnodes=1",
            f"--nproc-per-node={processes}",
            "--rdzv-backend=c10d",
            "--rdzv-conf=store_type=file",
            f"--rdzv-endpoint={Path(folder, 'rendezvous')}",
            f"--local-addr={LOOPBACK}",
        ]
        command = [
            sys.executable,
            "-m",
            f"{__package__}.torchrun",
            *options,
            "-m",
            module,
            argument,
        ]
        run_copies(command, 1, workers=processes, TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1")
