"""For unadjusted effects: the output once a concept's shift is taken out of the activations.

A concept's shift is its items' mean activation less that of its negatives. A CAV will not do here, since a probe reads
a concept by cancelling all else, and can be nearly at right angles to the way that the concept moves the activations.
"""

from collections.abc import Sequence

import torch

from icswidget.cav.directions import Directions
from icswidget.cav.space import Space
from icswidget.models.head import Head
from icswidget.models.recording import LayerRecord


def shifted_log_odds(
    head: Head,
    space: Space,
    concepts: Sequence[Directions],
    a: torch.Tensor,
    records: Sequence[LayerRecord],
    gradient: torch.Tensor,
    target: int,
    logits: torch.Tensor | None,
) -> list[torch.Tensor]:
    """For each concept, (examples, 1 + resamples): with the shift of all its items, and with that of each resample.

    The head runs once for each example and concept. A resample's shift is close to that one, so its log-odds follow
    from their `gradient`, which is in the CAVs' space. The examples' `logits` are given if the head is known to be one
    linear function for them all. A shift then moves all their logits alike, and the head runs once for each concept.
    """
    m, shape, gain = len(a), a.shape[1:], space.gain(a.shape[1:])
    if not concepts:
        return []
    moves = gain * space.spread(torch.stack([directions.shift for directions in concepts]).to(a), shape)

    def without(pairs: torch.Tensor, among: int) -> torch.Tensor:
        return head(a[pairs % among] - moves[pairs // among], records, pairs % among).detach().cpu()

    def work(part: slice) -> torch.Tensor:
        pairs = torch.arange(part.start, part.stop, device="cpu")
        if logits is None:
            return adapter.log_odds(without(pairs, m), target)
        before = logits.cpu().double()
        return torch.cat([adapter.log_odds(before + (after - before[0]), target) for after in without(pairs, 1)])

    adapter, count = head.network.adapter, len(concepts) * (m if logits is None else 1)
    batches = head.network.batches.run(count, lambda: head.rows(records[0]), work)
    found = []
    for directions, odds in zip(concepts, torch.cat(list(batches)).reshape(-1, m, 1), strict=True):
        assert directions.shifts is not None
        along = gain * (directions.coordinates(gradient) @ directions.shifts.T).cpu()
        found.append(odds - (along - along[:, :1]))
    return found
