"""Private copies of the user's tokenizer.

A fast tokenizer keeps its truncation and padding as state, which every call sets. Two threads that share one therefore
spoil each other's texts. Each copy here is only ever called with one setting, or by one thread.
"""

import copy
import sys
import threading
from typing import Any
from weakref import WeakKeyDictionary

from torch import nn

from icswidget.support.randomness import may_borrow
from icswidget.support.references import Redirection

_lock = threading.Lock()
Copies = WeakKeyDictionary[Any, tuple[Any, dict[int | None, Any]]]  # each with the settings that it was made under
_shared = Copies()
_of_thread = threading.local()


def _is_fast(value: Any) -> bool:
    return hasattr(type(value), "backend_tokenizer")


def private_tokenizer(tokenizer: Any, most_tokens: int | None = None) -> Any:
    """A copy to call with no truncation, or else always with `most_tokens`. It follows changes to the user's."""
    return _copy_in(_shared, tokenizer, most_tokens) if _is_fast(tokenizer) else tokenizer


def with_private_tokenizers(function: Any) -> Any:
    """A function of the user's, which in the background calls copies of the tokenizers that it refers to."""
    if may_borrow() or "tokenizers" not in sys.modules:
        return function
    copies = vars(_of_thread).setdefault("copies", Copies())

    def replaced(value: Any) -> Any:
        return _copy_in(copies, value, None) if _is_fast(value) else value

    return Redirection(replaced, is_wanted=lambda value: _is_fast(value) or isinstance(value, nn.Module))(function)


def _copy_in(copies: Copies, tokenizer: Any, most_tokens: int | None) -> Any:
    settings = _settings(tokenizer)
    with _lock:
        if tokenizer not in copies or copies[tokenizer][0] != settings:
            copies[tokenizer] = settings, {}
        by_limit = copies[tokenizer][1]
        if most_tokens not in by_limit:
            by_limit[most_tokens] = copy.deepcopy(tokenizer)
        return by_limit[most_tokens]


def _settings(tokenizer: Any) -> tuple[Any, ...]:
    backend = tokenizer.backend_tokenizer
    plain = {name: value for name, value in vars(tokenizer).items() if isinstance(value, str | int | None)}
    normalised = backend.normalizer and backend.normalizer.normalize_str("A \N{LATIN CAPITAL LETTER E WITH ACUTE}")
    return id(backend), len(backend.get_added_tokens_decoder()), normalised, plain
