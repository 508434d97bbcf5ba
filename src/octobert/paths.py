"""Where the notebooks and profiles are: at a checkout's top, or inside an installed package."""

import subprocess
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
INSTALLED = (PACKAGE / "params").is_dir()
ROOT = PACKAGE if INSTALLED else PACKAGE.parents[1]
PHOTOGRAPHS = "flickr-cpu"  # the profile whose outcomes are recorded
NORMS = ROOT / "params" / "norms"
RECORDED = ROOT / "figures" / PHOTOGRAPHS / "outcomes"


def runs_folder() -> Path:
    """Where results go by default. An installed package never writes into itself."""
    return (Path.cwd() if INSTALLED else ROOT) / "runs"


@cache
def current_commit() -> str | None:
    """That of a checkout, marked `-dirty` if its code or profiles have been edited since."""
    if not (ROOT / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        done = subprocess.run(["git", "-C", str(ROOT), *arguments], capture_output=True, text=True)
        return done.stdout.strip()

    edited = git("status", "--porcelain", "src", "params")
    return git("rev-parse", "--short=12", "HEAD") + "-dirty" * bool(edited)
