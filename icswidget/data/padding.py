"""Whether padding can be cut away. It is, unless the model's output would then be another."""

from contextlib import suppress
from dataclasses import replace

import torch

from icswidget.data.dataset import Dataset, Origin, Store
from icswidget.data.modalities.arrays import ARRAYS
from icswidget.data.preprocessor import Preprocessor, is_tokenizer
from icswidget.data.samples import Sample, padded_side, without_padding
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators

_LOOKED_AT = 64  # items, of which the one with the most padding is tried
BOTH_SIDES = {"start": True, "end": True}


def learn_padding(dataset: Dataset, preprocessor: Preprocessor) -> Dataset:
    """Tell the feeder whether the model reads this source's padding. If it does, the source returned says so."""
    if origin := dataset.origin:
        dataset = replace(dataset, origin=Origin(origin.differs, lambda: learn_padding(origin.read(), preprocessor)))
    sample = _most_padded(dataset, preprocessor)
    if sample is None or (side := padded_side(sample)) is None:
        return dataset
    if not preprocessor.reads_padding.get(side):  # more padding than an earlier source had may yet matter
        both = _outputs([sample, without_padding(sample)], preprocessor)
        if both is not None:
            preprocessor.reads_padding[side] = bool((both[0] - both[1]).abs().max() > 1e-3 * both.abs().max())
        elif _outputs([sample], preprocessor) is not None:
            preprocessor.reads_padding[side] = True
    note = (
        f"The model's output depends on the padding of {dataset.title}, in spite of their attention_mask. The padding "
        "is therefore kept, and counts in every score."
    )
    kept = replace(dataset, kept_padding=side, remarks=(*dataset.remarks, note))
    return kept if preprocessor.reads_padding.get(side) else dataset


def _most_padded(dataset: Dataset, preprocessor: Preprocessor) -> Sample | None:
    arguments, ready = preprocessor.arguments, dataset.modality.model_ready
    takes_mask = "attention_mask" in arguments.names or (ready and arguments.takes_any_name)
    if not arguments.trial or not takes_mask or (not ready and is_tokenizer(preprocessor.preprocess)):
        return None
    keeping, most, fewest = replace(preprocessor, reads_padding=BOTH_SIDES), None, 1.0
    with suppress(ValueError, TypeError), muted(), borrowed_generators(0):  # a bad item is refused when it is used
        for index in range(min(len(dataset), _LOOKED_AT)):
            if "attention_mask" not in (sample := keeping.sample(dataset, index)):
                break
            if 0 < (share := sample["attention_mask"].bool().float().mean().item()) < fewest:
                most, fewest = sample, share
    return most


def _outputs(samples: list[Sample], preprocessor: Preprocessor) -> torch.Tensor | None:
    assert preprocessor.arguments.trial
    dataset = Dataset.of("a trial", ARRAYS, Store(samples, private=True), [""] * len(samples))
    with muted():
        return preprocessor.arguments.trial(dataset)
