"""Ready-made edits of text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from icswidget.data.modalities.text import Span
from icswidget.interventions.edits.base import ReadyMade
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.imputers.given import ConstantFill
from icswidget.interventions.intervention import Edited, Editing, each_input
from icswidget.interventions.regions import WordMatches
from icswidget.interventions.replacing import Replace
from icswidget.support.wording import first_few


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
        return each_input(editing, str, "text", Replace(WordMatches(self.words), ConstantFill("")).in_input)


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
        replacements = self.replacements
        if not isinstance(replacements, Mapping) or not all(isinstance(new, str) for new in replacements.values()):
            raise TypeError(f"ReplaceWords takes a mapping from each word to its replacement, not {replacements!r}.")
        object.__setattr__(self, "replacements", dict(zip(_checked(replacements), replacements.values(), strict=True)))

    @property
    def _action(self) -> str:
        if self._removes:
            return f"{_listing(self.replacements)} dropped"
        return f"{_listing(self.replacements)} replaced by {_listing(self.replacements.values())}"

    @property
    def _removes(self) -> bool:
        return not any(self.replacements.values())

    def _apply(self, editing: Editing) -> Edited:
        matches = WordMatches(self.replacements)
        return each_input(editing, str, "text", Replace(matches, _Substitutes(matches, self.replacements)).in_input)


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
        if self._removes:
            return "its matches dropped"
        pattern = getattr(self.pattern, "pattern", self.pattern)
        by = f" by “{self.replacement}”" if isinstance(self.replacement, str) else ""
        return f"the matches of “{pattern}” replaced{by}"

    @property
    def _removes(self) -> bool:
        return not self.replacement

    def _apply(self, editing: Editing) -> Edited:
        return each_input(editing, str, "text", lambda index, key, text: re.sub(self.pattern, self.replacement, text))


def _checked(words: Iterable[Any]) -> list[str]:
    listed = sorted(words) if isinstance(words, set) else list(words)
    if not listed or not all(isinstance(word, str) and word.strip() for word in listed):
        raise ValueError(f"{listed!r} is no list of words. Give at least one, and none that is blank.")
    return [word.strip() for word in listed]


def _listing(words: Iterable[str]) -> str:
    return first_few([f"“{word}”" for word in words])


@dataclass(frozen=True, eq=False)
class _Substitutes(Imputer):
    """Each word's replacement, with a capital where the text has one that the word does not."""

    matches: WordMatches
    replacements: Mapping[str, str]

    def words(self, text: str, spans: Sequence[Span]) -> list[str]:
        words = []
        for start, end in spans:
            old = text[start:end]
            new = self.replacements[self.matches.word_at(text, start)]
            if old.istitle() and old not in self.replacements:
                new = new[:1].upper() + new[1:]
            words.append(new)
        return words
