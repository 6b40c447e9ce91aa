"""A linear head as a matrix, for the closed forms."""

from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import torch

from icswidget.data.samples import chunks
from icswidget.models.head import Head
from icswidget.models.recording import LayerRecord
from icswidget.support.algebra import gram, times_transposed

_MOST_VALUES = 128 * 2**20


class AffineHead:
    """centred logits = `matrix` @ flattened activation + `intercept`."""

    def __init__(self, head: Head, record: LayerRecord) -> None:
        self.shape = record.activation.shape
        classes = len(record.logits)
        a = head.activations([record])
        self.matrix = a.new_empty(classes, a.numel())
        for part in chunks(classes, head.rows(record)):
            with torch.enable_grad():
                rows = a.expand(len(part), *self.shape).clone().requires_grad_()
                logits = head.centred(head(rows, [record], torch.zeros(len(part), dtype=torch.long, device="cpu")))
                chosen = logits[:, part.start : part.stop].diagonal().sum()
                self.matrix[part.start : part.stop] = torch.autograd.grad(chosen, rows)[0].flatten(1)
        self.intercept = head.centred(record.logits.to(a.device)) - times_transposed(a.flatten(1), self.matrix)[0]

    def __call__(self, a: torch.Tensor) -> torch.Tensor:
        return times_transposed(a.flatten(1), self.matrix) + self.intercept

    @cached_property
    def inverse_gram(self) -> torch.Tensor:
        return torch.linalg.pinv(gram(self.matrix), rtol=1e-11, hermitian=True)


_latest: WeakKeyDictionary[Head, AffineHead] = WeakKeyDictionary()


def affine_head(head: Head, records: Sequence[LayerRecord]) -> AffineHead | None:
    """The head's matrix, if it has one that is not too large and that gives these very records their logits."""
    first = records[0]
    if not head.affine or first.activation.numel() * len(first.logits) > _MOST_VALUES:
        return None
    if head not in _latest or _latest[head].shape != first.activation.shape:
        _latest[head] = AffineHead(head, first)
    logits = head.centred(torch.stack([record.logits for record in records]))
    return _latest[head] if head.network.close(_latest[head](head.activations(records)), logits) else None
