"""A concept given by a few words: which pictures of a pool show it, and which do not."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from icswidget.cav.phrases import siglip
from icswidget.data.dataset import Dataset
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.sources.streams import collect
from icswidget.models.reading import as_dataset
from icswidget.support import limits
from icswidget.support.checks import integer, nearest
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.statistics import Array

FEWEST = 5  # pictures on each side
# In log-odds. SigLIP's probability is that of being the very caption, so it is small for a mere background.
# A match passes _FLOOR and is within _SPREAD of the fifth best. A negative falls _DOUBT short of that.
_FLOOR, _SPREAD, _DOUBT = -7.0, 5.0, 1.5


class Choice(NamedTuple):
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
        integer("most", self.most, FEWEST)
        names = [self.without] if isinstance(self.without, str) else () if self.without is None else self.without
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
        role[choice.chosen], role[choice.lacking] = "item", "negative"
        table = pd.DataFrame(
            {"probability": expit(choice.log_odds), "role": role}, pd.Index(choice.pool.names, name="picture")
        )
        return table.sort_values("probability", ascending=False, kind="stable")


def choose(phrase: Phrase, progress: bool) -> Choice:
    text = " ".join(phrase.text.split())
    pool = as_dataset(phrase.pool, f"the pool of the phrase {text!r}")
    if pool.modality is not PICTURES:
        raise TypeError(
            f"A phrase chooses among raw pictures, and {pool.title} holds {pool.modality.name}s. Pass files."
        )
    if not 2 * FEWEST <= len(pool) <= limits.CONCEPT_ITEMS:
        raise ValueError(
            f"There are {len(pool):,} pictures in {pool.title}. Give it from {2 * FEWEST} to {limits.CONCEPT_ITEMS:,}, "
            "and better 100 or more, some with the concept and some without."
        )
    without = set(phrase.without)
    for name in without - set(pool.names):
        raise ValueError(f"without names {name!r}, which is not in {pool.title}. {nearest(str(name), pool.names)}")
    scores = siglip.siglip(str(phrase.encoder)).log_odds(pool, [siglip.caption(text)], progress)[:, 0]
    unwanted = {pool.key(index) for index, name in enumerate(pool.names) if name in without}
    order = list({pool.key(index): index for index in np.argsort(-scores, kind="stable").tolist()}.values())
    if (found := sum(scores[order] > _FLOOR)) < FEWEST:
        raise ValueError(
            f"The pool lacks {text!r}: {found or 'none'} of its {len(pool):,} pictures "
            f"{'matches' if found < 2 else 'match'} it, and {FEWEST} are needed. Add pictures that show it, or try "
            "other words."
        )
    least = max(_FLOOR, scores[order[FEWEST - 1]] - _SPREAD)
    chosen = [index for index in order[: phrase.most] if scores[index] > least and pool.key(index) not in unwanted]
    lacking = [index for index in order if scores[index] < least - _DOUBT and pool.key(index) not in unwanted]
    return Choice(pool, scores, chosen, lacking)
