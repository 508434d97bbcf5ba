"""A copy of `./run` that takes the tests' own Python for its environment, and so builds none."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from octobert.core.storage import ROOT

RECIPE = ("environment.yml", "pyproject.toml", "environment.lock")


def copy_run(folder):
    """Copy `./run` and the files that it reads into a new folder, and return the copy's path."""
    shutil.copytree(ROOT / ".jupyter", folder / ".jupyter")
    for name in ("run", *RECIPE):
        shutil.copy(ROOT / name, folder)
    return folder / "run"


def built_run(folder):
    """As `copy_run`, with an environment that counts as built."""
    run, environment = copy_run(folder), folder / ".environment"
    for name in ("python", "jupyter"):
        program = shlex.quote(str(Path(sys.executable).with_name(name)))
        source = shlex.quote(str(ROOT / "src"))
        write_script(environment / "bin" / name, f'PYTHONPATH={source} exec {program} "$@"')
    recipe = b"".join((folder / name).read_bytes() for name in RECIPE)
    checksum = subprocess.check_output(["cksum"], input=recipe).decode()
    (environment / ".recipe").write_text(f"{folder.resolve()} {checksum}")
    return run


def write_script(path, commands):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{commands}\n")
    path.chmod(0o755)
