"""Masks in low precision, for as long as a running sample in float32 shows that the explanations can bear it."""

from collections.abc import Sequence
from time import perf_counter

import numpy as np

from icswidget.comparing.explanations import Explanation, ModelAnswer
from icswidget.comparing.game import Advance, Game, no_progress
from icswidget.data.dataset import Dataset
from icswidget.models.backends.low_precision import ImpreciseError
from icswidget.models.model import Model
from icswidget.support.statistics import Array

_CLASSES = 5  # the likeliest, by which the error is judged, along with any that the user named
_FIRST_SAMPLE = 3  # masks that are run again in float32,
_THEN_EVERY = 50  # and after those, one in so many
_FEWEST_JUDGED = 16  # masks, from which their spread can be told
_MOST_OF_LOGITS = 0.1  # the error in a logit, as a share of the logits' spread over the masks
_MOST_OF_WEIGHTS = 0.2  # the error in a weight, as a share of the weights' spread over the repeats
_ADDITIVE = 0.125  # the share of the error's variance that is taken to follow the features, and so never to average out


class RoughGame(Game):
    """A mask's logits are the example's own from float32, moved by as much as the mask moves them in low precision."""

    def __init__(self, exact: Game, lowered: Model, example: Dataset, explained: Sequence[int]) -> None:
        super().__init__(lowered, example, exact.masked, exact.center)
        self.exact = exact
        whole = np.ones((1, exact.masked.count), dtype=bool)
        self._own = exact(whole)[0]
        self._own_in_low = super().__call__(whole)[0]
        likeliest = np.argsort(-self._own, kind="stable")[:_CLASSES].tolist()
        self._classes = list(dict.fromkeys([*likeliest, *explained]))
        self._errors: dict[bytes, Array] = {}  # by mask
        self._moments = np.zeros((3, len(self._classes)))  # the sums of the moves to the powers 0, 1 and 2

    def __call__(self, masks: Array, advance: Advance = no_progress) -> Array:
        moves = super().__call__(masks, advance) - self._own_in_low
        self._moments += [(moves[:, self._classes] ** power).sum(0) for power in range(3)]
        logits = self._own + moves
        began = perf_counter()
        self._sample(masks, logits)
        self.seconds += perf_counter() - began
        if self.passes >= _FEWEST_JUDGED:
            self._require_small_error()
        return logits

    def answer(self, mask: Array) -> ModelAnswer:
        return self.exact.answer(mask)

    def _sample(self, masks: Array, logits: Array) -> None:
        wanted = _FIRST_SAMPLE + self.passes // _THEN_EVERY - len(self._errors)
        if wanted <= 0:
            return
        unchecked = [row for row, mask in enumerate(masks) if not mask.all() and mask.tobytes() not in self._errors]
        rows = unchecked[:: max(1, len(unchecked) // wanted)][:wanted]
        for mask, errors in zip(masks[rows], logits[rows] - self.exact(masks[rows]), strict=True):
            self._errors[mask.tobytes()] = errors[self._classes]

    @property
    def error(self) -> float:
        """The standard error of a logit."""
        return float(np.sqrt(np.mean(np.square(list(self._errors.values()))))) if self._errors else 0.0

    def _require_small_error(self) -> None:
        """A model that seems constant fails too, so that only float32 can say that it is."""
        count, total, squares = self._moments
        spread = np.sqrt(np.mean(squares / count - (total / count) ** 2).clip(0))
        if not self.error < _MOST_OF_LOGITS * spread:
            raise ImpreciseError

    def weight_error(self, budget: int) -> float:
        """Give the standard error that rounding adds to a weight that is fitted on so many masks."""
        return 2 * self.error * (1 / budget + _ADDITIVE / self.masked.count) ** 0.5

    def require_small_beside(self, explanations: Sequence[Explanation], budget: int) -> None:
        """Set the error against the spread of one method's repeats, if it has had several."""
        self._require_small_error()
        weights = np.array([explanation.weights[:, self._classes] for explanation in explanations])
        if len(weights) > 1 and self.weight_error(budget) > _MOST_OF_WEIGHTS * weights.var(0, ddof=1).mean() ** 0.5:
            raise ImpreciseError
