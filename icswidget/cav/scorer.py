"""Run the head on a stream of examples to score them. One integral for each serves every concept and every null."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch

from icswidget.cav.baselines.base import Batch, ConceptRemoval, Starts
from icswidget.cav.directions import Directions, Draws, Space, Untested, map_draws
from icswidget.cav.integration import Endpoints, integrate, integration_error, logits_at, odds_gradient, output_slope
from icswidget.cav.item_effects.spread import sketched
from icswidget.cav.score_tables import ScoreAccumulator, local_statistics
from icswidget.data.dataset import Dataset
from icswidget.data.samples import grouped
from icswidget.models.activations import ActivationExtractor
from icswidget.models.devices import ModelError
from icswidget.models.head import Head, affine_head
from icswidget.models.module_copy import plain_torch
from icswidget.models.outputs import OutputAdapter
from icswidget.models.recording import LayerRecord
from icswidget.support.statistics import Array

Advance = Callable[[int], None]
_MOST_AT_ONCE = 128  # examples whose statistics are taken together


class _HeadDiffers(Exception):
    """The head alone does not give the model's logits for some examples."""


@dataclass
class PathIntegral:
    """The gradient's integral along the way from one baseline to each of a batch of examples."""

    move: torch.Tensor  # a - a'
    gradient: torch.Tensor  # averaged along the way
    start: torch.Tensor  # h(a')
    error: torch.Tensor
    unevenness: torch.Tensor  # for max_entropy: how far a probability at a' is from uniform
    searched: bool  # the baseline had no exact answer


class _Projected(NamedTuple):
    """What a batch's integrals leave for all concepts to share."""

    paths: list[torch.Tensor]  # for each baseline, its moves and then its gradients, in the CAVs' space
    baseline_columns: list[list[Array]]  # for each baseline
    searched: bool = False


