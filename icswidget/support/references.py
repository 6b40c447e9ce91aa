"""Following what a function refers to, so that a wrapper around the user's model can be pointed at the private copy."""

import functools
from collections.abc import Callable
from contextlib import suppress
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import nn

from icswidget.support.functions import enclosed_values, global_names, rebuilt

_MOST_DEPTH, _MOST_ENTRIES = 8, 256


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
        self._replace, self._open_objects, self._is_wanted = replace, open_objects, is_wanted
        self._done: dict[int, tuple[Any, Any]] = {}
        self.copied: list[Any] = []  # containers of the user's whose later changes the rebuilt values will not see

    def __call__(self, value: Any, depth: int = 0) -> Any:
        if self._is_wanted(value):
            return self._replace(value)
        if depth > _MOST_DEPTH or not (
            callable(value) or type(value) in (list, tuple, dict) or (depth and hasattr(value, "__dict__"))
        ):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, value  # which ends any cycle
            self._done[id(value)] = value, self._rebuilt(value, depth + 1)
        return self._done[id(value)][1]

    def _changes(self, entries: Any, depth: int) -> dict[Any, Any]:
        """Of pairs of key and value, those whose value leads to the model, with the value rebuilt."""
        return {key: new for key, old in list(entries) if (new := self(old, depth)) is not old}

    def _rebuilt(self, value: Any, depth: int) -> Any:
        if type(value) in (list, tuple, dict):
            return self._container(value, depth)
        if isinstance(value, FunctionType):
            return self._function(value, depth)
        if isinstance(value, MethodType):
            function, owner = self(value.__func__, depth), self(value.__self__, depth)
            return value if function is value.__func__ and owner is value.__self__ else MethodType(function, owner)
        if isinstance(value, functools.partial):
            parts = value.func, value.args, value.keywords
            function, arguments, keywords = new = self(parts, depth - 1)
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
        if len(value) > _MOST_ENTRIES or not (changes := self._changes(entries, depth)):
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
        cells, enclosed = function.__closure__ or (), self._changes(enclosed_values(function).items(), depth)
        names = self._changes(
            ((n, namespace[n]) for n in sorted(global_names(function.__code__)) if n in namespace), depth
        )
        defaults, keywords = self(function.__defaults__, depth), self(function.__kwdefaults__, depth)
        if not (enclosed or names) and defaults is function.__defaults__ and keywords is function.__kwdefaults__:
            return function
        copy = rebuilt(
            function, names, tuple(CellType(enclosed[i]) if i in enclosed else c for i, c in enumerate(cells))
        )
        copy.__defaults__, copy.__kwdefaults__ = defaults, keywords
        return copy


def models_behind(function: Any) -> list[Any]:
    """The torch modules and scikit-learn estimators that a function is, or refers to."""
    found: dict[int, Any] = {}
    Redirection(lambda model: found.setdefault(id(model), model))(function)
    return list(found.values())
