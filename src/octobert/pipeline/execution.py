"""Executing one notebook through papermill, in a kernel that gets the time to save if stopped."""

import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import papermill
from jupyter_client import AsyncKernelManager, LocalProvisioner
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError

from octobert.core.errors import NotRecorded, OctobertError, SelectionMeasured
from octobert.data.readers.profiles import profile_file
from octobert.pipeline.study import Study
from octobert.training.distributed import stop_requests, stop_resumably

WINDOWS = sys.platform == "win32"


def execute(notebook: Path, target: Path, study: Study) -> None:
    """Run a notebook on a study, and write it with its outputs to `target`."""
    parameters = {
        "profile": str(profile_file(study.profile, study.cache)),
        "data": study.data and str(study.data),
        "out": str(study.out),
    }
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        _run_in_kernel(notebook, target, parameters)
    except papermill.PapermillExecutionError as error:
        if error.ename == NotRecorded.__name__:
            raise NotRecorded(error.evalue) from error
        if error.ename == SelectionMeasured.__name__:
            return
        opening = error.source.strip().partition("\n")[0]
        raise OctobertError(
            f"{notebook.name} failed in cell In [{error.exec_count}], which begins `{opening}`\n"
            f"{error.ename}: {error.evalue}\nThe full trace is in {target}"
        ) from error
    except DeadKernelError as error:
        raise OctobertError(
            f"{notebook.name} was stopped or ran out of memory. The same command resumes."
        ) from error


def _run_in_kernel(notebook: Path, target: Path, parameters: dict[str, Any]) -> None:
    """Run papermill so that Ctrl-C and SIGTERM interrupt the cell. It would kill the kernel."""
    # papermill passes both paths through str.format.
    paths = (str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, target))

    def interrupt() -> None:
        if WINDOWS:
            run_sync(kernel.interrupt_kernel)()
        elif isinstance(kernel.provisioner, LocalProvisioner) and kernel.provisioner.pgid:
            os.killpg(kernel.provisioner.pgid, signal.SIGINT)

    long = len(os.fsencode(gettempdir())) > 70 and not WINDOWS  # sockets allow 103 bytes
    with TemporaryDirectory(dir="/tmp" if long else None) as private:
        # The kernel listens there, and on no TCP port, if the system has such sockets.
        transport, ip = ("tcp", "127.0.0.1") if WINDOWS else ("ipc", f"{private}/kernel")
        specs = KernelSpecManager(kernel_dirs=[])  # this Python, whatever else is called python3
        kernel = AsyncKernelManager(transport=transport, ip=ip, kernel_spec_manager=specs)
        with stop_requests(interrupt) as stopped:
            try:
                papermill.execute_notebook(
                    *paths, parameters, progress_bar=False, stderr_file=sys.stderr, km=kernel
                )
            finally:
                if kernel.has_kernel:
                    run_sync(kernel.shutdown_kernel)(now=True)
                if stopped.is_set():
                    stop_resumably()
