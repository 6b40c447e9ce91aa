"""Reading a source for a model. What its items leave open is settled by trial runs of the model on a few of them.

A tuple's last part can be ambiguous. With `forward(x, lengths=None)`, it could be the label or the lengths. icswidget
then tries it as that argument on the first six items. If the model fails with it, it is the label. If the model runs
and the values cannot be classes, it is that argument, and a note says so. If it could be either, an error asks for a
dict.

If token ids or sound come with an `attention_mask`, the padding is cut away so that it affects no score. Some models
give another output without their padding, such as GPT-2 when it is padded on the left. icswidget therefore takes the
most padded of the first 64 items, and runs it both ways. If the outputs differ by more than 0.1% of the largest, or the
model fails on the cut item, the padding is kept and a note says so. Token ids that were padded with no mask are taken
as they are.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.data.dataset import Allowance, Dataset, Origin, Store
from icswidget.data.modalities import MODALITIES
from icswidget.data.modalities.arrays import ARRAYS
from icswidget.data.packing import LABEL_KEYS, Arguments, Packing, Place, in_words, is_number, part_at
from icswidget.data.preprocessor import Preprocessor, is_tokenizer
from icswidget.data.samples import Sample, padded_side, without_padding
from icswidget.data.sources.items import unpack
from icswidget.data.sources.reader import SourceReader
from icswidget.data.sources.readiness import require_ready
from icswidget.data.sources.unpacking import LOOKED_AT, DictItem, Unpacker, is_raw, is_string
from icswidget.data.tables.matching import names_pictures
from icswidget.support.progress import muted, warn
from icswidget.support.randomness import borrowed_generators

BOTH_SIDES = {"start": True, "end": True}  # as `reads_padding`, it keeps all padding
_TRIED_ITEMS = 6  # on which the model is run, to see how it takes them
_SEARCHED_FOR_PADDING = 64  # items, of which the one with the most padding is tried
_SAME_OUTPUT = 1e-3  # of the largest output; a smaller difference is rounding


@dataclass(frozen=True)
class ModelArguments(Arguments):
    """The arguments of a model that is at hand, and so can be tried."""

    # The model's outputs for a dataset, or None if it cannot run on it.
    trial: Callable[[Dataset], torch.Tensor | None] | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "trial": None}  # it leads to the user's model, which a worker does not need


def as_dataset(data: Any, title: str, preprocessor: Preprocessor | None = None, made_by_hand: bool = False) -> Dataset:
    """Read anything that the API calls a source, and refuse at once what can be seen to be wrong with it.

    Arrays that are `made_by_hand`, as a baseline or a fill is, are model-ready whatever their values.
    """
    preprocessor = preprocessor or Preprocessor()
    if isinstance(data, Dataset):
        if data.kept_padding:
            preprocessor.reads_padding[data.kept_padding] = True
        return data
    arguments = preprocessor.arguments
    if isinstance(arguments, ModelArguments) and arguments.trial:
        dataset = _learn_padding(_TrialReader(title, preprocessor).read(data), preprocessor)
    else:
        dataset = SourceReader(title, preprocessor).read(data)
    if not made_by_hand:
        require_ready(dataset, preprocessor)
    for remark in dataset.remarks:
        warn(remark)
    return dataset


def read_examples(examples: Any, preprocessor: Preprocessor | None) -> Dataset:
    """Read examples, which keep copies of their items, since results show them long after they were explained."""
    dataset = as_dataset(examples, "examples", preprocessor)
    dataset.require_no_repeats()
    dataset.keep_copies(Allowance())
    return dataset


def as_one_example(example: Any, like: Sample | None, preprocessor: Preprocessor) -> Dataset:
    """Read one example, with or without a batch axis. `like` is a sample that the model is known to take."""
    for modality in MODALITIES:
        batch = modality.as_batch(example, like, preprocessor.preprocess)
        if batch is not example:
            break
    dataset = as_dataset(batch, "example", preprocessor)
    if len(dataset) != 1:
        raise ValueError(f"A map is of one example, and {len(dataset)} were given. Pass one.")
    return dataset


def _try_model(dataset: Dataset, preprocessor: Preprocessor) -> torch.Tensor | None:
    """Give the model's outputs, or None if it cannot run on these items."""
    arguments = preprocessor.arguments
    assert isinstance(arguments, ModelArguments) and arguments.trial
    with muted():
        return arguments.trial(dataset)


