"""Numbers and verdicts as they stand in sentences, figures and widgets."""

import math
import re
from collections.abc import Iterable, Sequence

# The start of an absolute path. A folder's name may hold spaces, though none at its ends.
_FOLDERS = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?[/\\]+(?:[^\s/\\]+(?: [^\s/\\]+){0,3}[/\\]+)+""")


def fixed(value: float, digits: int = 2) -> str:
    if not math.isfinite(value):
        return "missing"
    size = f"{abs(value):.1e}" if abs(value) >= 1e4 else f"{abs(value):.{digits}f}"
    return f"\N{MINUS SIGN}{size}" if value < 0 and float(size) else size


def signed(value: float, digits: int = 3) -> str:
    text = fixed(value, digits)
    return f"+{text}" if 0 < value < math.inf and float(text) else text


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def listed(words: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def without_folders(message: str) -> str:
    """As a page or a file may hold it: a file goes by its name, and not by its whole path."""
    return _FOLDERS.sub("", message)


def error_words(error: BaseException) -> str:
    known = isinstance(error, ValueError | TypeError | FileNotFoundError)
    return str(error) if known else f"{type(error).__name__}: {error}"


def model_words(name: str) -> str:
    """One of two models, as it stands in a sentence."""
    return f"the model \u201c{name}\u201d"


def short_name(name: str, among: Iterable[str]) -> str:
    """A class by the first of its names, as "tabby" for "tabby, tabby cat", unless another class starts alike."""
    first = name.partition(", ")[0]
    is_shared = first != name and any(other != name and other.partition(", ")[0] == first for other in among)
    return name if is_shared else first


def class_words(name: str, among: Iterable[str] | None = None, noun: str = "class") -> str:
    """A class as it stands in a sentence, such as "class 3". It is shortened only if the others are known."""
    short = name if among is None else short_name(name, among)
    return f"{noun} {short}" if short.isdigit() else short


def verdict_words(verdict: str, presence: float, withheld: bool = False) -> str:
    if withheld:
        return "not borne out"
    if verdict in ("raises", "lowers"):
        return f"{verdict}, by being {'present' if presence >= 0 else 'absent'}"
    return {"within_null": "within chance", "not_tested": "not tested"}.get(verdict, "cannot tell from these items")
