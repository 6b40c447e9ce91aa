"""The model as a function of masks. Each distinct mask runs once."""

from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax, softmax

from icswidget.comparing.explanations import ModelAnswer
from icswidget.comparing.floors import EXACT, FlooredZeros
from icswidget.data.dataset import Dataset
from icswidget.data.identity import digest
from icswidget.data.samples import Inputs
from icswidget.interventions.features import Masked
from icswidget.models.model import Model
from icswidget.support.cache import Cache
from icswidget.support.statistics import Array
from icswidget.support.wording import first_few, fixed

CACHE_BYTES = 256 * 2**20  # of logits, for one example
_ENTRY_BYTES = 300  # what Python spends on an entry of the cache, beside its key and its values
_AVERAGED_BYTES = 32 * 2**20  # of masks and logits that are held at once
_ROUNDING = 1e-3  # in log-probabilities, as a share of the largest or of 1
_NEGLIGIBLE = -100  # a log-probability; below it a model may give 0 or not, by its rounding

Advance = Callable[[float], None]  # hears of each amount of work that is done


def no_progress(_: float) -> None:
    """Stand in for a progress bar."""


class Game:
    """One example, split in one way, and the model's logits for any choice of its features."""

    def __init__(self, model: Model, example: Dataset, masked: Masked, center: bool) -> None:
        self.model = model
        self.masked = masked
        self.center = center
        self.name = example.describe(0)
        self.passes = 0
        self.seconds = 0.0
        self._cache: Cache[Array] = Cache(CACHE_BYTES)
        self._probabilities: dict[bytes, Array] = {}
        self._size = model.size(masked.render(np.ones((1, masked.count), dtype=bool)))

    def __call__(self, masks: Array, advance: Advance = no_progress) -> Array:
        """Get the logits (m, classes) of boolean masks (m, features). `advance` hears what each batch was worth."""
        keys = _keys_of(masks)
        first_rows = {key: row for row, key in reversed(list(enumerate(keys)))}
        logits = {key: self._cache.get(key) for key in first_rows}
        new_rows = sorted(row for key, row in first_rows.items() if logits[key] is None)
        if new_rows:
            began = perf_counter()
            if self.masked.fills > 1:
                fresh = self._averaged(masks[new_rows], advance)
            else:
                fresh = self._run(masks[new_rows], None, advance)
            for row, values in zip(new_rows, fresh, strict=True):
                key = keys[row]
                logits[key] = values
                self._cache.put(key, values.copy(), values.nbytes + len(key) + _ENTRY_BYTES)
            self.passes += len(new_rows)
            self.seconds += perf_counter() - began
        return np.array([logits[key] for key in keys]).reshape(len(keys), self.model.classes)

    def answer(self, mask: Array) -> ModelAnswer:
        """Get the logits, and the model's own probabilities: with several fills their mean, and with a 0 left as 0."""
        logits = self(mask[None])[0]
        fills = 1 if mask.all() else self.masked.fills
        if fills == 1 and not self.model.adapter.zeros.met:
            return ModelAnswer(mask, logits, softmax(logits))
        key = mask.tobytes()
        if key not in self._probabilities:
            self._probabilities[key] = self._exact_probabilities(mask, fills)
        return ModelAnswer(mask, logits, self._probabilities[key])

    def _exact_probabilities(self, mask: Array, fills: int) -> Array:
        adapter = self.model.adapter
        fill_rows = None if fills == 1 else np.arange(fills)
        zeros = adapter.zeros
        adapter.zeros = FlooredZeros(floor=EXACT)
        try:
            logits = self._run(np.tile(mask, (fills, 1)), fill_rows, no_progress)
        finally:
            adapter.zeros = zeros
        return softmax(logits, axis=1).mean(0)

    def _averaged(self, masks: Array, advance: Advance) -> Array:
        """Average the logits over the fills, of which as many are taken at a time as memory allows."""
        fills = self.masked.fills
        bytes_per_fill = len(masks) * (masks.shape[1] + 8 * self.model.classes)
        at_once = max(1, _AVERAGED_BYTES // bytes_per_fill)
        total = np.zeros((len(masks), self.model.classes))
        for start in range(0, fills, at_once):
            self._add_fills(total, masks, np.arange(start, min(start + at_once, fills)), advance)
        return total / fills

    def _add_fills(self, total: Array, masks: Array, fill_rows: Array, advance: Advance) -> None:
        """Add these fills' logits to `total`. Masks that differ only where a fill equals the example make one input."""
        same = np.asarray(self.masked.same)
        distinct, places = zip(*(_distinct(masks | same[row]) for row in fill_rows), strict=True)
        counts = [len(part) for part in distinct]
        masks_per_input = len(masks) * len(fill_rows) / len(same) / sum(counts)
        logits = self._run(np.concatenate(distinct), fill_rows.repeat(counts), lambda n: advance(n * masks_per_input))
        for logits_of_fill, place in zip(np.split(logits, np.cumsum(counts)[:-1]), places, strict=True):
            total += logits_of_fill[place]

    def _run(self, masks: Array, fill_rows: Array | None, advance: Advance) -> Array:
        """Run the masks in batches. `fill_rows` chooses each mask's fill, where there are several."""
        logits = np.empty((len(masks), self.model.classes))

        def batch_size() -> int:
            return self.model.rows(self._size, fill_rows is not None)

        def run_batch(part: slice) -> int:
            logits[part] = self._evaluate(masks[part], None if fill_rows is None else fill_rows[part])
            return part.stop - part.start

        for count in self.model.batches.run(len(masks), batch_size, run_batch):
            advance(count)
        return logits

    def _evaluate(self, masks: Array, fill_rows: Array | None) -> Array:
        name = self.name if masks.all() else "a masked example"
        try:
            inputs = self.masked.render(masks) if fill_rows is None else self.masked.render(masks, fill_rows)
            logits = self.model.logits(inputs, name)
        except ValueError as error:
            if masks.all() or isinstance(error, MemoryError):
                raise
            remedy = f" ({self.masked.other_fill})" if self.masked.other_fill else ""
            raise ValueError(f"Removing features of {self.name} may need another fill={remedy}. {error}") from error
        adapter = self.model.adapter
        if not adapter.bounded and not np.isnan(logits).any():
            logits = adapter.zeros.finite(torch.from_numpy(logits)).numpy()  # minus infinity is a probability of 0
        self._require_finite(masks, logits)
        return logits - logits.mean(1, keepdims=True) if self.center else logits

    def _require_finite(self, masks: Array, logits: Array) -> None:
        bad_rows = np.flatnonzero(~np.isfinite(logits).all(1))
        if len(bad_rows):
            removed = np.flatnonzero(~masks[bad_rows[0]]).tolist()
            raise ValueError(
                f"The model returns NaN or infinity for {self.name} with {len(removed)} features removed "
                f"{removed[:8]}. Use a fill that it can take, or correct the model."
            )


class RecordedGame:
    """The function that a method is given. It notes which masks the method asks for."""

    def __init__(self, game: Game, advance: Advance) -> None:
        self.kind = game.masked.kind
        self._game = game
        self._advance = advance
        self._asked = [np.zeros((0, game.masked.count), dtype=bool)]

    def __call__(self, masks: Array) -> Array:
        masks = np.atleast_2d(masks)
        count = self._game.masked.count
        if masks.ndim != 2 or masks.shape[1] != count or not ((masks == 0) | (masks == 1)).all():
            raise ValueError(f"A method must ask for masks of shape (m, {count}) that hold 0 or 1, not {masks.shape}.")
        masks = masks.astype(bool)
        self._asked.append(masks)
        return self._game(masks, self._advance)

    def distinct_masks(self) -> Array:
        masks = np.concatenate(self._asked)
        rows = {key: row for row, key in enumerate(_keys_of(masks))}
        return masks[list(rows.values())]


def _keys_of(masks: Array) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(masks, axis=1)]