class _TrialUnpacker(Unpacker):
    """Finds the packing of some items by running the model on the likely ones."""

    knows_model = True

    def _outputs(self, packing: Packing) -> torch.Tensor | None:
        items = [self.items[index] for index in range(min(_TRIED_ITEMS, len(self.items)))]
        with suppress(ValueError, TypeError, FileNotFoundError), muted():
            return _try_model(unpack(items, packing, self.title, self.as_text, self.preprocessor), self.preprocessor)
        return None

    def _is_preprocessed_whole(self, entries: DictItem, inputs: Mapping[str, Any]) -> bool:
        missing = set(self.arguments.required) - set(inputs)
        unnamed = [key for key in entries.candidates if key not in inputs]
        if len(missing) < 2 or len(unnamed) < 2 or not any(map(is_raw, entries.candidates.values())):
            return False
        return self._outputs(self._pack(entries, {key: key for key in entries.candidates})) is not None

    def _with_numbers(self, entries: DictItem, inputs: dict[str, Any]) -> dict[str, Any]:
        if not self.arguments.takes_any_name or self.arguments.conventional:
            return inputs
        for key, part in entries.candidates.items():
            if key in inputs.values() or not is_number(part):
                continue
            wider = {**inputs, key: key}
            if self._matters(self._pack(entries, wider), self._pack(entries, inputs)):
                inputs = wider
        return inputs

    def _matters(self, wider: Packing, narrower: Packing) -> bool:
        """Tell whether the model runs with a further input, and its outputs then differ."""
        outputs = self._outputs(wider)
        if outputs is None:
            return False
        without = self._outputs(narrower)
        return without is None or not torch.equal(outputs, without)

    def _of_required(self, item: Sequence[Any], places: list[Place]) -> Packing:
        required = [name for name in self.arguments.positional if name in self.arguments.required]
        if len(required) < 2:
            if is_number(item[0]):
                raise self._refusal(item, "starts with a single number, such as an index, which cannot be the input")
            return Packing({"": places[0]})
        if is_raw(item[0]):
            return self._after_raw(places, required)
        return self._by_position(item, places[: len(required)], len(required))

    def _by_position(self, item: Sequence[Any], places: list[Place], count: int) -> Packing:
        names = self.arguments.positional
        if count == 1:
            return Packing({"": places[0]})
        if len(places) < count or len(names) < count:
            raise self._refusal(item, f"does not have one part for each of the model's arguments ({', '.join(names)})")
        return Packing(dict(zip(names, places, strict=False)), as_tuple=True)

    def _after_raw(self, places: list[Place], required: list[str]) -> Packing:
        """`preprocess` may fill several arguments from the first part, so the other parts fill the last ones."""
        for count in range(min(len(places), len(required))):
            rest = dict(zip(required[len(required) - count :], places[1:], strict=False))
            packing = Packing({required[0]: places[0], **rest}, as_tuple=True) if rest else Packing({"": places[0]})
            if self._outputs(packing) is not None:
                break
        return packing  # if none runs, the last one's error is the one to show

    def _with_spare(self, item: Sequence[Any], packing: Packing, rest: list[Place]) -> Packing:
        name = self._next_spare(item, packing)
        if not rest or name is None:
            return self._with_rest(packing, rest)
        place = rest[0]
        part = part_at(self.items[0], place)
        if is_string(part) or (is_number(part) and "mask" in name):
            return self._with_rest(packing, rest)

        inputs = {key or self.arguments.first: at for key, at in packing.inputs.items()}
        wider = Packing({**inputs, name: place}, as_tuple=True)
        outputs = self._outputs(wider)
        if outputs is None:
            return self._with_rest(packing, rest)
        without = self._outputs(packing)
        if without is not None and self._could_be_labels(place, without.shape[1]):
            if torch.equal(without, outputs) or without.shape != outputs.shape:  # a switch, such as return_features
                return self._with_rest(packing, rest)
            raise self._refusal(item, f"has {in_words(place)}, which could be its label or the argument {name!r}")

        widest = self._with_spare(item, wider, rest[1:])
        remark = f"In {self.title}, {in_words(place)} of each item is no label, and is given to the model as {name!r}."
        return replace(widest, remark=f"{remark} {widest.remark}" if widest.remark else remark)

    def _next_spare(self, item: Sequence[Any], packing: Packing) -> str | None:
        """Name the optional argument that a further part of the item would go to, if one may be meant by position."""
        arguments = self.arguments
        following = arguments.positional[max(len(packing.inputs), len(arguments.required)) :]
        if is_raw(item[0]):  # a tokenizer fills these
            following = tuple(name for name in following if name not in ("attention_mask", "token_type_ids"))
        if arguments.conventional or not following:
            return None
        name = following[0]
        return name if name in arguments.spare and name not in LABEL_KEYS else None

    def _could_be_labels(self, place: Place, class_count: int) -> bool:
        for index in range(min(len(self.items), LOOKED_AT)):
            part = part_at(self.items[index], place)
            values = part.detach().cpu().numpy() if isinstance(part, torch.Tensor) else np.asarray(part)
            if values.size > 1 and values.shape != (class_count,):
                return False
            if values.size == 1 and class_count > 1 and values.item() not in range(-1, class_count):
                return False
        return True

    def _refusal(self, item: Sequence[Any], problem: str) -> TypeError:
        entries = ", ".join(f'"{name}": ...' for name in (*self.arguments.names[:3], "label"))
        return TypeError(
            f"An item of {self.title} is a tuple of {len(item)} that {problem}. Make each item a dict that names the "
            f"model's arguments and the label, such as {{{entries}}}."
        )


