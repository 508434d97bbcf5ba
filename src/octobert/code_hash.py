"""Hashing functions and classes with all the code that they use, but no comment or docstring."""

import ast
import dis
import inspect
import linecache
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Set
from functools import cache
from types import CodeType
from typing import Any

from octobert.storage import PACKAGE, fingerprint

# Read now, so that a file edited under a running kernel is not taken for the code that runs.
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path.read_bytes()
    for path in PACKAGE.rglob("*.py")
}
LIBRARY = re.compile(r"[\\/](lib[\\/]python[\d.]+|site-packages|Lib)[\\/]|^<frozen")


def code_hash(*objects: object) -> str:
    """Hash some functions, classes and values, following each name that they use."""
    seen: set[int] = set()
    return fingerprint([part for value in objects for part in _describe(value, seen)])


def bare_source(source: str | bytes) -> ast.Module:
    """Parse some source, and drop its docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :] or [ast.Pass()]
    return tree


def run_source(source: str, name: str, namespace: dict[str, Any]) -> None:
    """Execute a plugin or a notebook's cell, keeping its source where `inspect` finds it."""
    file = f"{name}#{fingerprint(source)}"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), namespace)


def _describe(value: Any, seen: set[int]) -> Iterator[str]:
    """Yield the texts that stand for a value. A library's function counts by its name alone."""
    value = inspect.unwrap(value) if callable(value) else value
    if isinstance(value, dict | list | tuple | Set):
        items = sorted(value, key=repr) if isinstance(value, Set) else value
        for item in [*items, *(value.values() if isinstance(value, dict) else ())]:
            yield from _describe(item, seen)
    elif not (inspect.isfunction(value) or inspect.isclass(value)):
        yield value.__name__ if inspect.ismodule(value) else re.sub(r" at 0x\w+", "", repr(value))
    elif value.__module__ in SOURCES:
        yield _package_hash(value.__module__, value.__qualname__.partition(".")[0])
    elif id(value) not in seen:
        seen.add(id(value))
        yield value.__name__
        yield from _describe(_parts(value), seen)


def _parts(value: Any) -> list[object]:
    """List what a class or function from outside the package, such as a notebook's, is made of."""
    if inspect.isclass(value):
        if LIBRARY.search(getattr(inspect.getmodule(value), "__file__", "")):
            return []
        members = (getattr(member, "fget", member) for member in vars(value).values())
        bookkeeping = [value.__doc__, value.__module__, vars(value).get("__firstlineno__")]
        return [*value.__bases__, *(m for m in members if all(m is not b for b in bookkeeping))]
    if LIBRARY.search(value.__code__.co_filename):
        return []
    try:
        source = ast.unparse(bare_source(textwrap.dedent(inspect.getsource(value))))
    except (OSError, SyntaxError):  # it was typed at a prompt, or is a lambda inside a long line
        source = repr((value.__code__.co_code, value.__code__.co_consts))
    used = [value.__globals__.get(name) for name in _global_names(value.__code__)]
    enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
    return [source, value.__defaults__, *used, *enclosed]


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _global_names(instruction.argval)


@cache
def _package_hash(module: str, name: str) -> str:
    """Hash one of the package's definitions, and every other that it leads to."""
    found, waiting = {}, [(module, name)]
    while waiting:
        if (place := waiting.pop()) not in found:
            found[place], uses = _definitions(place[0]).get(place[1], ([], []))
            # Settings count by their values, so a new one leaves other results as they are.
            waiting += [use for use in uses if use[0] != "octobert.settings"]
    return fingerprint(sorted(text for texts in found.values() for text in texts))


@cache
def _definitions(module: str) -> dict[str, tuple[list[str], list[tuple[str, str]]]]:
    """Map each top-level name of a module to its statements, and to the names that those use."""
    index: dict[str, tuple[list[str], list[tuple[str, str]]]] = defaultdict(lambda: ([], []))
    for statement in bare_source(SOURCES[module]).body:
        if isinstance(statement, ast.ImportFrom) and statement.module in SOURCES:
            for alias in statement.names:
                index[alias.asname or alias.name][1].append((statement.module, alias.name))
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        assigned = [node.id for node in names if isinstance(node.ctx, ast.Store)]
        for name in [statement.name] if hasattr(statement, "name") else assigned:
            index[name][0].append(ast.unparse(statement))
            index[name][1].extend((module, node.id) for node in names)
    return dict(index)
