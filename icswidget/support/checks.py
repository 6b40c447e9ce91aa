"""Argument checks whose messages name the item and the remedy."""

import difflib
import inspect
import itertools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

_ALL_LISTED = 8  # with more options than this, a message offers only the nearest
_OFFERED = 5
_OFFERED_CONTAINING = 3  # of those, so that near spellings get a place too


def nearest(name: str, options: Iterable[str]) -> str:
    """A sentence that offers the options most like `name`."""
    known = list(dict.fromkeys(options))
    if len(known) <= _ALL_LISTED:
        return f"Choose from: {', '.join(map(repr, known))}."
    inside = sorted((option for option in known if name.lower() in option.lower()), key=len)
    close = difflib.get_close_matches(name, known, n=_OFFERED, cutoff=0.0)
    offered = list(dict.fromkeys(inside[:_OFFERED_CONTAINING] + close))[:_OFFERED]
    return f"The nearest are: {', '.join(map(repr, offered))}."


def choice(name: str, value: object, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name}={value!r} is not known. Choose from: {', '.join(map(repr, options))}.")
    return value


def integer(name: str, value: object, least: int, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} is {value}; use {least} or more.")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} is {int(value):,}, over the limit; use {most:,} or less.")
    return int(value)


def between(name: str, value: object, low: float, high: float) -> float:
    """`value` as a float strictly between the two bounds."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not low < float(value) < high:
        raise ValueError(f"{name} is {value}; it must lie above {low:g} and below {high:g}.")
    return float(value)


def share_options(options: Mapping[str, Any], *functions: Callable[..., Any]) -> list[dict[str, Any]]:
    """For each function, its keyword-only defaults overlaid with `options`. An option that none takes is refused."""
    defaults = [
        {p.name: p.default for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY}
        for function in functions
    ]
    known = list(itertools.chain(*defaults))
    for name in options:
        if name not in known:
            raise TypeError(f"Unknown option {name!r}. {nearest(name, known)}")
    return [{name: options.get(name, default) for name, default in group.items()} for group in defaults]


def check_name(name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise (ValueError if isinstance(name, str) else TypeError)(f"A concept's name must be some text, not {name!r}.")
    return name
