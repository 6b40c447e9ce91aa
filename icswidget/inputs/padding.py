"""Whether padding can be cut away. It is, unless the model's output would then be another."""

from contextlib import suppress
from dataclasses import replace

import torch

from icswidget.inputs.feeder import Feeder, is_tokenizer
from icswidget.inputs.modalities.arrays import ARRAYS
from icswidget.inputs.samples import Sample, padded_side, without_padding
from icswidget.inputs.sources import Origin, Source, Store
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators

_LOOKED_AT = 64  # items, of which the one with the most padding is tried
BOTH_SIDES = {"start": True, "end": True}


def learn_padding(source: Source, feeder: Feeder) -> Source:
    """Tell the feeder whether the model reads this source's padding. If it does, the source returned says so."""
    if origin := source.origin:
        source = replace(source, origin=Origin(origin.differs, lambda: learn_padding(origin.read(), feeder)))
    sample = _most_padded(source, feeder)
    if sample is None or (side := padded_side(sample)) is None:
        return source
    if not feeder.reads_padding.get(side):  # more padding than an earlier source had may yet matter
        both = _outputs([sample, without_padding(sample)], feeder)
        if both is not None:
            feeder.reads_padding[side] = bool((both[0] - both[1]).abs().max() > 1e-3 * both.abs().max())
        elif _outputs([sample], feeder) is not None:
            feeder.reads_padding[side] = True
    note = (
        f"The model's output depends on the padding of {source.title}, in spite of their attention_mask. The padding "
        "is therefore kept, and counts in every score."
    )
    kept = replace(source, kept_padding=side, remarks=(*source.remarks, note))
    return kept if feeder.reads_padding.get(side) else source


def _most_padded(source: Source, feeder: Feeder) -> Sample | None:
    arguments, ready = feeder.arguments, source.modality.model_ready
    takes_mask = "attention_mask" in arguments.names or (ready and arguments.takes_any_name)
    if not arguments.trial or not takes_mask or (not ready and is_tokenizer(feeder.preprocess)):
        return None
    keeping, most, fewest = replace(feeder, reads_padding=BOTH_SIDES), None, 1.0
    with suppress(ValueError, TypeError), muted(), borrowed_generators(0):  # a bad item is refused when it is used
        for index in range(min(len(source), _LOOKED_AT)):
            if "attention_mask" not in (sample := keeping.sample(source, index)):
                break
            if 0 < (share := sample["attention_mask"].bool().float().mean().item()) < fewest:
                most, fewest = sample, share
    return most


def _outputs(samples: list[Sample], feeder: Feeder) -> torch.Tensor | None:
    assert feeder.arguments.trial
    source = Source.of("a trial", ARRAYS, Store(samples, private=True), [""] * len(samples))
    with muted():
        return feeder.arguments.trial(source)
