"""Copies of the small functions that a program applies to outputs, with all that they need."""

import ast
import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from gpu_tui.codegen.syntax import names_in

_OURS = __name__.partition(".")[0]


class Functions:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}  # by name, each after those that it needs
        self.imports: dict[str, str] = {}  # by the name that each binds

    def name_of(self, function: Callable[..., Any]) -> str:
        """Return the name by which the exported program calls a function, and copy it there."""
        name = function.__name__
        if isinstance(function, FunctionType):
            if function.__qualname__ != name or not name.isidentifier():
                raise TypeError(f"{function.__qualname__} must be a named, top-level function")
            self._copy(name, inspect.getsource(function), inspect.getmodule(function))
        return name

    def _copy(self, name: str, source: str, module: ModuleType | None) -> None:
        assert module
        for needed in sorted(names_in(source) & vars(module).keys() - {name}):
            value = vars(module)[needed]
            if isinstance(value, FunctionType) and value.__module__.startswith(_OURS):
                self.name_of(value)
            elif isinstance(value, ModuleType):
                alias = "" if value.__name__ == needed else f" as {needed}"
                self._import(needed, f"import {value.__name__}{alias}")
            elif callable(value):
                self._import(needed, f"from {value.__module__} import {needed}")
            else:
                self._copy(needed, _assignment_of(needed, module), module)
        self.definitions[name] = source.rstrip()

    def _import(self, name: str, statement: str) -> None:
        if statement.split()[1].startswith(_OURS):
            raise TypeError(f"an exported program cannot `{statement}`")
        self.imports[name] = statement


def _assignment_of(name: str, module: ModuleType) -> str:
    source = inspect.getsource(module)
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == name:
            return ast.get_source_segment(source, statement) or ""
    raise TypeError(f"{name} must be assigned in {module.__name__}")
