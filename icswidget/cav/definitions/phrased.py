"""A concept given by a phrase. SigLIP chooses its items and its negatives, and the usual probes tell them apart."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from icswidget.cav.definitions.base import CavConcept, Training
from icswidget.cav.definitions.probed import probe_directions, read_items
from icswidget.cav.directions import Directions, Untested
from icswidget.cav.phrases.phrase import FEWEST, Phrase, choose
from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.effects.concept import Concept, read_edit


@dataclass(frozen=True, eq=False)
class PhrasedConcept(CavConcept):
    phrase: Phrase | None = field(default=None, repr=False)  # with its pool read

    @classmethod
    def parse(cls, name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool) -> Self | None:
        concept = given if isinstance(given, Concept) else Concept(given)
        if not isinstance(phrase := concept.examples, Phrase):
            return None
        edit = None if concept.edit is None else read_edit(name, concept.edit, preprocessor)
        pool, _, chosen, lacking = choose(phrase, phrase._progress)
        if len(chosen) < 2:
            raise ValueError(f"The concept {name!r} has {len(chosen)} pictures left. Leave out fewer.")
        if concept.negatives is not None:
            own, others = (
                read_items(concept.negatives, f"the negatives of {name!r}", preprocessor, 2),
                "its own negatives",
            )
        elif len(lacking) >= FEWEST:
            own, others = pool.take(lacking), f"{len(lacking):,} others that it sees none in"
        elif has_negatives:
            own, others = None, "the common negatives"
        else:
            raise ValueError(
                f"Nearly all of the pool may show {phrase.text!r}, so there is nothing to tell it apart from. Add "
                "pictures without it to the pool, or pass negatives=."
            )
        note = (
            f"is model-labelled: {phrase.encoder} chose {len(chosen)} of {len(pool):,} pictures for the phrase "
            f"{phrase.text!r}, and they are told from {others}."
        )
        return cls(pool.take(chosen), own, (note,), edit, phrase=replace(phrase, pool=pool))

    @property
    def stand_in_negatives(self) -> Dataset | None:
        return self.negatives

    def directions(self, training: Training) -> Directions | Untested:
        common = training.common_negatives
        assert common is not None
        negatives = training.own_negatives or common.training
        found = probe_directions(training, training.items, negatives, set(common.baseline.identities))
        # The pool is often the negatives themselves, which is no mistake of the user's.
        return found and replace(found, notes=tuple(note for note in found.notes if "same items as" not in note))
