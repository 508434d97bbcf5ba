"""Executing notebooks through papermill, in a kernel that gets the time to save if stopped."""

import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, Self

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


class Kernel:
    """A Python process that runs notebooks one after another, and so imports torch only once.

    Each notebook starts with none of the variables of the one before. `threads` limits the number
    that torch and NumPy use.
    """

    def __init__(self, threads: int | None = None) -> None:
        self.variables = {"OMP_NUM_THREADS": str(threads)} if threads else {}

    def __enter__(self) -> Self:
        long = len(os.fsencode(gettempdir())) > 70 and not WINDOWS  # sockets allow 103 bytes
        self.private = TemporaryDirectory(dir="/tmp" if long else None)
        # The kernel listens there, and on no TCP port, if the system has such sockets.
        transport, ip = ("tcp", "127.0.0.1") if WINDOWS else ("ipc", f"{self.private.name}/kernel")
        specs = KernelSpecManager(kernel_dirs=[])  # this Python, whatever else is called python3
        self.manager = AsyncKernelManager(transport=transport, ip=ip, kernel_spec_manager=specs)
        return self

    def __exit__(self, *_: object) -> None:
        with self.private:
            if self.manager.has_kernel:
                run_sync(self.manager.shutdown_kernel)(now=True)

    def run(self, notebook: Path, target: Path, parameters: dict[str, Any]) -> None:
        """Run papermill so that Ctrl-C and SIGTERM interrupt the cell. It would kill the kernel."""
        # papermill passes both paths through str.format.
        paths = (str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, target))
        with stop_requests(self.interrupt) as stopped:
            try:
                self._prepare()
                papermill.execute_notebook(
                    *paths,
                    parameters,
                    request_save_on_cell_execute=False,
                    progress_bar=False,
                    stderr_file=sys.stderr,
                    km=self.manager,
                )
            finally:
                if stopped.is_set():
                    stop_resumably()

    def interrupt(self) -> None:
        provisioner = self.manager.provisioner
        if WINDOWS and self.manager.has_kernel:
            run_sync(self.manager.interrupt_kernel)()
        elif isinstance(provisioner, LocalProvisioner) and provisioner.pgid:
            os.killpg(provisioner.pgid, signal.SIGINT)

    def _prepare(self) -> None:
        """Start the process, or clear the variables and the history of the last notebook."""
        if not run_sync(self.manager.is_alive)():
            run_sync(self.manager.start_kernel)(env=os.environ | self.variables)
            return
        client = self.manager.blocking_client()
        client.start_channels(iopub=False, stdin=False, hb=False, control=False)
        client.execute("get_ipython().reset()", silent=True, reply=True)
        client.stop_channels()


def execute(notebook: Path, target: Path, study: Study, kernel: Kernel | None = None) -> None:
    """Run a notebook on a study, and write it with its outputs to `target`."""
    parameters = {
        "profile": str(profile_file(study.profile, study.cache)),
        "data": study.data and str(study.data),
        "out": str(study.out),
    }
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with nullcontext(kernel) if kernel else Kernel() as running:
            running.run(notebook, target, parameters)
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