@dataclass
class Scorer:
    """Scores some concepts' directions at one layer, for one class. It can be sent to workers."""

    activations: ActivationExtractor
    space: Space
    directions: Sequence[Directions | Untested]
    baseline: Starts | ConceptRemoval | None  # None if no concept has directions
    target: int
    steps: int | str
    cavs: Draws[int] = Draws(0, 0)  # noqa: RUF009  how many every concept has; some may have further nulls
    covering: Collection[int] = ()  # the concepts that count towards coverage
    _logit_moves: dict[tuple[int, torch.Size], Draws[torch.Tensor]] = field(default_factory=dict)

    @property
    def head(self) -> Head:
        return self.activations.heads[self.space.layer]

    @property
    def adapter(self) -> OutputAdapter:
        return self.activations.network.adapter

    @property
    def scored(self) -> list[Directions]:
        return [directions for directions in self.directions if directions]

    @property
    def work_per_example(self) -> int:
        draws = sum(len(weights) for directions in self.scored for weights in directions.weights)
        return draws if isinstance(self.baseline, ConceptRemoval) else 1

    def __call__(self, dataset: Dataset) -> list[ScoreAccumulator]:
        """Score some examples, as a worker's task."""
        with plain_torch():
            return list(self.stream(dataset, lambda _: None))

    def stream(self, dataset: Dataset, advance: Advance) -> Iterator[ScoreAccumulator]:
        """Yield the scores of the examples, some at a time and in their order."""
        done = 0
        try:
            for part, records in self._parts(dataset):
                groups = grouped(record.group for record in records)
                totals = ScoreAccumulator.join([self._score([records[i] for i in group], advance) for group in groups])
                totals = totals.reordered(np.argsort(np.concatenate(groups)))
                finite = totals.is_finite([bool(directions) for directions in self.directions])
                if not finite.all():
                    example = dataset.describe(part[int(finite.argmin())])
                    raise ValueError(
                        f"The model or its gradient is NaN between the baseline and {example}. "
                        "Use another baseline or a later layer."
                    )
                yield totals
                done = part.stop
        except _HeadDiffers as error:
            # The model takes another way through its layers for these inputs than for those it was checked on.
            self._fall_back(error)
            yield from self.stream(dataset.take(range(done, len(dataset))), advance)

    def _parts(self, dataset: Dataset) -> Iterator[tuple[range, list[LayerRecord]]]:
        """Gather records. Behind a light head the statistics cost more than the model, and are quicker in bulk."""
        records: list[LayerRecord] = []
        for part, batch in self.activations.stream(dataset, [self.space.layer]):
            records += [by_layer[self.space.layer] for by_layer in batch]
            if len(records) >= min(_MOST_AT_ONCE, self.head.rows(records[0]) // 2) or part.stop == len(dataset):
                yield range(part.stop - len(records), part.stop), records
                records = []

    def _fall_back(self, error: _HeadDiffers) -> None:
        if self.head.plan.whole_model:
            raise ValueError(
                f"The model cannot be run from the layer {self.head.name!r} on. Choose another."
            ) from error
        self.activations.use_plan(self.head.name, self.head.whole_model_plan)

    def checked_record(self, example: Dataset) -> LayerRecord:
        """Give the record of one example, once the head is known to equal the model for it."""
        _, batch = next(self.activations.stream(example, [self.head.name]))
        record = batch[0][self.head.name]
        try:
            self._checked_gradient(self.head.activations([record]), [record])
        except _HeadDiffers as error:
            self._fall_back(error)
            return self.checked_record(example)
        return record

    def _checked_gradient(self, a: torch.Tensor, records: Sequence[LayerRecord]) -> tuple[torch.Tensor, torch.Tensor]:
        try:
            gradient, logits = odds_gradient(self.head, a, records, self.target)
        except ModelError as error:
            raise _HeadDiffers from error
        if not self.activations.network.close(logits, torch.stack([record.logits for record in records])):
            raise _HeadDiffers
        return gradient, logits

    def paths(self, records: Sequence[LayerRecord]) -> Iterator[PathIntegral]:
        """Integrate from each of the baseline's starts to these examples."""
        assert isinstance(self.baseline, Starts)
        head, adapter, target = self.head, self.adapter, self.target
        a = head.activations(records)
        logits = torch.stack([record.logits for record in records]).to(a.device)
        value = adapter.value(logits, target)
        classes = logits.shape[1]
        for start, uniform, searched in self.baseline(Batch(self.activations, self.space, a, records, target)):
            start_logits = logits_at(head, start, records).double()
            start_value = adapter.value(start_logits, target)
            if uniform and not searched and adapter.exclusive and classes == 2 and self.steps == "auto":
                gradient = self._binary_gradient(a, records, logits)
            else:
                ends = Endpoints(a, start, records, start_logits, logits)
                gradient = integrate(head, ends, target, self.steps)
            error = integration_error(a, start, gradient, value - start_value)
            off_uniform = start_logits.softmax(1) - 1 / classes if adapter.exclusive else start_value[:, None] - 0.5
            unevenness = off_uniform.abs().amax(1) if uniform else torch.zeros_like(start_value)
            yield PathIntegral(a - start, gradient, start_value, error, unevenness, searched)

    def _binary_gradient(self, a: torch.Tensor, records: Sequence[LayerRecord], logits: torch.Tensor) -> torch.Tensor:
        """Give the mean gradient of sigmoid(w.a + b) from the plane to log-odds z: w (sigmoid(z) - 1/2) / z."""
        affine = affine_head(self.head, records)
        assert affine is not None
        w = (affine.matrix[self.target] - affine.matrix[1 - self.target]).double()
        z = self.adapter.log_odds(logits, self.target)
        slope = torch.where(z.abs() > 1e-8, torch.tanh(z / 2) / (2 * z), 0.25)
        return (slope[:, None] * w).reshape(a.shape).to(a)

    @cached_property
    def _span(self) -> torch.Tensor:
        """An orthonormal basis (k, d) of the covering concepts' mean CAVs, without the directions that they repeat."""
        covering = [self.directions[index] for index in self.covering]
        means = [directions.mean for directions in covering if directions]
        if not means:
            return self.scored[0].mean[None][:0]
        _, sizes, basis = torch.linalg.svd(torch.nn.functional.normalize(torch.stack(means)), full_matrices=False)
        return basis[sizes > 1e-4]

    def in_cav_space(self, values: torch.Tensor) -> torch.Tensor:
        """Put activations or gradients in the CAVs' space, scaled so that products with a CAV are the true ones."""
        like = self.scored[0].mean
        features = self.space.features(values).to(like.device).double()
        if features.shape[1] != len(like):
            raise ValueError(
                f"At the layer {self.space.layer!r} an example has {features.shape[1]:,} values and the concepts have "
                f'{len(like):,}. Use pool="mean", or make preprocess give every input one size.'
            )
        return features * self.space.gain(values.shape[1:])

    def _score(self, records: Sequence[LayerRecord], advance: Advance) -> ScoreAccumulator:
        """Score a batch of examples that have one size."""
        logits = torch.stack([record.logits for record in records])
        outputs = [
            logits.argmax(1),
            self.adapter.value(logits, self.target),
            self.adapter.log_odds(logits, self.target),
        ]
        identities = np.array([record.identity for record in records], dtype="S16")
        most_nulls = max([self.cavs.null, *(len(directions.weights.null) for directions in self.scored)])
        cavs = Draws(self.cavs.real, most_nulls)
        totals = ScoreAccumulator.blank(np.column_stack(outputs), identities, len(self.directions), cavs)
        if self.scored:
            totals = self._with_scores(totals, records, advance)
        if not isinstance(self.baseline, ConceptRemoval):
            advance(len(records))
        return replace(totals, whole_model=self.head.plan.whole_model)

    def _projected_paths(self, records: Sequence[LayerRecord]) -> _Projected:
        if isinstance(self.baseline, ConceptRemoval):
            return _Projected([], [])
        paths = []
        columns = []
        searched = False
        for path in self.paths(records):
            move = self.in_cav_space(path.move)
            gradient = self.in_cav_space(path.gradient)
            coverage = ((move @ self._span.T) * (gradient @ self._span.T)).sum(1)
            paths.append(torch.cat([move, gradient]))
            columns.append([_numpy(values) for values in (path.start, path.error, coverage, path.unevenness)])
            searched = path.searched
        return _Projected(paths, columns, searched)

    def _with_scores(
        self, totals: ScoreAccumulator, records: Sequence[LayerRecord], advance: Advance
    ) -> ScoreAccumulator:
        """Write a batch's scores into blank totals."""
        a = self.head.activations(records)
        gradient, logits = self._checked_gradient(a, records)
        features = self.in_cav_space(a)
        gradient = self.in_cav_space(gradient)
        gain = self.space.gain(a.shape[1:])
        slope = output_slope(totals.per_example("log_odds"), self.adapter.kind == "raw")
        paths, baseline_columns, searched = self._projected_paths(records)
        mean_gradient = torch.stack([path[len(a) :] for path in paths]).mean(0) if paths else gradient

        for index, directions in enumerate(self.directions):
            if not directions:
                continue
            distance = directions.project(features)
            scale, intercept = 0.0, 0.0
            if probes := directions.probes:
                distance = map_draws(lambda along, offsets: along + gain * offsets, distance, probes.offsets)
                scale, intercept = probes.calibration
            towards = map_draws(_numpy, directions.project(gradient))
            cs = map_draws(lambda along: slope[:, None] * along, towards)
            if isinstance(self.baseline, ConceptRemoval):
                presence, after = self._remove(index, directions, a, records, distance, advance)
                before = _numpy(self.adapter.value(logits, self.target))[:, None]
                ics = Draws(before - after.real, before - after.null)
                sensitivity = np.divide(ics.real, presence, out=cs.real.copy(), where=np.abs(presence) > 1e-9)
                zeros = np.zeros(len(records))
                baseline_columns.append([after.real.mean(1), zeros, np.full(len(records), np.nan), zeros])
            else:
                ics, presence, sensitivity = _along_paths(directions, paths)
            strength = _numpy(distance.real)
            likelihood = scale * strength / gain + intercept
            of_real_cavs = presence, sensitivity, cs.real, strength, likelihood, gain * towards.real
            scores = local_statistics(ics, self.cavs.null, *of_real_cavs)
            totals.write(index, scores, map_draws(_sums_over_examples, ics, cs, towards))
            if directions.shifts is not None:
                to_shifts = _numpy(directions.coordinates(mean_gradient) @ directions.shifts.T)
                totals.write_shifts(index, presence.mean(1, keepdims=True) * to_shifts)
        totals.write_baseline(np.mean(baseline_columns, axis=0))
        return replace(totals, searched=searched, sketch=sketched(features.sum(0, keepdim=True) / gain)[0])

    def _remove(
        self,
        index: int,
        directions: Directions,
        a: torch.Tensor,
        records: Sequence[LayerRecord],
        distance: Draws[torch.Tensor],
        advance: Advance,
    ) -> tuple[Array, Draws[Array]]:
        """Give how far each example moves back along each real CAV, and its output once it has moved along any."""
        assert isinstance(self.baseline, ConceptRemoval)
        head = self.head
        amounts = map_draws(self.baseline.amounts, distance)
        affine = affine_head(head, records)
        if not affine:
            run = partial(self._output_after_removal, directions, a, records, advance)
            return _numpy(amounts.real), map_draws(run, directions.weights, amounts)

        key = index, affine.shape
        if key not in self._logit_moves:  # (CAVs, classes): how a linear head's logits move along each CAV
            rows = self.space.features(affine.matrix.reshape(-1, *affine.shape))
            gain = self.space.gain(affine.shape)
            self._logit_moves[key] = map_draws(lambda along: along.T * gain, directions.project(rows))
        logits = logits_at(head, a, records).to(amounts.real)

        def output(moves: torch.Tensor, amounts: torch.Tensor) -> Array:
            moved = (row - amount[:, None] * moves for row, amount in zip(logits, amounts, strict=True))
            return _numpy(torch.stack([self.adapter.value(row, self.target) for row in moved]))

        after = map_draws(output, self._logit_moves[key], amounts)
        advance(amounts.real.numel() + amounts.null.numel())
        return _numpy(amounts.real), after

    def _output_after_removal(
        self,
        directions: Directions,
        a: torch.Tensor,
        records: Sequence[LayerRecord],
        advance: Advance,
        weights: torch.Tensor,
        amounts: torch.Tensor,
    ) -> Array:
        """Run any head once for each example and each of these `weights`, with the example moved back by `amounts`."""
        head = self.head

        def work(part: slice) -> torch.Tensor:
            vectors = self.space.spread(directions.vectors(weights[part]).to(a), a.shape[1:])
            owners = torch.zeros(len(vectors), dtype=torch.long, device="cpu")
            values = []
            for row, record in enumerate(records):
                moved = a[row] - amounts[row, part].to(a).reshape(-1, *[1] * (a.ndim - 1)) * vectors
                values.append(self.adapter.value(head(moved, [record], owners), self.target))
                advance(len(vectors))
            return torch.stack(values)

        batches = head.network.batches.run(len(weights), lambda: head.rows(records[0]), work)
        return _numpy(torch.cat(list(batches), 1))


def _along_paths(directions: Directions, paths: Sequence[torch.Tensor]) -> tuple[Draws[Array], Array, Array]:
    """Give the ICS, and the real CAVs' presence and sensitivity, averaged over the paths."""
    real = null = presence = sensitivity = np.zeros(())
    for path in paths:
        projected = directions.project(path)
        move, gradient = _numpy(projected.real.unflatten(0, (2, -1)))
        null_move, null_gradient = _numpy(projected.null.unflatten(0, (2, -1)))
        real = real + move * gradient
        null = null + null_move * null_gradient
        presence = presence + move
        sensitivity = sensitivity + gradient
    return Draws(real / len(paths), null / len(paths)), presence / len(paths), sensitivity / len(paths)


def _sums_over_examples(ics: Array, cs: Array, towards: Array) -> list[Array]:
    return [ics.sum(0), cs.sum(0), (towards > 0).sum(0)]


def _numpy(values: torch.Tensor) -> Array:
    return values.cpu().numpy()
