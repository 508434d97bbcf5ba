"""Running a profile's plugins: the Python files in which users register their own models."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from octobert.core.code_hash import CodeHashes, local_modules, user_code
from octobert.core.storage import read_text

# The code of each list of plugins, as it was when they last ran in this process.
_CODE_THAT_RAN: dict[tuple[Path, ...], CodeHashes] = {}


def run_plugins(paths: Sequence[Path]) -> None:
    """Run some plugins, unless they were the last to run and have not been edited since.

    A plugin may import the modules in its own folder. Installed modules come first, so a file named
    `random.py` beside the plugin replaces nothing.
    """
    sources = [(path, read_text(path)) for path in paths]
    sys.path += [str(path.parent) for path in paths if str(path.parent) not in sys.path]
    importlib.invalidate_caches()
    code = user_code((path.name, source) for path, source in sources)
    if not paths or list(_CODE_THAT_RAN.items())[-1:] == [(tuple(paths), code)]:
        return

    # Python would go on using a helper module as it was when it was first imported.
    helpers = {str(path) for path in local_modules(source for _, source in sources).values()}
    for name, module in list(sys.modules.items()):
        if name != "__main__" and getattr(module, "__dict__", {}).get("__file__") in helpers:
            del sys.modules[name]
    for helper in helpers:  # Python trusts bytecode after an edit within the same second
        with suppress(OSError):
            Path(cache_from_source(helper)).unlink()

    for path, source in sources:
        exec(compile(source, path, "exec"), {"__name__": "<plugin>", "__file__": str(path)})
    _CODE_THAT_RAN.pop(tuple(paths), None)
    _CODE_THAT_RAN[tuple(paths)] = code


def plugin_code(paths: Sequence[Path]) -> CodeHashes:
    """Return the hashes of some plugins and of the local modules that they import, as they ran."""
    if paths and tuple(paths) not in _CODE_THAT_RAN:
        run_plugins(paths)
    return _CODE_THAT_RAN.get(tuple(paths), {})
