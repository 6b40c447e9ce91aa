"""Private copies of the user's tokenizer.

A fast tokenizer keeps its truncation and padding as state, which every call sets. Two threads that share one therefore
spoil each other's texts. Each copy here is only ever called with one setting.
"""

import copy
import threading
from typing import Any
from weakref import WeakKeyDictionary

_lock = threading.Lock()
_copies: WeakKeyDictionary[Any, tuple[Any, dict[int | None, Any]]] = WeakKeyDictionary()


def private_tokenizer(tokenizer: Any, most_tokens: int | None = None) -> Any:
    """To be called with no truncation, or else always with `most_tokens`. It follows changes to the user's."""
    if not getattr(tokenizer, "is_fast", False):
        return tokenizer
    settings = _settings(tokenizer)
    with _lock:
        if tokenizer not in _copies or _copies[tokenizer][0] != settings:
            _copies[tokenizer] = settings, {}
        by_limit = _copies[tokenizer][1]
        if most_tokens not in by_limit:
            by_limit[most_tokens] = copy.deepcopy(tokenizer)
        return by_limit[most_tokens]


def _settings(tokenizer: Any) -> tuple[Any, ...]:
    backend = tokenizer.backend_tokenizer
    plain = {name: value for name, value in vars(tokenizer).items() if isinstance(value, str | int | None)}
    plain.pop("_in_target_context_manager", None)
    normalised = backend.normalizer and backend.normalizer.normalize_str("A \N{LATIN CAPITAL LETTER E WITH ACUTE}")
    return id(backend), len(backend.get_added_tokens_decoder()), normalised, plain
