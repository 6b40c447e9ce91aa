"""Scores for a stream of examples. One integral for each serves every concept and every null."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from icswidget.concepts import removal
from icswidget.concepts.baselines import Baseline, Fixed, Plain, Removal
from icswidget.concepts.entropy import most_uncertain
from icswidget.concepts.integration import integrate, integration_error, logits_at, odds_gradient
from icswidget.concepts.probes import Cavs
from icswidget.concepts.space import Space
from icswidget.concepts.tally import Tally, local_statistics
from icswidget.inputs.samples import grouped
from icswidget.inputs.sources import Source
from icswidget.models.affine import affine_head
from icswidget.models.batches import ModelError
from icswidget.models.encoder import Encoder
from icswidget.models.head import Head
from icswidget.models.network import close
from icswidget.models.private import plain_torch
from icswidget.models.recording import Record
from icswidget.support.statistics import Array

Advance = Callable[[int], None]


class _HeadDiffers(Exception):
    pass


@dataclass
class Path:
    """The way from one baseline to each of a batch of examples."""

    move: torch.Tensor  # a - a'
    gradient: torch.Tensor  # averaged along the way
    start: torch.Tensor  # h(a')
    error: torch.Tensor
    unevenness: torch.Tensor  # for max_entropy: how far a probability at a' is from uniform
    searched: bool


@dataclass
class Scorer:
    encoder: Encoder
    space: Space
    cavs: Sequence[Cavs]
    baseline: Baseline
    target: int
    steps: int | str
    _directions: dict[tuple[int, torch.Size], torch.Tensor] = field(default_factory=dict)

    @property
    def head(self) -> Head:
        return self.encoder.heads[self.space.layer]

    @property
    def work_per_example(self) -> int:
        return sum(len(cavs.offsets) for cavs in self.cavs) if isinstance(self.baseline, Removal) else 1

    def __call__(self, source: Source) -> list[Tally]:
        """A worker's task."""
        with plain_torch():
            return list(self.stream(source, lambda _: None))

    def stream(self, source: Source, advance: Advance) -> Iterator[Tally]:
        done = 0
        try:
            for part, records in self._parts(source):
                groups = grouped(record.group for record in records)
                tally = Tally.join([self._score([records[i] for i in group], advance) for group in groups])
                tally = tally.reordered(np.argsort(np.concatenate(groups)))
                if bad := np.flatnonzero(~np.isfinite(tally.local).all((1, 2))).tolist():
                    raise ValueError(
                        f"The model or its gradient is NaN between the baseline and {source.describe(part[bad[0]])}. "
                        "Use another baseline or a later layer."
                    )
                yield tally
                done = part.stop
        except _HeadDiffers as error:
            # The model takes another way through its layers for these inputs than for those it was checked on.
            self._fall_back(error)
            yield from self.stream(source.take(range(done, len(source))), advance)

    def _parts(self, source: Source) -> Iterator[tuple[range, list[Record]]]:
        """Behind a light head the statistics cost more than the model, and are quicker on many examples at once."""
        records: list[Record] = []
        for part, found in self.encoder.stream(source, [self.space.layer]):
            records += [record[self.space.layer] for record in found]
            if len(records) >= min(128, self.head.rows(records[0]) // 2) or part.stop == len(source):
                yield range(part.stop - len(records), part.stop), records
                records = []

    def _fall_back(self, error: _HeadDiffers) -> None:
        if self.head.plan.whole:
            raise ValueError(
                f"The model cannot be run from the layer {self.head.name!r} on. Choose another."
            ) from error
        self.encoder.fall_back(self.head.name)

    def checked_record(self, example: Source) -> Record:
        """The record of one example, for which the head is known to equal the model."""
        record = next(self.encoder.stream(example, [self.head.name]))[1][0][self.head.name]
        try:
            self._checked_gradient(self.head.activations([record]), [record])
        except _HeadDiffers as error:
            self._fall_back(error)
            return self.checked_record(example)
        return record

    def _checked_gradient(self, a: torch.Tensor, records: Sequence[Record]) -> tuple[torch.Tensor, torch.Tensor]:
        try:
            direction, logits = odds_gradient(self.head, a, records, self.target)
        except ModelError as error:
            raise _HeadDiffers from error
        if not close(logits, torch.stack([record.logits for record in records])):
            raise _HeadDiffers
        return direction, logits

    def paths(self, records: Sequence[Record]) -> Iterator[Path]:
        head, reader, target = self.head, self.encoder.network.reader, self.target
        a = head.activations(records)
        logits = torch.stack([record.logits for record in records]).to(a.device)
        value, exact, uncertain = reader.value(logits, target), True, not isinstance(self.baseline, Fixed | Plain)
        if isinstance(self.baseline, Fixed):
            starts = self.baseline.activations
        elif isinstance(self.baseline, Plain):
            starts = [self.baseline.activation(self.encoder, head.name, records[0])]
        else:
            found, exact = most_uncertain(head, a, records, target)
            starts = [found]
        for start in starts:
            if not uncertain:
                start = self.space.resized(start, a.shape[1:]).to(a).expand_as(a)
            start_logits = logits_at(head, start, records).double()
            begin = reader.value(start_logits, target)
            if uncertain and exact and reader.exclusive and logits.shape[1] == 2 and self.steps == "auto":
                gradient = self._binary_gradient(a, records, logits)
            else:
                gradient = integrate(head, a, start, value - begin, records, target, self.steps)
            spread = start_logits.softmax(1) - 1 / logits.shape[1] if reader.exclusive else begin[:, None] - 0.5
            error = integration_error(a, start, gradient, value - begin)
            yield Path(a - start, gradient, begin, error, spread.abs().amax(1) * uncertain, not exact)

    def _binary_gradient(self, a: torch.Tensor, records: Sequence[Record], logits: torch.Tensor) -> torch.Tensor:
        """From the plane to log-odds z, the mean gradient of sigmoid(w.a + b) is w (sigmoid(z) - 1/2) / z."""
        affine = affine_head(self.head, records)
        assert affine is not None
        w = (affine.matrix[self.target] - affine.matrix[1 - self.target]).double()
        z = self.encoder.network.reader.log_odds(logits, self.target)
        slope = torch.where(z.abs() > 1e-8, torch.tanh(z / 2) / (2 * z), 0.25)
        return (slope[:, None] * w).reshape(a.shape).to(a)

    @cached_property
    def _span(self) -> torch.Tensor:
        """An orthonormal basis (k, d) of the concepts' mean CAVs, without the directions that they repeat."""
        means = torch.nn.functional.normalize(torch.stack([cavs.mean for cavs in self.cavs]))
        _, sizes, directions = torch.linalg.svd(means, full_matrices=False)
        return directions[sizes > 1e-4]

    def flat(self, values: torch.Tensor) -> torch.Tensor:
        """Activations or gradients in the CAVs' space, scaled so that products with a CAV are the true ones."""
        features = self.space.features(values).to(self.cavs[0].weights.device).double()
        if features.shape[1] != len(self.cavs[0].mean):
            raise ValueError(
                f"At the layer {self.space.layer!r} an example has {features.shape[1]:,} values and the concepts have "
                f'{len(self.cavs[0].mean):,}. Use pool="mean", or make preprocess give every input one size.'
            )
        return features * self.space.gain(values.shape[1:])

    def _score(self, records: Sequence[Record], advance: Advance) -> Tally:
        head, reader, target = self.head, self.encoder.network.reader, self.target
        a, logits = head.activations(records), torch.stack([record.logits for record in records])
        direction, again = self._checked_gradient(a, records)
        features, direction, gain = self.flat(a), self.flat(direction), self.space.gain(a.shape[1:])
        value, odds = _numpy(reader.value(logits, target)), reader.log_odds(logits, target)
        # d probability / d log-odds, in a form that keeps its digits near 1.
        slope = _numpy(torch.ones_like(odds) if reader.kind == "raw" else odds.sigmoid() * (-odds).sigmoid())
        m, removing = len(records), isinstance(self.baseline, Removal)
        moves, gradients, facts, searched = [], [], [], False
        for path in () if removing else self.paths(records):
            moves.append(self.flat(path.move))
            gradients.append(self.flat(path.gradient))
            coverage = ((moves[-1] @ self._span.T) * (gradients[-1] @ self._span.T)).sum(1)
            facts.append([_numpy(x) for x in (path.start, path.error, coverage, path.unevenness)])
            searched = path.searched
        local, sums = [], []
        for index, cavs in enumerate(self.cavs):
            distance = cavs.project(features) + gain * cavs.offsets
            towards = _numpy(cavs.project(direction))
            cs = slope[:, None] * towards
            if removing:
                amounts, after = self._remove(index, a, records, distance, advance)
                ics, presence = _numpy(reader.value(again, target))[:, None] - after, amounts
                sensitivity = np.divide(ics, presence, out=cs.copy(), where=np.abs(presence) > 1e-9)
                facts.append([after[:, : cavs.real].mean(1), np.zeros(m), np.full(m, np.nan), np.zeros(m)])
            else:
                ics = presence = sensitivity = np.zeros(cs.shape)
                for move, gradient in zip(moves, gradients, strict=True):
                    p, s = _numpy(cavs.project(torch.cat([move, gradient])).unflatten(0, (2, m)))
                    ics, presence, sensitivity = (
                        ics + p * s / len(moves),
                        presence + p / len(moves),
                        sensitivity + s / len(moves),
                    )
            local.append(local_statistics(cavs.real, ics, presence, sensitivity, cs, _numpy(distance)))
            sums.append([ics.sum(0), cs.sum(0), (towards > 0).sum(0)])
        if not removing:
            advance(m)
        return Tally(
            np.column_stack([logits.argmax(1).numpy(), value, *np.mean(facts, axis=0)]),
            np.stack(local, 1),
            np.array(sums),
            np.array([record.identity for record in records], dtype="S16"),
            head.plan.whole,
            searched,
        )

    def _remove(
        self, index: int, a: torch.Tensor, records: Sequence[Record], distance: torch.Tensor, advance: Advance
    ) -> tuple[Array, Array]:
        """How far each example moves along each CAV, and the output once it has."""
        assert isinstance(self.baseline, Removal)
        head, cavs, fixed = self.head, self.cavs[index], self.baseline.fixed
        amounts = self.baseline.factor * distance if fixed is None else torch.full_like(distance, fixed)
        if affine := affine_head(head, records):
            if (index, affine.shape) not in self._directions:
                self._directions[index, affine.shape] = removal.logit_directions(affine, self.space, cavs)
            logits = logits_at(head, a, records).to(amounts)
            after = removal.removed_linear(head, logits, self._directions[index, affine.shape], amounts, self.target)
            advance(amounts.numel())
        else:
            after = removal.removed(head, self.space, cavs, a, records, amounts, self.target, advance)
        return _numpy(amounts), _numpy(after)


def _numpy(values: torch.Tensor) -> Array:
    return values.cpu().numpy()
