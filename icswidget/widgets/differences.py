"""Two versions of a text, in pieces that show where they differ."""

import re
from difflib import SequenceMatcher
from itertools import zip_longest

Pieces = list[tuple[str, bool]]  # each with whether it is changed

_COMPARED = 2000  # letters, from the first that differs
_CONTEXT = 60  # letters that are kept on either side of a change
_ELLIPSIS = "\u2026"


def text_pieces(before: str, after: str) -> tuple[Pieces, Pieces]:
    """Long stretches that are the same in both are cut short, so that the first change is always in sight."""
    differing = (place for place, (old, new) in enumerate(zip_longest(before, after)) if old != new)
    start = max(0, next(differing, 0) - 2 * _CONTEXT)
    old_words, new_words = (re.findall(r"\w+|\W", text[start : start + _COMPARED]) for text in (before, after))
    steps = SequenceMatcher(None, old_words, new_words, autojunk=False).get_opcodes()
    is_cut = max(len(before), len(after)) > start + _COMPARED
    if is_cut and any(change != "equal" for change, *_ in steps[:-1]) and steps[-1][0] != "equal":
        steps.pop()  # the two were cut at different words
    old: Pieces = []
    new: Pieces = []
    for place, (change, first, last, new_first, new_last) in enumerate(steps):
        taken = "".join(old_words[first:last])
        given = "".join(new_words[new_first:new_last])
        if change == "equal":
            taken = given = _context(taken, follows=place > 0, precedes=place < len(steps) - 1)
        old.append((taken, change != "equal"))
        new.append((given, change != "equal"))
    return [piece for piece in old if piece[0]], [piece for piece in new if piece[0]]


def _context(text: str, follows: bool, precedes: bool) -> str:
    """Keep the ends of an unchanged stretch that lie beside a change."""
    if len(text) < 2 * _CONTEXT:
        return text
    head = text[:_CONTEXT] if follows or not precedes else ""
    tail = text[-_CONTEXT:] if precedes else ""
    return f"{head}{_ELLIPSIS}{tail}"
