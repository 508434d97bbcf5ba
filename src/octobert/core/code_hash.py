"""Hashes of source code, which become part of a cached result's key.

Code is hashed one whole file or notebook cell at a time. Comments, docstrings and layout do not
count. An edit that could not have changed a result may therefore cause it to be computed again,
but an edit that could have changed it is never missed.
"""

import ast
import site
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from octobert.core.storage import PACKAGE, fingerprint

CodeHashes = dict[str, str]  # the hash of each file, by the file's name

# Read at import, so that a file edited under a running kernel is not taken for the code that runs.
_PACKAGE_SOURCES = {
    path.relative_to(PACKAGE).as_posix(): path.read_bytes() for path in PACKAGE.rglob("*.py")
}
_LIBRARY_FOLDERS = [sysconfig.get_path("stdlib"), site.getusersitepackages()]
_LIBRARY_FOLDERS += site.getsitepackages()


def package_code(*places: str) -> CodeHashes:
    """Hash some of this package's files. A place is a file, or a folder with all of its files."""
    hashes: CodeHashes = {}
    for place in places:
        names = [name for name in _PACKAGE_SOURCES if name == place or name.startswith(f"{place}/")]
        if not names:
            raise ValueError(f"The package has no file or folder {place}")
        hashes |= {name: source_hash(_PACKAGE_SOURCES[name]) for name in names}
    return hashes


@cache
def source_hash(source: str | bytes) -> str:
    """Hash the syntax tree of some source, or the text itself if it is not valid Python."""
    try:
        return fingerprint(_outline(ast.parse(source)))
    except (SyntaxError, ValueError):  # a notebook cell may hold IPython's syntax, such as `help?`
        return fingerprint(repr(source))


def _outline(node: object) -> object:
    """Turn a syntax tree into nested lists. Unlike `ast.dump`, every Python version agrees."""
    if isinstance(node, list):
        return [_outline(child) for child in node if not _is_docstring(child)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: _outline(value) for name, value in ast.iter_fields(node)}
    return [type(node).__name__, {name: v for name, v in fields.items() if v not in ([], "None")}]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def user_code(sources: Iterable[tuple[str, str | bytes]]) -> CodeHashes:
    """Hash a user's named sources, together with every local module that they import."""
    sources = list(sources)
    imported = local_modules(source for _, source in sources)
    sources += [(name, path.read_bytes()) for name, path in imported.items()]
    hashes: CodeHashes = {}
    for name, source in sources:  # two folders may each hold a file of this name
        hashes[name] = hashes.get(name, "") + source_hash(source)
    return hashes


def local_modules(sources: Iterable[str | bytes]) -> dict[str, Path]:
    """Find the files that some sources import, directly or not, apart from installed libraries.

    Each is named by its path from the folder that it is imported from, such as `helpers/boxes.py`.
    """
    found: dict[str, Path] = {}
    waiting = list(sources)
    while waiting:
        for module in _imported_by(waiting.pop()):
            for name, path in _files_of(module):
                if name not in found:
                    found[name] = path
                    waiting.append(path.read_bytes())
    return dict(sorted(found.items()))


def _imported_by(source: str | bytes) -> set[str]:
    modules = set()
    for node in _nodes(source):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.add(node.module)
    return {module.partition(".")[0] for module in modules} - {PACKAGE.name, "__main__"}


def _files_of(module: str) -> Iterator[tuple[str, Path]]:
    """Yield the file of a local module, or all the files of a local package."""
    spec = find_spec(module)
    if spec is None:
        return
    for place in map(Path, spec.submodule_search_locations or [spec.origin or ""]):
        if any(place.is_relative_to(folder) for folder in _LIBRARY_FOLDERS):
            continue
        files = sorted(place.rglob("*.py")) if spec.submodule_search_locations else [place]
        for path in files:
            if path.suffix == ".py":
                yield path.relative_to(place.parent).as_posix(), path


def notebook_code(earlier: Sequence[str], later: Sequence[str]) -> CodeHashes:
    """Hash the cells that a class in a notebook may depend on.

    These are all the cells that had run when the class was defined, and each `later` cell that
    assigns a name which a function or class in those cells mentions.
    """
    mentioned = {
        node.id
        for cell in earlier
        for definition in _nodes(cell)
        if isinstance(definition, ast.FunctionDef | ast.ClassDef)
        for node in ast.walk(definition)
        if isinstance(node, ast.Name)
    }
    cells = [*earlier, *(cell for cell in later if _assigned_by(cell) & mentioned)]
    return user_code(("the notebook's code", cell) for cell in cells)


def _assigned_by(source: str) -> set[str]:
    names = set()
    for node in _nodes(source):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):  # also `x[0] = …` and `x.y = …`
            names |= {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    return names


def _nodes(source: str | bytes) -> Iterable[ast.AST]:
    try:
        return ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # it cannot have run, and so has defined nothing
        return []
