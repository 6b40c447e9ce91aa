"""The ready-made edit that puts each of some terms in the others' places."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from icswidget.data.modalities.text import Span
from icswidget.interventions.edits.base import ReadyMade
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.intervention import Edited, Editing, TermVersions, each_input
from icswidget.interventions.regions import WordMatches
from icswidget.interventions.replacing import Replace
from icswidget.support.wording import first_few

MOST_TERMS = 30  # each costs a pass over the texts that hold any

_OPENING_MARKS = " \t\"'([\u2018\u201c"
_SENTENCE_ENDS = (".", "!", "?", "\n")


@dataclass(frozen=True, eq=False)
class SwapWords(ReadyMade):
    """An edit that puts each of your terms in the others' places, to see how often the answer depends on which it is.

    Every text that holds any of the terms is run with each of them in those places. Only whole words match, in upper or
    lower case, and capitals are kept. `changed` is the share of all the examples whose answer depends on the term. The
    probability after the edit is the mean over the other terms, so with two terms it is that of the plain swap.

    With k terms, each text is run in k - 1 rotations, in which every term is replaced by a later one in the list, and
    in k versions with one term in all the places. Equal versions are run once. `predicted_edited` and `accuracy_edited`
    come from the first version that changes the answer. Give a name with its capital.

    Args:
        terms: A list of 2 to 30 words or phrases that can stand in one another's places.

    Example:
        >>> reviews = ics.Texts(["She is funny.", "He made a long film."])
        >>> ics.intervene(text_model, reviews, {"gender": ics.edits.SwapWords(["he", "she", "they"])})
    """

    terms: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", _checked(self.terms))

    @property
    def _action(self) -> str:
        quoted = [f"“{term}”" for term in self.terms]
        return f"{' and '.join(quoted) if len(quoted) == 2 else first_few(quoted)} swapped"

    @property
    def _removes(self) -> bool:
        return False

    def _apply(self, editing: Editing) -> Edited:
        terms = self.terms
        matches = WordMatches(terms)

        def version(new_terms: Sequence[str]) -> Edited:
            imputer = _OtherTerms(matches, dict(zip(terms, new_terms, strict=True)))
            return each_input(editing, str, "text", Replace(matches, imputer).in_input)

        rotations = [version(terms[step:] + terms[:step]) for step in range(1, len(terms))]
        by_term = {term: version([term] * len(terms)) for term in terms}
        return replace(rotations[0], versions=TermVersions(rotations, by_term))


def _checked(terms: Any) -> list[str]:
    if isinstance(terms, Mapping):
        raise TypeError("SwapWords takes a list of terms. To give each word one replacement, use ReplaceWords.")
    if isinstance(terms, str | bytes) or not isinstance(terms, Iterable):
        raise TypeError(f'SwapWords takes a list of terms, such as ["he", "she"], and not {terms!r}.')
    given = sorted(terms, key=str) if isinstance(terms, set | frozenset) else list(terms)
    for term in given:
        if not isinstance(term, str):
            raise TypeError(f"SwapWords has the term {term!r}. Give each term as one word or phrase, in a string.")
        if not term.strip():
            raise ValueError("SwapWords has a blank term. To take a word out, use DropWords.")
    if not 2 <= len(given) <= MOST_TERMS:
        raise ValueError(f"SwapWords takes 2 to {MOST_TERMS} terms, and was given {len(given):,}.")
    stripped = [str(term).strip() for term in given]
    commonest, count = Counter(term.casefold() for term in stripped).most_common(1)[0]
    if count > 1:
        raise ValueError(f"SwapWords has the term {commonest!r} more than once. Terms match in any case, so give one.")
    return stripped


@dataclass(frozen=True, eq=False)
class _OtherTerms(Imputer):
    """The term that takes each term's place, with the capitals that the text has there."""

    matches: WordMatches
    new_terms: Mapping[str, str]

    def words(self, text: str, spans: Sequence[Span]) -> list[str]:
        words = []
        for start, end in spans:
            written = text[start:end]
            term = self.matches.word_at(text, start)
            new = self.new_terms[term]
            words.append(written if new == term else _cased(new, term, written, _opens_sentence(text, start)))
        return words


def _opens_sentence(text: str, start: int) -> bool:
    before = text[:start].rstrip(_OPENING_MARKS)
    return not before or before.endswith(_SENTENCE_ENDS)


def _cased(new: str, term: str, written: str, opens_sentence: bool) -> str:
    """Spell `new` as the text has `written` the `term`. The capitals that a term was given with are its own."""
    if written != term:
        if written.islower():
            return new.lower()
        if written.isupper() and len(written) > 1:
            return new.upper()
        if written.istitle() and (" " in written or not opens_sentence):
            return re.sub(r"(?<!\S)\w", lambda letter: letter[0].upper(), new)
    if written[0].isupper() and (opens_sentence or not term[0].isupper()):
        return new[0].upper() + new[1:]
    return new
