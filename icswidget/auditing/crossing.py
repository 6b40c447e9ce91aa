"""Looking for one class's concepts among the examples of another that are mistaken for it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from icswidget.auditing import shortcuts
from icswidget.auditing.candidates import words_in
from icswidget.auditing.classes import Finished
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import ClassAudit, Crossing
from icswidget.auditing.subjects import Subject
from icswidget.data.dataset import Dataset
from icswidget.discovery.checking import ConceptMasks
from icswidget.discovery.dictionary import Dictionary
from icswidget.discovery.segmenters.words import WordSegmenter
from icswidget.support.statistics import Array

_CONFUSIONS, _FEWEST_MISTAKES = 10, 3


def crossings(plan: Plan, finished: Mapping[int, Finished], place: int) -> Iterator[Crossing]:
    """For the largest confusions of the model at this place."""
    subject, audits = plan.subjects[place], {target: one.audits[place] for target, one in finished.items()}
    mistakes = Counter(
        (target, other) for target, one in audits.items() for other in one.predicted[~one.right].tolist()
    )
    largest = [pair for pair, count in mistakes.most_common() if count >= _FEWEST_MISTAKES and pair[1] in audits]
    for target, other in largest[:_CONFUSIONS]:
        positions, dictionary = audits[target].positions, finished[other].dictionaries.get(subject.name)
        dataset = plan.examples.part(positions.tolist())
        # Whatever goes wrong here has also kept concepts from being found in this class, and is reported for that.
        with suppress(ValueError):
            for name, has in _presence(subject, audits[other], dictionary, dataset, plan.seed):
                yield Crossing(subject.name, target, other, name, has.astype(float))


def _presence(
    subject: Subject, home: ClassAudit, dictionary: Dictionary | None, dataset: Dataset, seed: int
) -> Iterator[tuple[str, Array]]:
    """Which of these examples have each of the words of `home`, and each concept that this model found there."""
    survey = dictionary and ConceptMasks.of(subject.engine.model, dictionary, dataset, seed, False)
    words = WordSegmenter(dataset, subject.engine.setup.preprocessor)
    for cell in home.cells:
        if cell.trial.word:
            yield cell.name, np.array([cell.trial.word in words_in(words, index) for index in range(len(dataset))])
        elif survey and cell.finding and cell.finding.concept.dictionary is dictionary:
            yield cell.name, shortcuts.presence(survey.finding(cell.finding.concept), cell.finding)
