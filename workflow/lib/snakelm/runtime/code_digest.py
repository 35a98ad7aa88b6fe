"""A digest of the code that computes a stage's result, the same on every Python.

Comments, docstrings, annotations and the wording of errors and logs are not in it.
"""

import ast
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from snakelm.errors import InputError
from snakelm.runtime import paths
from snakelm.runtime.digests import fingerprint
from snakelm.runtime.files import file_digest, read_json, write_json

# What these fetch does not depend on how.
DOWNLOADS = ("download_source", "download_url")
# The runtime decides where and when, and what settings decide is in a recipe as values.
UNCOUNTED = {"runtime", "errors", "settings"}
TELLING = {"say", "progress", "debug", "info", "warning", "error", "failure"}
_UNREAD_FIELDS = {"ctx", "kind", "type_comment", "type_params", "returns", "simple"}
Function = ast.FunctionDef | ast.AsyncFunctionDef


def _nodes(node: ast.AST, kind: Any) -> Iterator[Any]:
    return (inner for inner in ast.walk(node) if isinstance(inner, kind))


def _silence(function: ast.AST) -> None:
    """Empty the calls that only tell something, and the variables that only such calls read."""
    told = set()
    for node in list(_nodes(function, ast.Raise | ast.Expr)):
        call = node.exc if isinstance(node, ast.Raise) else node.value
        if isinstance(call, ast.Call) and (
            isinstance(node, ast.Raise) or getattr(call.func, "attr", None) in TELLING
        ):
            told |= {name.id for name in _nodes(call, ast.Name)}
            call.args, call.keywords = [], []
    told -= {name.id for name in _nodes(function, ast.Name) if isinstance(name.ctx, ast.Load)}
    for node in _nodes(function, ast.Assign):
        if all(getattr(target, "id", None) in told for target in node.targets):
            node.value = ast.Constant(None)


def _shape(node: Any, in_class: bool = False) -> Any:
    """The tree as plain values. Empty fields are left out, as a new Python adds some."""
    if isinstance(node, list):
        return [shape for item in node if (shape := _shape(item, in_class)) is not None]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return str(node)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return None
    # In a class, an annotation is a field, and may be the schema of a model's reply.
    if isinstance(node, ast.AnnAssign) and not in_class:
        return node.value and _shape(ast.Assign([node.target], node.value))
    fields = {
        name: _shape(value, isinstance(node, ast.ClassDef))
        for name, value in ast.iter_fields(node)
        if name not in _UNREAD_FIELDS and value is not None
    }
    return [type(node).__name__, {name: value for name, value in fields.items() if value}]


def _files_of(module: str) -> Iterator[Path]:
    """The counted files that importing `module` runs."""
    parts = module.split(".")
    if parts[0] == "snakelm" and not UNCOUNTED.intersection(parts):
        ends = range(1, len(parts) + 1)
        packages = [paths.LIBRARY.joinpath(*parts[:end], "__init__.py") for end in ends]
        own = paths.LIBRARY.joinpath(*parts).with_suffix(".py")
        yield from filter(Path.is_file, [*packages, own])


def _analyse(file: Path, package: str) -> tuple[str, list[str]]:
    """A file's own digest, and the modules whose names it uses."""
    tree = ast.parse(file.read_bytes(), file)
    for function in _nodes(tree, Function):
        _silence(function)
        function.returns = None
        for argument in _nodes(function.args, ast.arg):
            argument.annotation = None
        for variable in _nodes(function, ast.AnnAssign):
            variable.annotation = ast.Constant(None)
    used, modules = {name.id for name in _nodes(tree, ast.Name)}, []
    for node in _nodes(tree, ast.Import | ast.ImportFrom):
        node.names = [
            alias
            for alias in node.names
            if (alias.asname or alias.name).partition(".")[0] in used or alias.name == "*"
        ]
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif node.names:
            base = resolve_name("." * node.level + (node.module or ""), package)
            modules += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if getattr(statement, "names", True)]
    return fingerprint(_shape(tree)), modules


@cache
def _read(file: Path) -> tuple[str, frozenset[Path]]:
    """Every job asks, so the answer is kept beside the file's bytecode, where that is allowed."""
    package = ".".join(file.parent.parts[len(paths.LIBRARY.parts) :])
    entry = file.parent / "__pycache__" / f"{file.stem}.digest.json"
    stamp, known = [package, file_digest(file), file_digest(Path(__file__))], None
    with suppress(InputError):
        known = read_json(entry)
    if not known or known[0] != stamp:
        known = [stamp, *_analyse(file, package)]
        with suppress(OSError):
            write_json(entry, known)
    return known[1], frozenset(path for name in known[2] for path in _files_of(name))


@cache
def code_digest(stage: str) -> str:
    """Of the stage's script and of every counted module that it can reach."""
    digests: dict[Path, str] = {}
    pending = set() if stage in DOWNLOADS else {paths.script_of(stage)}
    while pending:
        file = pending.pop()
        digests[file], imported = _read(file)
        pending |= imported - digests.keys()
    return fingerprint(sorted(digests.values()))
