"""The version of a piece of logic: a digest of the source that it can reach, so that it can't be forgotten.

Names are followed from definition to definition, through nudge's own imports. Comments, docstrings and layout don't
count. Nor do the libraries' versions, or the machinery that only moves results about.
"""

import ast
import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from nudge_dagster.storage.files import write_atomically

ROOT = Path(__file__).parents[1]
REMEMBERED = Path("nudge_dagster", "__pycache__", "versions.json")
PACKAGES = ("nudge_core", "nudge_dagster")
# The configuration is followed by its values instead, and an algorithm only by the assets that use it.
NOT_FOLLOWED = ("nudge_dagster.pipeline", "nudge_dagster.storage", "nudge_dagster.config", "nudge_dagster.versions")
REGISTRIES = ("ALGORITHMS",)
# A definition that uses one of these reads the rules, templates or models that are shipped beside its module.
DATA_READERS = {"importlib.resources", "jinja2"}

type Name = tuple[str, str]


@dataclass(frozen=True)
class _Module:
    path: Path
    definitions: dict[str, list[ast.stmt]]
    imports: dict[str, Name]


def _imports(nodes: Iterator[ast.AST] | list[ast.stmt]) -> dict[str, Name]:
    found = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    return {alias.asname or alias.name: (node.module or "", alias.name) for node in found for alias in node.names}


@cache
def _module(root: Path, name: str) -> _Module | None:
    stem = root.joinpath(*name.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    if not name.startswith(PACKAGES) or name.startswith(NOT_FOLLOWED) or not path.is_file():
        return None
    body = ast.parse(path.read_bytes(), optimize=2).body  # which leaves the docstrings out
    definitions: dict[str, list[ast.stmt]] = {}
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names = [node.name]
        else:
            names = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        for defined in names:
            definitions.setdefault(defined, []).append(node)
    return _Module(path, definitions, _imports(body))


def _shipped(folder: Path) -> list[Path]:
    return sorted(
        within / name
        for within, _, names in folder.walk()
        if within.name != "__pycache__"
        for name in names
        if "." in name
    )


@cache
def _data(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in _shipped(folder) if path.suffix != ".py")).digest()


@cache
def _definition(root: Path, name: Name) -> tuple[bytes, frozenset[Name]]:
    """Its own digest, and the names that it uses."""
    module = _module(root, name[0])
    if module is None or name[1] in REGISTRIES:
        return b"", frozenset()
    if name[1] not in module.definitions:
        return b"", frozenset([module.imports[name[1]]] if name[1] in module.imports else [])
    nodes = [node for statement in module.definitions[name[1]] for node in ast.walk(statement)]
    imports, used = module.imports | _imports(iter(nodes)), set[Name]()
    for node in nodes:
        if isinstance(node, ast.Name):
            used.add(imports.get(node.id, (name[0], node.id)))
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in imports:
            used.add((".".join(imports[node.value.id]), node.attr))
    text = "".join(map(ast.dump, module.definitions[name[1]])).encode()
    data = _data(module.path.parent) if DATA_READERS & {origin for origin, _ in used} else b""
    return hashlib.sha256(text + data).digest(), frozenset(used)


def _name(logic: Any) -> Name:
    """A nested function counts as the definition around it. A whole module has no second part."""
    if isinstance(logic, partial):
        return _name(logic.func)
    return (logic, "") if isinstance(logic, str) else (logic.__module__, logic.__qualname__.partition(".")[0])


def _with_members(root: Path, name: Name) -> list[Name]:
    module = None if name[1] else _module(root, name[0])
    return [(name[0], member) for member in module.definitions] if module else [name]


def _version(root: Path, names: set[Name]) -> str:
    reached, waiting = set(names), list(names)
    while waiting:
        more = _definition(root, waiting.pop())[1] - reached
        reached |= more
        waiting += more
    return hashlib.sha256(b"".join(sorted(_definition(root, name)[0] for name in reached))).hexdigest()[:16]


@cache
def _remembered(root: Path) -> dict[str, str]:
    """The versions that were worked out for exactly these files, and this Python. Parsing them takes half a second."""
    files = [each for package in PACKAGES for each in _shipped(root / package)]
    contents = (part for path in files for part in (bytes(path.relative_to(root)), path.read_bytes()))
    source = {"source": hashlib.sha256(b"\0".join([sys.version.encode(), *contents])).hexdigest()}
    with suppress(OSError, ValueError):
        if (stored := json.loads((root / REMEMBERED).read_bytes())).items() >= source.items():
            return stored
    return source


@cache
def logic_version(*logic: Callable[..., Any] | str, root: Path = ROOT) -> str:
    """Of nudge's functions and classes, and of whole modules, which are given by name."""
    named, known = list(map(_name, logic)), _remembered(root)
    if (key := repr(named)) not in known:
        known[key] = _version(root, {name for each in named for name in _with_members(root, each)})
        with suppress(OSError):  # an installation may be read-only
            (root / REMEMBERED).parent.mkdir(exist_ok=True)
            write_atomically(root / REMEMBERED, json.dumps(known).encode())
    return known[key]
