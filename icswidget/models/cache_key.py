"""A model's settings and code, as a key to the folder of activations that is the same in another process.

The code is a part of the key because a model is often edited between two sessions, with its weights unchanged. An edit
that affects only some items would get past any canary.
"""

import dis
import functools
import inspect
import itertools
import os
import sys
from enum import Enum
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from icswidget.data.identity import digest
from icswidget.models.fingerprint import PLAIN, TORCH_ATTRIBUTES, hashed_exactly, weights_of
from icswidget.models.module_copy import is_script, named
from icswidget.support.references import enclosed_values, global_names, is_users_module

_MOST_DEPTH = 16  # of values within values; a function and what it names count as one level each
_DATA = (*PLAIN, dict, list, tuple, set, frozenset, Enum, torch.Tensor, np.ndarray)
_MEMBERS = (*_DATA, FunctionType, staticmethod, classmethod)


def settings_key(model: nn.Module) -> bytes:
    """Hash all but the weights that a fingerprint covers: attributes, hooks, and what `forward` refers to."""
    describe = _Description()
    parts = []
    for _, module in named(model):
        parameters, buffers = weights_of(module)
        rest = [weight for weight in parameters + buffers if not hashed_exactly(weight)]
        if is_script(module):
            parts.append([rest, getattr(module, "code", None)])
        else:
            settings = {key: value for key, value in vars(module).items() if key not in TORCH_ATTRIBUTES}
            hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
            parts.append([rest, describe(settings), describe(hooks), describe.members(type(module), "forward", 0)])
    return digest(parts)


def _globals(code: CodeType) -> set[str]:
    """The globals that the code reads, without attributes' names, which an unrelated variable may share."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return names.union(*(_globals(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


class _Description:
    """Values by their content. What cannot be opened is known by its type, and never by its address."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, bytes]] = {}
        self._members: dict[tuple[type, str], bytes] = {}

    def __call__(self, value: Any, depth: int = 0) -> bytes:
        if isinstance(value, (*PLAIN, Enum)):
            return digest(repr(value))
        if isinstance(value, torch.Tensor) or (isinstance(value, np.ndarray) and not value.dtype.hasobject):
            return digest(value)
        if depth > _MOST_DEPTH or isinstance(value, nn.Module | ModuleType) or _is_librarys_class(value):
            return digest(str(getattr(value, "__name__", type(value).__name__)))
        if id(value) not in self._done:
            self._done[id(value)] = value, b""  # which ends any cycle
            self._done[id(value)] = value, digest([type(value).__name__, *self._parts(value, depth + 1)])
        return self._done[id(value)][1]

    def members(self, owner: type, name: str, depth: int) -> bytes:
        """What a class and its bases have under this name, and under the names that their code for it uses."""
        if (owner, name) not in self._members:
            self._members[owner, name] = b""  # which ends any cycle
            parts = []
            for base in owner.__mro__:
                if name in vars(base) and not base.__module__.startswith(("torch.", "builtins")):
                    member = vars(base)[name]
                    member = member.fget if isinstance(member, property) else inspect.unwrap(member)
                    used = sorted(global_names(member.__code__)) if isinstance(member, FunctionType) else []
                    parts += [self(member, depth), *(self.members(owner, other, depth) for other in used)]
            self._members[owner, name] = digest(parts)
        return self._members[owner, name]

    def _parts(self, value: Any, depth: int) -> list[bytes]:
        if isinstance(value, set | frozenset):
            return sorted(self(item, depth) for item in value)
        if isinstance(value, list | tuple):
            inside = list(value)
        elif isinstance(value, dict):
            inside = list(itertools.chain(*list(value.items())))
        elif isinstance(value, CodeType):
            inside = [value.co_code, value.co_names, *value.co_consts]
        elif isinstance(value, FunctionType):
            inside = _within(value)
        elif isinstance(value, type):
            inside = _class_members(value)
        elif isinstance(value, staticmethod | classmethod):
            inside = [value.__func__]
        elif isinstance(value, MethodType):
            inside = [value.__func__, value.__self__]
        elif isinstance(value, functools.partial):
            inside = [value.func, value.args, value.keywords]
        else:
            state = [getattr(value, "__name__", None), getattr(value, "__dict__", None)]
            code = [self(type(value), depth), self.members(type(value), "__call__", depth)]
            return [*(self(part, depth - 1) for part in state), *code]
        return [self(item, depth) for item in inside]


def _class_members(owner: type) -> list[Any]:
    """The names and values of the data and methods that the user wrote in a class and its bases."""
    members = []
    for base in owner.__mro__:
        if is_users_module(base.__module__):
            for name, member in vars(base).items():
                if isinstance(member, _MEMBERS):
                    members += [name, member]
    return members


def _within(function: FunctionType) -> list[Any]:
    """Its code and what that names, in any of the user's files.

    A library's functions and objects are left out, since its own state differs from one process to the next.
    """
    code = function.__code__
    namespace = function.__globals__
    parts = [code, function.__defaults__, function.__kwdefaults__, *enclosed_values(function).values()]
    referred = [namespace[name] for name in sorted(_globals(code) & namespace.keys())]
    referred += [sys.modules[name] for name in sorted(_imports(code)) if name in sys.modules]
    referred += _attributes([*referred, *parts], sorted(global_names(code)))
    for value in referred:
        home = getattr(value, "__module__", None)
        if (
            isinstance(value, (*_DATA, SimpleNamespace, functools.partial))
            or home == function.__module__
            or is_users_module(home)
        ):
            parts.append(value)
    if is_users_module(function.__module__):
        parts += [os.environ[text] for text in code.co_consts if isinstance(text, str) and text in os.environ]
    return parts


def _imports(code: CodeType) -> set[str]:
    """The modules that it imports as it runs."""
    return {step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"}


def _attributes(values: list[Any], names: list[str]) -> list[Any]:
    """What the user's modules among these values have under those names, as in `helpers.scale` or `a.b.scale`."""
    parts = []
    opened = set()
    waiting = list(values)
    while waiting:
        module = waiting.pop()
        if isinstance(module, ModuleType) and module not in opened and is_users_module(module.__name__):
            opened.add(module)
            inside = [vars(module)[name] for name in names if name in vars(module)]
            parts += inside
            waiting += inside
    return parts


def _is_librarys_class(value: Any) -> bool:
    return isinstance(value, type) and not is_users_module(value.__module__)
