"""Where the notebooks and profiles are: at a checkout's top, or inside an installed package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
INSTALLED = (_PACKAGE / "params").is_dir()
ROOT = _PACKAGE if INSTALLED else _PACKAGE.parents[1]


def runs_folder() -> Path:
    """Where results go by default. An installed package never writes into itself."""
    return (Path.cwd() if INSTALLED else ROOT) / "runs"
