"""Ready-made edits of text."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from icswidget.data.modalities.text import UNSPACED
from icswidget.interventions.edited import Edited, Editing, each_input
from icswidget.interventions.edits.ready import ReadyMade
from icswidget.support.wording import first_few

_LETTER = rf"[^\W{UNSPACED}]"
_NOT = r"n['\u2019]t\b"  # it ends a word, and what it leaves of "can't" is not the word "can"


@dataclass(frozen=True, eq=False)
class DropWords(ReadyMade):
    """An edit that removes words from a text. Only whole words match, in upper or lower case.

    Args:
        words: A word or a phrase, or a list of them.

    Example:
        >>> reviews = ics.Texts(["A warm, funny film.", "Funny, but too long."])
        >>> ics.intervene(text_model, reviews, {"praise": ics.edits.DropWords(["warm", "funny"])})
    """

    words: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "words", _checked([self.words] if isinstance(self.words, str) else self.words))

    @property
    def _action(self) -> str:
        return f"{_listing(self.words)} dropped"

    def _apply(self, editing: Editing) -> Edited:
        return _each_text(editing, _replacer(dict.fromkeys(self.words, "")))


@dataclass(frozen=True, eq=False)
class ReplaceWords(ReadyMade):
    """An edit that replaces words in a text. Only whole words match, in upper or lower case.

    Args:
        replacements: A mapping from each word or phrase to what takes its place. All are replaced in one pass, so two
            words can be swapped.

    Example:
        >>> reviews = ics.Texts(["She is funny.", "Her film is too long."])
        >>> ics.intervene(text_model, reviews, {"gender": ics.edits.ReplaceWords({"she": "he", "her": "his"})})
    """

    replacements: Mapping[str, str]

    def __post_init__(self) -> None:
        given = self.replacements
        if not isinstance(given, Mapping) or not all(isinstance(new, str) for new in given.values()):
            raise TypeError(f"ReplaceWords takes a mapping from each word to its replacement, not {given!r}.")
        object.__setattr__(self, "replacements", dict(zip(_checked(given), given.values(), strict=True)))

    @property
    def _action(self) -> str:
        return f"{_listing(self.replacements)} replaced by {_listing(self.replacements.values())}"

    def _apply(self, editing: Editing) -> Edited:
        return _each_text(editing, _replacer(self.replacements))


@dataclass(frozen=True, eq=False)
class Regex(ReadyMade):
    """An edit that replaces every match of a regular expression, as `re.sub(pattern, replacement, text)` does.

    Args:
        pattern: The regular expression, as a string or compiled.
        replacement: What takes the place of each match. By default the matches are removed.

    Example:
        >>> reviews = ics.Texts(["So funny!!!", "Too long!"])
        >>> ics.intervene(text_model, reviews, {"exclaiming": ics.edits.Regex("!+", ".")})
    """

    pattern: Any
    replacement: str = ""

    def __post_init__(self) -> None:
        try:
            re.sub(self.pattern, self.replacement, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"{self} is no valid substitution: {error}. See Python's re.sub.") from error

    @property
    def _action(self) -> str:
        return "its matches replaced" if self.replacement else "its matches dropped"

    def _apply(self, editing: Editing) -> Edited:
        return _each_text(editing, lambda text: re.sub(self.pattern, self.replacement, text))


def _each_text(editing: Editing, edit: Callable[[str], str]) -> Edited:
    return each_input(editing, str, "text", lambda _, text: edit(text))


def _checked(words: Iterable[Any]) -> list[str]:
    listed = sorted(words) if isinstance(words, set) else list(words)
    if not listed or not all(isinstance(word, str) and word.strip() for word in listed):
        raise ValueError(f"{listed!r} is no list of words. Give at least one, and none that is blank.")
    return [word.strip() for word in listed]


def _listing(words: Iterable[str]) -> str:
    return first_few([f"“{word}”" for word in words])


def _replacer(replacements: Mapping[str, str]) -> Callable[[str], str]:
    """All words are replaced in one pass, so two can be swapped."""
    words = sorted(replacements, key=len, reverse=True)
    either = "|".join(
        f"(?<!{_LETTER})" * bool(re.match(_LETTER, word) and not re.match(_NOT, word))
        + f"({re.escape(word)})"
        + f"(?!{_LETTER}|{_NOT[1:]})" * bool(re.match(_LETTER, word[-1]))
        for word in words
    )
    pattern = re.compile(f"(?:{either})", re.IGNORECASE)

    def replaced(text: str) -> str:
        result, end = "", 0
        for match in pattern.finditer(text):
            new = replacements[words[(match.lastindex or 1) - 1]]
            result, end = result + text[end : match.start()], match.end()
            if new:
                result += new[0].upper() + new[1:] if match[0].istitle() and match[0] not in replacements else new
            elif result.endswith(" "):  # a dropped word takes one of its spaces along
                result = result[:-1]
            elif not result and text[end : end + 1] == " ":
                end += 1
        return result + text[end:]

    return replaced
