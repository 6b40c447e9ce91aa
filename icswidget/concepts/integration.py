"""The head's gradient: at an example, and averaged along the line from a baseline to it."""

from collections.abc import Callable, Sequence

import torch

from icswidget.models.head import Head
from icswidget.models.recording import Record

TOLERANCE = 0.005
AUTOMATIC_STEPS = (24, 48, 96, 192, 384)


def logits_at(head: Head, a: torch.Tensor, records: Sequence[Record]) -> torch.Tensor:
    batches = head.network.batches.run(len(a), lambda: head.rows(records[0]), lambda part: head(a[part], records[part]))
    return torch.cat(list(batches))


def _gradient(
    head: Head, a: torch.Tensor, records: Sequence[Record], score: Callable[[torch.Tensor, slice], torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """The gradient of a `score` of each batch's logits, and the logits."""

    def work(part: slice) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.enable_grad():
            x = a[part].clone().requires_grad_()
            logits = head(x, records[part])
            return torch.autograd.grad(score(logits, part).sum(), x)[0], logits.detach()

    gradients, logits = zip(*head.network.batches.run(len(a), lambda: head.rows(records[0]), work), strict=True)
    return torch.cat(gradients), torch.cat(logits)


def odds_gradient(
    head: Head, a: torch.Tensor, records: Sequence[Record], target: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The gradient of the target's log-odds, and the logits."""
    return _gradient(head, a, records, lambda logits, _: head.network.reader.log_odds(logits, target))


def mean_gradient(
    head: Head, a: torch.Tensor, start: torch.Tensor, records: Sequence[Record], target: int, steps: int
) -> torch.Tensor:
    from captum.attr import IntegratedGradients  # imports matplotlib, so not before it is needed

    reader, batches = head.network.reader, head.network.batches

    def along(
        forward: Callable[..., torch.Tensor], first: torch.Tensor, last: torch.Tensor, rows: Callable[[], int]
    ) -> torch.Tensor:
        def work(part: slice) -> torch.Tensor:
            gradient = IntegratedGradients(forward, multiply_by_inputs=False).attribute(
                last[part],
                baselines=first[part],
                additional_forward_args=(torch.arange(len(last))[part],),
                n_steps=steps,
                method="gausslegendre",
                internal_batch_size=rows() if rows() < steps else None,
            )
            return gradient.detach().to(last.dtype)

        return torch.cat(list(batches.run(len(last), rows, work, rows_per_item=steps)))

    if head.affine:
        # The logits move along a line too. So the integral is taken over them, and carried back in one pass.
        first = logits_at(head, start, records).detach().double()
        last = torch.stack([record.logits for record in records]).to(first)
        weights = along(lambda z, _: reader.value(z, target), first, last, lambda: batches.rows(last.shape[1], 4096))
        gradient, halfway = _gradient(head, (a + start) / 2, records, lambda logits, part: logits * weights[part])
        if head.network.close(head.centred(halfway), head.centred((first + last) / 2), 2e-5):
            return gradient
    return along(lambda x, who: reader.value(head(x, records, who), target), start, a, lambda: head.rows(records[0]))


def integration_error(a: torch.Tensor, start: torch.Tensor, g: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
    return (((a - start) * g).reshape(len(a), -1).double().sum(1) - change).abs()


def integrate(
    head: Head,
    a: torch.Tensor,
    start: torch.Tensor,
    change: torch.Tensor,
    records: Sequence[Record],
    target: int,
    steps: int | str,
) -> torch.Tensor:
    """With automatic steps, each example is refined until its integral accounts for the `change` in the output."""
    if isinstance(steps, int):
        return mean_gradient(head, a, start, records, target, steps)
    tolerance = TOLERANCE * (change.abs() if head.network.reader.kind == "raw" else 1)
    g, rows = torch.zeros_like(a), list(range(len(a)))
    for count in AUTOMATIC_STEPS:
        g[rows] = mean_gradient(head, a[rows], start[rows], [records[row] for row in rows], target, count)
        rows = (integration_error(a, start, g, change) > tolerance).nonzero()[:, 0].tolist()
        if not rows:
            break
    return g
