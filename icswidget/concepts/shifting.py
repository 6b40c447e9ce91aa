"""For unadjusted effects: the output once a concept's shift is taken out of the activations.

A concept's shift is its items' mean activation less that of its negatives. A CAV will not do here, since a probe reads
a concept by cancelling all else, and can be nearly at right angles to the way that the concept moves the activations.
"""

from collections.abc import Sequence

import torch

from icswidget.concepts.directions import Directions
from icswidget.concepts.space import Space
from icswidget.models.head import Head
from icswidget.models.recording import Record


def shifted_log_odds(
    head: Head,
    space: Space,
    concepts: Sequence[Directions],
    a: torch.Tensor,
    records: Sequence[Record],
    gradient: torch.Tensor,
    target: int,
) -> list[torch.Tensor]:
    """For each concept, (examples, 1 + resamples): with the shift of all its items, and with that of each resample.

    The head runs once for each example and concept. A resample's shift is close to that one, so its log-odds follow
    from their `gradient`, which is in the CAVs' space.
    """
    m, shape, gain = len(a), a.shape[1:], space.gain(a.shape[1:])
    if not concepts:
        return []
    moves = gain * space.spread(torch.stack([directions.shift for directions in concepts]).to(a), shape)

    def work(part: slice) -> torch.Tensor:
        pairs = torch.arange(part.start, part.stop)
        logits = head(a[pairs % m] - moves[pairs // m], records, pairs % m)
        return head.network.reader.log_odds(logits.detach().cpu(), target)

    batches = head.network.batches.run(m * len(concepts), lambda: head.rows(records[0]), work)
    found = []
    for directions, odds in zip(concepts, torch.cat(list(batches)).reshape(-1, m, 1), strict=True):
        assert directions.shifts is not None
        along = gain * (directions.coordinates(gradient) @ directions.shifts.T).cpu()
        found.append(odds - (along - along[:, :1]))
    return found
