"""A concept given by a phrase. SigLIP chooses its items and its negatives, and the usual probes tell them apart."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from icswidget.cav import siglip
from icswidget.cav.definitions.base import CavConcept, Training
from icswidget.cav.definitions.probed import probe_directions, read_items
from icswidget.cav.directions import Directions, Untested
from icswidget.data.dataset import Dataset
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.sources.streams import collect
from icswidget.effects.concept import Concept, read_edit
from icswidget.models.reading import as_dataset
from icswidget.support import limits
from icswidget.support.checks import integer, nearest
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.statistics import Array

_MIN_PICTURES = 5  # on each side
# These are log-odds. SigLIP's probability is that of being the very caption, so it is small for a mere background.
_FLOOR = -7.0  # a match passes this,
_SPREAD = 5.0  # and is within this of the fifth best
_DOUBT = 1.5  # a negative falls this far short of a match


class PoolSelection(NamedTuple):
    """Positions in a pool, the best match first."""

    pool: Dataset
    log_odds: Array  # of each picture in the pool
    chosen: list[int]
    lacking: list[int]


@dataclass(frozen=True, eq=False)
class Phrase:
    """A concept in a few words, whose pictures are chosen for you from a pool. It needs `icswidget[phrases]`.

    SigLIP, a model that matches pictures with words, picks the pictures that show the concept, and takes those that
    clearly do not as its negatives. It is downloaded when the phrase is first used. The choice is a model's and can be
    wrong, so look at `matches()`.

    To choose the items for a phrase, SigLIP scores each picture against "a photo of ...". A picture matches if its
    log-odds are above -7 and within 5 of the fifth best picture's, and is a negative if it falls 1.5 short of that. The
    threshold is low because SigLIP estimates whether the phrase is the picture's caption, and a background such as snow
    seldom is.

    Its negatives also make the baseline if you give no others. To use other negatives, put the phrase in an
    `ics.Concept`.

    Args:
        text: The words, such as "snow". At least five pictures of the pool must match them.
        pool: The raw pictures to choose from, such as a folder. Give 100 or more, some with the concept and some
            without, and not the examples that you will explain.
        encoder: The name of a SigLIP model on Hugging Face, or a folder that holds one.
        most: The largest number of matching pictures to use, which must be 5 or more.
        without: The names of any pictures to leave out, as `matches()` lists them.

    Example:
        >>> snow = ics.Phrase("snow", pool="random/", without=["00.png"])
        >>> ics.explore(model, "photos/wolf", {"snow": snow}, preprocess=processor)
    """

    text: str
    pool: Any
    encoder: str = siglip.DEFAULT_ENCODER
    _: KW_ONLY
    most: int = 50
    without: Collection[str] = ()
    _progress: bool = True  # the explainer's

    _no_items: ClassVar[str] = "a Phrase. Give it to ics.explore as a concept, or as the examples of a Concept"

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise ValueError(f'A phrase must be a few words, such as "snow", and not {self.text!r}.')
        integer("most", self.most, _MIN_PICTURES)
        names = () if self.without is None else self.without
        if isinstance(names, str):
            names = [names]
        object.__setattr__(self, "without", tuple(map(str, names)))
        if hasattr(self.pool, "__next__"):
            object.__setattr__(self, "pool", collect(self.pool, "the pool"))

    @with_shared_docs
    def matches(self, *, progress: bool = True) -> pd.DataFrame:
        """List which pictures of the pool were chosen for the phrase, so that you can check them.

        Args:
            {progress}

        Returns:
            A DataFrame by picture name, with the best match first. `probability` is SigLIP's probability that the
            phrase is the picture's very caption, so it can be small for a good match. `role` is "item", "negative" or
            "unused".

        Example:
            >>> snow.matches().query("role == 'item'")
        """
        choice = choose(self, progress)
        role = np.full(len(choice.pool), "unused", object)
        role[choice.chosen] = "item"
        role[choice.lacking] = "negative"
        index = pd.Index(choice.pool.names, name="picture")
        table = pd.DataFrame({"probability": expit(choice.log_odds), "role": role}, index)
        return table.sort_values("probability", ascending=False, kind="stable")


def choose(phrase: Phrase, progress: bool) -> PoolSelection:
    """Pick the pictures of the pool that show the phrase, and those that clearly do not."""
    text = " ".join(phrase.text.split())
    pool = as_dataset(phrase.pool, f"the pool of the phrase {text!r}")
    if pool.modality is not PICTURES:
        raise TypeError(
            f"A phrase chooses among raw pictures, and {pool.title} holds {pool.modality.name}s. Pass files."
        )
    if not 2 * _MIN_PICTURES <= len(pool) <= limits.CONCEPT_ITEMS:
        raise ValueError(
            f"There are {len(pool):,} pictures in {pool.title}. Give it from {2 * _MIN_PICTURES} to "
            f"{limits.CONCEPT_ITEMS:,}, and better 100 or more, some with the concept and some without."
        )
    without = set(phrase.without)
    if unknown := without - set(pool.names):
        name = next(iter(unknown))
        raise ValueError(f"without names {name!r}, which is not in {pool.title}. {nearest(str(name), pool.names)}")
    scores = siglip.siglip(str(phrase.encoder)).log_odds(pool, [siglip.caption(text)], progress)[:, 0]
    unwanted = {pool.key(index) for index, name in enumerate(pool.names) if name in without}
    order = list({pool.key(index): index for index in np.argsort(-scores, kind="stable").tolist()}.values())
    matching = sum(scores[order] > _FLOOR)
    if matching < _MIN_PICTURES:
        verb = "matches" if matching < 2 else "match"
        raise ValueError(
            f"The pool lacks {text!r}: {matching or 'none'} of its {len(pool):,} pictures {verb} it, and "
            f"{_MIN_PICTURES} are needed. Add pictures that show it, or try other words."
        )
    least = max(_FLOOR, scores[order[_MIN_PICTURES - 1]] - _SPREAD)
    chosen = [index for index in order[: phrase.most] if scores[index] > least and pool.key(index) not in unwanted]
    lacking = [index for index in order if scores[index] < least - _DOUBT and pool.key(index) not in unwanted]
    return PoolSelection(pool, scores, chosen, lacking)


@dataclass(frozen=True, eq=False)
class PhrasedConcept(CavConcept):
    phrase: Phrase | None = field(default=None, repr=False)  # with its pool read

    @classmethod
    def parse(cls, name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool) -> Self | None:
        concept = given if isinstance(given, Concept) else Concept(given)
        phrase = concept.examples
        if not isinstance(phrase, Phrase):
            return None
        edit = None if concept.edit is None else read_edit(name, concept.edit, preprocessor)
        pool, _, chosen, lacking = choose(phrase, phrase._progress)
        if len(chosen) < 2:
            raise ValueError(f"The concept {name!r} has {len(chosen)} pictures left. Leave out fewer.")
        if concept.negatives is not None:
            negatives = read_items(concept.negatives, f"the negatives of {name!r}", preprocessor, 2)
            told_from = "its own negatives"
        elif len(lacking) >= _MIN_PICTURES:
            negatives = pool.take(lacking)
            told_from = f"{len(lacking):,} others that it sees none in"
        elif has_negatives:
            negatives = None
            told_from = "the common negatives"
        else:
            raise ValueError(
                f"Nearly all of the pool may show {phrase.text!r}, so there is nothing to tell it apart from. Add "
                "pictures without it to the pool, or pass negatives=."
            )
        note = (
            f"is model-labelled: {phrase.encoder} chose {len(chosen)} of {len(pool):,} pictures for the phrase "
            f"{phrase.text!r}, and they are told from {told_from}."
        )
        return cls(pool.take(chosen), negatives, (note,), edit, phrase=replace(phrase, pool=pool))

    @property
    def stand_in_negatives(self) -> Dataset | None:
        return self.negatives

    def directions(self, training: Training) -> Directions | Untested:
        assert training.common_negatives is not None
        negatives = training.own_negatives or training.common_negatives.training
        directions = probe_directions(training, training.items, negatives, training.in_baseline)
        if not directions:
            return directions
        # The pool is often the negatives themselves, which is no mistake of the user's.
        return replace(directions, notes=tuple(note for note in directions.notes if "same items as" not in note))
