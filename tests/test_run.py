"""The script `./run`: which Python it accepts, and which modules that Python imports."""

import shutil
import subprocess
import sys

import pytest
from built_checkout import built_run, copy_run, write_script

import octobert

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="./run is a bash script")


def test_a_command_runs_no_module_of_the_current_folder_but_python_does(tmp_path):
    run = built_run(tmp_path / "checkout")
    for name in ("random", "statistics", "typer"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('ran a file of the user')")

    def output(*arguments):
        done = subprocess.run([run, *arguments], cwd=tmp_path, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert octobert.__version__ in output("--version")
    assert "ran a file of the user" in output("python", "-c", "import statistics")


def test_without_conda_an_old_python_is_refused_before_anything_is_built(tmp_path):
    run, programs = copy_run(tmp_path / "checkout"), tmp_path / "bin"
    as_3_10 = "import sys; sys.version_info = (3, 10, 12)"
    write_script(
        programs / "python3",
        f'[ "$1" = --version ] && echo Python 3.10.12 || "{sys.executable}" -c "{as_3_10}; $3"',
    )
    for name in ("bash", "cat", "cksum", "dirname", "readlink"):  # and no conda
        (programs / name).symlink_to(shutil.which(name))
    done = subprocess.run([run], env={"PATH": str(programs)}, capture_output=True, text=True)
    assert done.returncode == 2
    assert "needs Python 3.11 or newer, and python3 is Python 3.10.12" in done.stderr
    assert not (run.parent / ".environment").exists()
