"""The concepts to test in one class: those that are found in it, its telltale words, and the edits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from icswidget import edits
from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.segmenters.words import WordSegmenter
from icswidget.interventions.edited import Editing
from icswidget.interventions.edits.base import Edit
from icswidget.interventions.edits.columns import column_name, columns_of, has_columns
from icswidget.interventions.edits.offered import ready_made_edits

MOST_COLUMNS = 40
WORD = "the word "  # starts the name of a concept that is one word
_WORDS, _LEAST_GAP = 3, 0.1  # words for a class; and how much larger a share of its texts each must be in


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    found: FoundConcept | None = None
    edit: Edit | None = None
    word: str | None = None  # that the edit drops
    asked: bool = False  # the user gave it, so it is tested in full
    owner: str | None = None  # the model that it was found in
    to_paste: bool = False  # it may be enough to turn other classes, so it is tested in full and pasted onto them


def unasked_edits(examples: Dataset, preprocessor: Preprocessor) -> tuple[Mapping[str, Edit], int]:
    """The ready-made edits, with one for each column of a table. Also the number of columns that are left out."""
    editing, found = Editing("", examples, preprocessor), ready_made_edits(examples, preprocessor)
    columns = list(columns_of(editing, most=1)) if has_columns(editing) else []
    by_column = {column_name(name): edits.ShuffleColumn(name) for name in columns[:MOST_COLUMNS]}
    return {**found, **by_column}, len(columns[MOST_COLUMNS:])


def words_in(segmenter: WordSegmenter, index: int) -> list[str]:
    return [word.lower() for word in segmenter.words(index)]


def telltale_words(segmenter: WordSegmenter, own: Sequence[int], others: Sequence[int]) -> Iterable[Candidate]:
    """Those that are far commoner in the class than outside it. One word can hide among a found concept's many."""
    inside, outside = (Counter(word for i in side for word in set(words_in(segmenter, i))) for side in (own, others))
    gaps = {word: count / len(own) - outside[word] / len(others) for word, count in sorted(inside.items())}
    for word in sorted(gaps, key=lambda word: -gaps[word])[:_WORDS]:
        if gaps[word] >= _LEAST_GAP:
            yield Candidate(f"{WORD}\u201c{word}\u201d", edit=edits.DropWords(word), word=word, to_paste=True)
