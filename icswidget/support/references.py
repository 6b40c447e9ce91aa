"""Following what a function refers to, and copying it so that it refers to something else.

This is how a compiled or wrapped `forward` comes to call the private copy of the model. The user's own functions and
modules are left alone.
"""

import functools
import site
import sys
import sysconfig
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import nn

_MOST_DEPTH = 8  # of references; enough for a few wrappers around one another
_MOST_ENTRIES = 256  # a longer container holds data, and no model
_NOT_THE_USERS = {*sys.stdlib_module_names, "icswidget", "torch"}


def is_users_module(module_name: Any) -> bool:
    """Whether a module is a notebook or a file of the user's, and not Python's own or an installed one."""
    if not isinstance(module_name, str) or module_name.partition(".")[0] in _NOT_THE_USERS:
        return False
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return not isinstance(file, str) or not _is_installed(file)


@functools.cache
def _is_installed(file: str) -> bool:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")]
    return any(Path(file).resolve().is_relative_to(Path(folder).resolve()) for folder in folders)


def is_users_function(value: Any) -> bool:
    """Whether it is a function that the user wrote, also behind a decorator or under a library's name."""
    if not isinstance(value, FunctionType):
        return False
    return is_users_module(value.__module__) or is_users_module(value.__globals__.get("__name__"))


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
    values = {}
    for position, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):
            values[position] = cell.cell_contents
    return values


def rebuilt(function: Any, replaced_globals: Mapping[str, Any], closure: Any = None) -> FunctionType:
    """Copy a function so that it sees other values under some global names, and perhaps another closure."""
    namespace = _Overlay(function.__globals__, replaced_globals) if replaced_globals else function.__globals__
    copy = FunctionType(
        function.__code__, namespace, function.__name__, function.__defaults__, closure or function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    vars(copy).update(vars(function))
    return copy


def _is_model(value: Any) -> bool:
    return isinstance(value, nn.Module) or hasattr(type(value), "get_params")


class Redirection:
    """Rebuilds whatever leads to a model that `replace` exchanges. Anything else is returned as the same object.

    It follows closures, default arguments, global names, bound methods, partial functions, small containers and,
    with `open_objects`, the attributes of objects. `replace` is asked about each torch module and scikit-learn
    estimator that is met, or else about whatever `is_wanted`.
    """

    def __init__(
        self, replace: Callable[[Any], Any], open_objects: bool = True, is_wanted: Callable[[Any], bool] = _is_model
    ) -> None:
        self._replace = replace
        self._open_objects = open_objects
        self._is_wanted = is_wanted
        self._done: dict[int, tuple[Any, Any]] = {}
        self.copied: list[Any] = []  # containers of the user's whose later changes the rebuilt values will not see

    def __call__(self, value: Any, depth: int = 0) -> Any:
        if self._is_wanted(value):
            return self._replace(value)
        may_lead_on = callable(value) or type(value) in (list, tuple, dict) or (depth and hasattr(value, "__dict__"))
        if depth > _MOST_DEPTH or not may_lead_on:
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, value  # which ends any cycle
            self._done[id(value)] = value, self._rebuilt(value, depth + 1)
        return self._done[id(value)][1]

    def _changes(self, entries: Any, depth: int) -> dict[Any, Any]:
        """Of pairs of key and value, those whose value leads to the model, with the value rebuilt."""
        changes = {}
        for key, old in list(entries):
            new = self(old, depth)
            if new is not old:
                changes[key] = new
        return changes

    def _rebuilt(self, value: Any, depth: int) -> Any:
        if type(value) in (list, tuple, dict):
            return self._container(value, depth)
        if isinstance(value, FunctionType):
            return self._function(value, depth)
        if isinstance(value, MethodType):
            function = self(value.__func__, depth)
            owner = self(value.__self__, depth)
            return value if function is value.__func__ and owner is value.__self__ else MethodType(function, owner)
        if isinstance(value, functools.partial):
            parts = value.func, value.args, value.keywords
            new = self(parts, depth - 1)
            function, arguments, keywords = new
            return value if new is parts else functools.partial(function, *arguments, **keywords)
        return self._object(value, depth) if self._open_objects and not isinstance(value, type | ModuleType) else value

    def _object(self, value: Any, depth: int) -> Any:
        """Of an object that cannot be called, only the attributes that are a model or a model's method are followed."""
        attributes = getattr(value, "__dict__", None)
        entries = list(attributes.items()) if type(attributes) is dict else []
        near = [
            (k, v)
            for k, v in entries
            if callable(value) or self._is_wanted(v.__self__ if isinstance(v, MethodType) else v)
        ]
        if changes := self._changes(near, depth):
            with suppress(TypeError):  # an object written in C cannot be built this way
                copy = object.__new__(type(value))
                vars(copy).update(entries, **changes)
                self.copied.append(attributes)
                return copy
        return value

    def _container(self, value: Any, depth: int) -> Any:
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        changes = self._changes(entries, depth) if len(value) <= _MOST_ENTRIES else {}
        if not changes:
            return value
        self.copied.append(value)
        if isinstance(value, dict):
            return value | changes
        return type(value)(changes.get(position, item) for position, item in enumerate(value))

    def _function(self, function: Any, depth: int) -> Any:
        namespace = function.__globals__
        if namespace.get("__name__", "").startswith("torch._dynamo") and hasattr(function, "__wrapped__"):
            inner = self(function.__wrapped__, depth)  # `torch.compile` is left out: the layers must be seen to run
            return function if inner is function.__wrapped__ else inner
        enclosed = self._changes(enclosed_values(function).items(), depth)
        named = [(name, namespace[name]) for name in sorted(global_names(function.__code__)) if name in namespace]
        names = self._changes(named, depth)
        defaults = self(function.__defaults__, depth)
        keywords = self(function.__kwdefaults__, depth)
        if not (enclosed or names) and defaults is function.__defaults__ and keywords is function.__kwdefaults__:
            return function
        cells = list(function.__closure__ or ())
        for position, value in enclosed.items():
            cells[position] = CellType(value)
        copy = rebuilt(function, names, tuple(cells))
        copy.__defaults__ = defaults
        copy.__kwdefaults__ = keywords
        return copy


def models_behind(function: Any) -> list[Any]:
    """The torch modules and scikit-learn estimators that a function is, or refers to."""
    models: dict[int, Any] = {}
    Redirection(lambda model: models.setdefault(id(model), model))(function)
    return list(models.values())
