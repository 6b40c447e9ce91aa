"""Copies of functions that see other values under some names. The functions and their modules are left alone."""

from collections.abc import Mapping
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any


class _Overlay(dict[str, Any]):
    """A module's globals with some names replaced. All other names are looked up in the module, as they now are."""

    def __init__(self, original: dict[str, Any], replaced: Mapping[str, Any]) -> None:
        # The interpreter reads these few without asking `__missing__`.
        special = ("__builtins__", "__name__", "__package__", "__spec__")
        super().__init__({name: original[name] for name in special if name in original}, **replaced)
        self.original = original

    def __missing__(self, name: str) -> Any:
        return self.original[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.original


def global_names(code: CodeType) -> set[str]:
    """The names that this code, or a function defined inside it, may look up among its globals."""
    return set(code.co_names).union(*(global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def enclosed_values(function: FunctionType) -> dict[int, Any]:
    """What its closure holds, by position. A variable that has no value yet is left out."""
    found = {}
    for position, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):
            found[position] = cell.cell_contents
    return found


def rebuilt(function: Any, replaced_globals: Mapping[str, Any], closure: Any = None) -> FunctionType:
    namespace = _Overlay(function.__globals__, replaced_globals) if replaced_globals else function.__globals__
    copy = FunctionType(
        function.__code__, namespace, function.__name__, function.__defaults__, closure or function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    vars(copy).update(vars(function))
    return copy