class _TrialReader(SourceReader):
    """Reads a source for a model that can be run."""

    unpacker = _TrialUnpacker

    def _column_of_files(self, table: pd.DataFrame) -> int | None:
        columns = [position for position in range(table.shape[1]) if names_pictures(table.iloc[:, position])]
        if len(columns) != 1 or self.preprocessor.preprocess is None:
            return None
        takes_rows = _try_model(self._from_rows(table.iloc[:2]), self.preprocessor) is not None
        return None if takes_rows else columns[0]


def _learn_padding(dataset: Dataset, preprocessor: Preprocessor) -> Dataset:
    """Tell the preprocessor to keep this dataset's padding, if the model's output would be another without it."""
    if origin := dataset.origin:
        dataset = replace(dataset, origin=Origin(origin.differs, lambda: _learn_padding(origin.read(), preprocessor)))
    sample = _most_padded(dataset, preprocessor)
    if sample is None:
        return dataset
    side = padded_side(sample)
    if side is None:
        return dataset
    # More padding than an earlier dataset had may yet matter, so a side that did not is tried again.
    if not preprocessor.reads_padding.get(side) and not _reads_padding(sample, preprocessor):
        return dataset
    preprocessor.reads_padding[side] = True
    remark = (
        f"The model's output depends on the padding of {dataset.title}, in spite of their attention_mask. The padding "
        "is therefore kept, and counts in every score."
    )
    return replace(dataset, kept_padding=side, remarks=(*dataset.remarks, remark))


def _most_padded(dataset: Dataset, preprocessor: Preprocessor) -> Sample | None:
    arguments = preprocessor.arguments
    is_ready = dataset.modality.model_ready
    takes_mask = "attention_mask" in arguments.names or (is_ready and arguments.takes_any_name)
    if not takes_mask or (not is_ready and is_tokenizer(preprocessor.preprocess)):
        return None
    keeping_padding = replace(preprocessor, reads_padding=BOTH_SIDES)
    most_padded = None
    least_share = 1.0
    with suppress(ValueError, TypeError), muted(), borrowed_generators(0):  # a bad item is refused when it is used
        for index in range(min(len(dataset), _SEARCHED_FOR_PADDING)):
            sample = keeping_padding.sample(dataset, index)
            if "attention_mask" not in sample:
                break
            share = sample["attention_mask"].bool().float().mean().item()
            if 0 < share < least_share:
                most_padded = sample
                least_share = share
    return most_padded


def _reads_padding(sample: Sample, preprocessor: Preprocessor) -> bool:
    """Tell whether the model gives another output without the sample's padding, or runs only with it."""

    def outputs(*samples: Sample) -> torch.Tensor | None:
        dataset = Dataset.of("a trial", ARRAYS, Store(list(samples), private=True), [""] * len(samples))
        return _try_model(dataset, preprocessor)

    both = outputs(sample, without_padding(sample))
    if both is None:
        return outputs(sample) is not None
    return bool((both[0] - both[1]).abs().max() > _SAME_OUTPUT * both.abs().max())
