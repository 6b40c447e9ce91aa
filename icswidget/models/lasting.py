"""A model's settings and code, as a hash that is the same in another process."""

import dis
import functools
import inspect
import os
import site
import sys
import sysconfig
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from icswidget.data.identity import digest
from icswidget.models.fingerprint import PLAIN, TORCHS_OWN, hashed_exactly, weights_of
from icswidget.models.private import is_script, named
from icswidget.support.functions import enclosed_values, global_names

_MOST_DEPTH = 16
_NOT_THE_USERS = {*sys.stdlib_module_names, "icswidget", "torch"}
_DATA = (*PLAIN, dict, list, tuple, set, frozenset, Enum, torch.Tensor, np.ndarray)
_MEMBERS = (*_DATA, FunctionType, staticmethod, classmethod)


def lasting_settings(model: nn.Module) -> bytes:
    """All but the weights that `fingerprint` covers: attributes, hooks, and what `forward` can be seen to refer to."""
    describe, found = _Description(), []
    for _, module in named(model):
        rest = [weight for group in weights_of(module) for weight in group if not hashed_exactly(weight)]
        if is_script(module):
            found.append([rest, getattr(module, "code", None)])
        else:
            own = {key: value for key, value in vars(module).items() if key not in TORCHS_OWN}
            hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
            found.append([rest, describe(own), describe(hooks), describe.members(type(module), "forward", 0)])
    return digest(found)


def holds_users_code(model: nn.Module) -> bool:
    """Whether a layer is of the user's own class, or holds a function or another callable object of theirs."""
    for module in model.modules():
        held = [value for value in vars(module).values() if callable(value)]
        homes = [type(module).__module__, *(getattr(value, "__module__", "__main__") for value in held)]
        if any(map(_is_users, homes)) or any(isinstance(value, functools.partial) for value in held):
            return True
    return False


def _globals(code: CodeType) -> set[str]:
    """Unlike `global_names`, without those of attributes, which an unrelated variable of a notebook may share."""
    own = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return own.union(*(_globals(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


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
            self._members[owner, name], parts = b"", []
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
            inside = [part for pair in list(value.items()) for part in pair]
        elif isinstance(value, CodeType):
            inside = [value.co_code, value.co_names, *value.co_consts]
        elif isinstance(value, FunctionType):
            inside = _within(value)
        elif isinstance(value, type):
            members = [member for base in value.__mro__ if _is_users(base.__module__) for member in vars(base).items()]
            inside = [part for member in members if isinstance(member[1], _MEMBERS) for part in member]
        elif isinstance(value, staticmethod | classmethod):
            inside = [value.__func__]
        elif isinstance(value, MethodType):
            inside = [value.__func__, value.__self__]
        elif isinstance(value, functools.partial):
            inside = [value.func, value.args, value.keywords]
        else:
            own = [getattr(value, "__name__", None), getattr(value, "__dict__", None)]
            code = [self(type(value), depth), self.members(type(value), "__call__", depth)]
            return [*(self(part, depth - 1) for part in own), *code]
        return [self(item, depth) for item in inside]


def _within(function: FunctionType) -> list[Any]:
    """Its code and what that names, in any of the user's files.

    A library's functions and objects are left out, since its own state differs from one process to the next.
    """
    code, namespace = function.__code__, function.__globals__
    found = [code, function.__defaults__, function.__kwdefaults__, *enclosed_values(function).values()]
    named = [namespace[name] for name in sorted(_globals(code) & namespace.keys())]
    named += [sys.modules[name] for name in sorted(_imports(code)) if name in sys.modules]
    named += _attributes([*named, *found], sorted(global_names(code)))
    for value in named:
        home = getattr(value, "__module__", None)
        if (
            isinstance(value, (*_DATA, SimpleNamespace, functools.partial))
            or home == function.__module__
            or _is_users(home)
        ):
            found.append(value)
    if _is_users(function.__module__):
        found += [os.environ[text] for text in code.co_consts if isinstance(text, str) and text in os.environ]
    return found


def _imports(code: CodeType) -> set[str]:
    """The modules that it imports as it runs."""
    return {step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"}


def _attributes(values: list[Any], names: list[str]) -> list[Any]:
    """What the user's modules among these values have under those names, as in `helpers.scale` or `a.b.scale`."""
    found, opened, waiting = [], set(), list(values)
    while waiting:
        module = waiting.pop()
        if isinstance(module, ModuleType) and module not in opened and _is_users(module.__name__):
            opened.add(module)
            inside = [vars(module)[name] for name in names if name in vars(module)]
            found += inside
            waiting += inside
    return found


def _is_librarys_class(value: Any) -> bool:
    return isinstance(value, type) and not _is_users(value.__module__)


def _is_users(module_name: Any) -> bool:
    """Whether a module is a notebook or a file of the user's, and not Python's own or an installed one."""
    if not isinstance(module_name, str) or module_name.partition(".")[0] in _NOT_THE_USERS:
        return False
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return not isinstance(file, str) or not _is_installed(file)


@functools.cache
def _is_installed(file: str) -> bool:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")]
    return any(Path(file).resolve().is_relative_to(Path(folder).resolve()) for folder in folders)
