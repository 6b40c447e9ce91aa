"""Looking for one class's concepts among the examples of another that are mistaken for it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from icswidget.auditing import shortcuts
from icswidget.auditing.classes import FinishedClass
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import ClassRecord, ForeignPresence
from icswidget.auditing.testing import words_in
from icswidget.data.dataset import Dataset
from icswidget.discovery.dictionary import Dictionary
from icswidget.discovery.masks import ConceptMasks
from icswidget.discovery.segmenters.words import WordSegmenter
from icswidget.models.torch_model import TorchModel
from icswidget.support.statistics import Array

_CONFUSIONS = 10  # the largest ones are looked at
_FEWEST_MISTAKES = 3


def foreign_presences(plan: Plan, finished: Mapping[int, FinishedClass], place: int) -> Iterator[ForeignPresence]:
    """Look at the largest confusions of the model at this place."""
    audited = plan.models[place]
    classes = {target: done.records[place] for target, done in finished.items()}
    mistakes: Counter[tuple[int, int]] = Counter()
    for target, of_class in classes.items():
        mistakes.update((target, other) for other in of_class.predicted[~of_class.right].tolist())
    largest = [pair for pair, count in mistakes.most_common() if count >= _FEWEST_MISTAKES and pair[1] in classes]
    for target, other in largest[:_CONFUSIONS]:
        examples = plan.examples.part(classes[target].positions.tolist())
        dictionary = finished[other].dictionaries.get(audited.name)
        # Whatever goes wrong here has also kept concepts from being found in this class, and is reported for that.
        with suppress(ValueError):
            for name, has in _presence(audited.model, classes[other], dictionary, examples, plan.seed):
                yield ForeignPresence(audited.name, target, other, name, has.astype(float))


def _presence(
    model: TorchModel, home: ClassRecord, dictionary: Dictionary | None, examples: Dataset, seed: int
) -> Iterator[tuple[str, Array]]:
    """Say which of these examples have each of the words of `home`, and each concept that this model found there."""
    masks = ConceptMasks.of(model, dictionary, examples, seed, False) if dictionary else None
    words = WordSegmenter(examples, model.preprocessor)
    for cell in home.cells:
        if cell.test.word:
            yield cell.name, np.array([cell.test.word in words_in(words, index) for index in range(len(examples))])
        elif masks and cell.regions and cell.regions.concept.dictionary is dictionary:
            yield cell.name, shortcuts.presence(masks.regions(cell.regions.concept), cell.regions)
