"""Concepts that are one word. A single word can hide among a found concept's many."""

from collections import Counter
from collections.abc import Sequence

from icswidget.auditing.audited_class import AuditedClass
from icswidget.auditing.concept_tester import Candidate, words_in
from icswidget.auditing.records import AuditCaveat
from icswidget.discovery.fitting import shuffled
from icswidget.discovery.masks import MOST_CHECKED
from icswidget.discovery.segmenters.words import WordSegmenter
from icswidget.interventions.edits.text import DropWords

WORD = "the word "  # starts the name of such a candidate


def telltale_words(audited: AuditedClass) -> list[Candidate]:
    """Pick the words that are far commoner in the class than outside it."""
    plan = audited.plan
    segmenters = (masks.segmenter for masks in audited.masks.values())
    of_class = next((segmenter for segmenter in segmenters if isinstance(segmenter, WordSegmenter)), None)
    if not of_class or not audited.outside:
        return []
    segmenter = WordSegmenter(plan.examples, of_class.preprocessor)
    own = [audited.positions[index] for index in shuffled(audited.examples, plan.seed)[:MOST_CHECKED]]
    try:
        inside = _shares(segmenter, own)
        outside = _shares(segmenter, audited.outside[:MOST_CHECKED])
    except ValueError as error:
        audited.limits.append(AuditCaveat.NO_WORDS.of(cause=str(error)))
        return []
    gaps = {word: inside[word] - outside.get(word, 0) for word in sorted(inside)}
    commonest = sorted(gaps, key=lambda word: -gaps[word])[: plan.rules.words]
    return [
        Candidate(f"{WORD}\u201c{word}\u201d", edit=DropWords(word), word=word, to_paste=True)
        for word in commonest
        if gaps[word] >= plan.rules.word_gap
    ]


def _shares(segmenter: WordSegmenter, texts: Sequence[int]) -> dict[str, float]:
    """Give the share of these texts that each word is in."""
    counts = Counter(word for index in texts for word in set(words_in(segmenter, index)))
    return {word: count / len(texts) for word, count in counts.items()}
