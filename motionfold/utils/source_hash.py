"""Hash the source code that a user's class depends on."""

import ast
import inspect
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, ModuleType

from motionfold.utils.hashing import compute_digest

# An upgrade of these packages must not prevent a run from resuming.
_LIBRARY_PACKAGES = frozenset(
    {"motionfold", "motionfold_experiments", "callbacks", "datamodules", "lightning_modules"}
    | {"torch", "lightning", *sys.stdlib_module_names}
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)


def is_custom_class(cls: type) -> bool:
    """Return whether `cls` is defined outside of motionfold, torch, Lightning and Python."""
    return not _is_library_module(cls.__module__)


def compute_source_hash(cls: type) -> str:
    """Hash the definition of `cls`, and every definition in the user's modules that it uses.

    Comments, docstrings, formatting and unused definitions do not affect the hash. Of the installed
    packages, only the one that defines `cls` is searched.
    """
    collector = _SourceCollector(package=_get_package(cls.__module__))
    for base in filter(is_custom_class, cls.__mro__):
        collector.add_class(base)
    return compute_digest(sorted(collector.sources))


class _SourceCollector:
    """Follows global names through the statements that bind them.

    Args:
        package: top-level package whose modules are searched even if it is installed.

    Attributes:
        sources: normalized text of each statement that was reached.
    """

    def __init__(self, package: str) -> None:
        self.sources: set[str] = set()
        self._package = package
        self._visited_names: set[tuple[str, str]] = set()
        self._statements: dict[str, list[ast.stmt]] = {}

    def add_class(self, cls: type) -> None:
        module = sys.modules.get(cls.__module__)
        if module and not self._find_custom_module(cls.__module__):
            return
        if module and self._parse_module(module):
            # For a nested class, this is the enclosing definition.
            self._add_name(module, cls.__qualname__.partition(".")[0])
            return
        for member in vars(cls).values():  # An interactive session has no source file.
            if inspect.isfunction(member):
                self.sources.add(_describe_bytecode(member.__code__))

    def _add_name(self, module: ModuleType, name: str) -> None:
        if (module.__name__, name) in self._visited_names:
            return
        self._visited_names.add((module.__name__, name))
        for statement in self._parse_module(module):
            if isinstance(statement, ast.ImportFrom):
                self._add_import(module, statement, name)
            elif name in _list_bound_names(statement):
                self._add_statement(module, statement)

    def _add_import(self, module: ModuleType, statement: ast.ImportFrom, name: str) -> None:
        """Follow the definition that `statement` of `module` imports as `name`, if it does."""
        aliases = [
            alias for alias in statement.names if (alias.asname or alias.name) in (name, "*")
        ]
        if not aliases or (statement.level and not module.__package__):
            return
        relative_name = "." * statement.level + (statement.module or "")
        if origin := self._find_custom_module(resolve_name(relative_name, module.__package__)):
            self._add_name(origin, name if aliases[0].name == "*" else aliases[0].name)

    def _add_statement(self, module: ModuleType, statement: ast.stmt) -> None:
        self.sources.add(ast.unparse(statement))
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                self._add_name(module, node.id)
            elif isinstance(node, ast.Attribute):
                owner = _resolve_module(module, node.value)
                if owner and self._find_custom_module(owner.__name__):
                    self._add_name(owner, node.attr)

    def _find_custom_module(self, module_name: str) -> ModuleType | None:
        module = sys.modules.get(module_name)
        if module is None or _is_library_module(module_name):
            return None
        if _get_package(module_name) != self._package and _is_installed(module):
            return None
        return module

    def _parse_module(self, module: ModuleType) -> list[ast.stmt]:
        """Return the module-level statements of `module`, or [] if it has no source file."""
        if module.__name__ not in self._statements:
            try:
                tree = ast.parse(Path(getattr(module, "__file__", None) or "").read_bytes())
            except (OSError, SyntaxError, ValueError):
                tree = ast.parse("")
            _remove_docstrings(tree)
            self._statements[module.__name__] = list(_list_statements(tree))
        return self._statements[module.__name__]


def _get_package(module_name: str) -> str:
    return module_name.partition(".")[0]


def _is_library_module(module_name: str) -> bool:
    return _get_package(module_name) in _LIBRARY_PACKAGES


def _is_installed(module: ModuleType) -> bool:
    path = Path(getattr(module, "__file__", None) or "")
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _list_statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Yield the definitions, assignments and imports under `node`, including conditional ones."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (*_DEFINITIONS, *_ASSIGNMENTS, ast.ImportFrom)):
            yield child
        else:
            yield from _list_statements(child)


def _list_bound_names(statement: ast.stmt) -> list[str]:
    """Return the names that `statement` defines, or whose items or attributes it assigns."""
    if isinstance(statement, _DEFINITIONS):
        return [statement.name]
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]  # type: ignore[attr-defined]
    nodes = (node for target in targets for node in ast.walk(target))
    return [node.id for node in nodes if isinstance(node, ast.Name)]


def _resolve_module(module: ModuleType, expression: ast.expr) -> ModuleType | None:
    """Return the module that the dotted name `expression` refers to in `module`, if any."""
    value = None
    if isinstance(expression, ast.Name):
        value = vars(module).get(expression.id)
    elif isinstance(expression, ast.Attribute):
        parent = _resolve_module(module, expression.value)
        value = vars(parent).get(expression.attr) if parent else None
    return value if isinstance(value, ModuleType) else None


def _remove_docstrings(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]


def _describe_bytecode(code: CodeType) -> str:
    constants = [
        _describe_bytecode(constant) if isinstance(constant, CodeType) else repr(constant)
        for constant in code.co_consts
    ]
    return repr([code.co_code, code.co_names, constants])