def _distinct(masks: Array) -> tuple[Array, Array]:
    """Find the distinct masks, and the place of each mask among them."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    _, first, places = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return masks[first], places


def require_faithful(model: Model, example: Dataset, masked: Masked) -> None:
    """With no feature removed, the model must answer as it does for the user's own example."""
    whole = masked.render(np.ones((1, masked.count), dtype=bool))
    if not _is_given_as_is(model, example, whole):
        _require_same_output(model, example, whole, masked.retyped)


def _is_given_as_is(model: Model, example: Dataset, whole: Inputs) -> bool:
    """Tell whether `whole`, the batch of one that the full mask makes, is the very input that the example makes."""
    preprocessor = model.preprocessor
    name = example.describe(0)
    if isinstance(whole, pd.DataFrame):
        return bool(whole.equals(preprocessor.align(example.load(0), name)))
    if isinstance(whole, dict):
        return digest({key: value[0] for key, value in whole.items()}) == digest(preprocessor.sample(example, 0))
    if example.modality.functions_take_raw:
        return bool(whole[0] == example.load(0))
    return digest(preprocessor.prepare(example.modality, whole[0], name)) == digest(preprocessor.sample(example, 0))


def _require_same_output(model: Model, example: Dataset, whole: Inputs, retyped: Sequence[str]) -> None:
    name = example.describe(0)
    real = model.logits_of(example)[0]
    try:
        rebuilt = model.logits(whole, f"a copy of {name}")[0]
    except ValueError as error:
        raise ValueError(f"{_likely_cause(whole, retyped)} {error}") from error
    if not model.deterministic or not np.isfinite(real.max()) or _agree(real, rebuilt):
        return
    top = int(real.argmax())
    raise ValueError(
        f"With nothing removed from {name}, the model gives “{model.class_names[top]}” "
        f"{fixed(softmax(rebuilt)[top], 3)}, and for the example itself {fixed(softmax(real)[top], 3)}. "
        f"{_likely_cause(whole, retyped)}"
    )


def _agree(real: Array, rebuilt: Array) -> bool:
    expected = log_softmax(real).clip(_NEGLIGIBLE)
    actual = log_softmax(rebuilt).clip(_NEGLIGIBLE)
    return bool(np.abs(actual - expected).max() <= _ROUNDING * max(1, np.abs(expected).max()))


def _likely_cause(whole: Inputs, retyped: Sequence[str]) -> str:
    if retyped:
        return (
            f"The fill does not fit the type of {first_few(retyped)}, and the model minds the type. "
            "Give a fill or a background with the same types as the examples, and no value that those cannot hold."
        )
    if isinstance(whole, pd.DataFrame):
        return "The model reads the table's index, which masked rows do not keep. Make the index a column."
    return "The model reads something that splitting the example does not keep. Shorten a text that is over its limit."
