"""Scores for a stream of examples. One integral for each serves every concept and every null."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from scipy.special import expit

from icswidget.cav.baselines import removal
from icswidget.cav.baselines.base import Batch, Removal, Starts
from icswidget.cav.directions import Directions, Draws, Untested, each
from icswidget.cav.integration import Ends, integrate, integration_error, logits_at, odds_gradient
from icswidget.cav.scores import ScoreAccumulator, local_statistics
from icswidget.cav.shifting import shifted_log_odds
from icswidget.cav.space import Space
from icswidget.data.dataset import Dataset
from icswidget.data.samples import grouped
from icswidget.models.activations import ActivationExtractor
from icswidget.models.devices import ModelError
from icswidget.models.head import Head, affine_head
from icswidget.models.private import plain_torch
from icswidget.models.recording import LayerRecord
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
    linear: bool  # the head was seen to be, along every way


@dataclass
class Scorer:
    activations: ActivationExtractor
    space: Space
    directions: Sequence[Directions | Untested]
    baseline: Starts | Removal | None  # None if no concept has directions
    target: int
    steps: int | str
    cavs: Draws[int] = Draws(0, 0)  # noqa: RUF009  how many every concept has; some may have further nulls
    covering: Collection[int] = ()  # the concepts that count towards coverage
    shifting: Sequence[int] = ()  # the concepts whose effects are unadjusted
    _logit_moves: dict[tuple[int, torch.Size], Draws[torch.Tensor]] = field(default_factory=dict)

    @property
    def head(self) -> Head:
        return self.activations.heads[self.space.layer]

    @property
    def scored(self) -> list[Directions]:
        return [directions for directions in self.directions if directions]

    @property
    def work_per_example(self) -> int:
        draws = sum(len(weights) for directions in self.scored for weights in directions.weights)
        return draws if isinstance(self.baseline, Removal) else 1

    def __call__(self, dataset: Dataset) -> list[ScoreAccumulator]:
        """A worker's task."""
        with plain_torch():
            return list(self.stream(dataset, lambda _: None))

    def stream(self, dataset: Dataset, advance: Advance) -> Iterator[ScoreAccumulator]:
        done = 0
        try:
            for part, records in self._parts(dataset):
                groups = grouped(record.group for record in records)
                tally = ScoreAccumulator.join([self._score([records[i] for i in group], advance) for group in groups])
                tally = tally.reordered(np.argsort(np.concatenate(groups)))
                if bad := np.flatnonzero(~tally.is_finite([bool(one) for one in self.directions])).tolist():
                    raise ValueError(
                        f"The model or its gradient is NaN between the baseline and {dataset.describe(part[bad[0]])}. "
                        "Use another baseline or a later layer."
                    )
                yield tally
                done = part.stop
        except _HeadDiffers as error:
            # The model takes another way through its layers for these inputs than for those it was checked on.
            self._fall_back(error)
            yield from self.stream(dataset.take(range(done, len(dataset))), advance)

    def _parts(self, dataset: Dataset) -> Iterator[tuple[range, list[LayerRecord]]]:
        """Behind a light head the statistics cost more than the model, and are quicker on many examples at once."""
        records: list[LayerRecord] = []
        for part, found in self.activations.stream(dataset, [self.space.layer]):
            records += [record[self.space.layer] for record in found]
            if len(records) >= min(128, self.head.rows(records[0]) // 2) or part.stop == len(dataset):
                yield range(part.stop - len(records), part.stop), records
                records = []

    def _fall_back(self, error: _HeadDiffers) -> None:
        if self.head.plan.whole_model:
            raise ValueError(
                f"The model cannot be run from the layer {self.head.name!r} on. Choose another."
            ) from error
        self.activations.use_plan(self.head.name, self.head.whole_model_plan)

    def checked_record(self, example: Dataset) -> LayerRecord:
        """The record of one example, for which the head is known to equal the model."""
        record = next(self.activations.stream(example, [self.head.name]))[1][0][self.head.name]
        try:
            self._checked_gradient(self.head.activations([record]), [record])
        except _HeadDiffers as error:
            self._fall_back(error)
            return self.checked_record(example)
        return record

    def _checked_gradient(self, a: torch.Tensor, records: Sequence[LayerRecord]) -> tuple[torch.Tensor, torch.Tensor]:
        try:
            direction, logits = odds_gradient(self.head, a, records, self.target)
        except ModelError as error:
            raise _HeadDiffers from error
        if not self.activations.network.close(logits, torch.stack([record.logits for record in records])):
            raise _HeadDiffers
        return direction, logits

    def paths(self, records: Sequence[LayerRecord]) -> Iterator[Path]:
        head, adapter, target = self.head, self.activations.network.adapter, self.target
        a = head.activations(records)
        logits = torch.stack([record.logits for record in records]).to(a.device)
        value = adapter.value(logits, target)
        assert isinstance(self.baseline, Starts)
        for start, uniform, searched in self.baseline(Batch(self.activations, self.space, a, records, target)):
            start_logits = logits_at(head, start, records).double()
            begin = adapter.value(start_logits, target)
            if uniform and not searched and adapter.exclusive and logits.shape[1] == 2 and self.steps == "auto":
                gradient, linear = self._binary_gradient(a, records, logits), True
            else:
                gradient, linear = integrate(head, Ends(a, start, records, start_logits, logits), target, self.steps)
            spread = start_logits.softmax(1) - 1 / logits.shape[1] if adapter.exclusive else begin[:, None] - 0.5
            error = integration_error(a, start, gradient, value - begin)
            yield Path(a - start, gradient, begin, error, spread.abs().amax(1) * uniform, searched, linear)

    def _binary_gradient(self, a: torch.Tensor, records: Sequence[LayerRecord], logits: torch.Tensor) -> torch.Tensor:
        """From the plane to log-odds z, the mean gradient of sigmoid(w.a + b) is w (sigmoid(z) - 1/2) / z."""
        affine = affine_head(self.head, records)
        assert affine is not None
        w = (affine.matrix[self.target] - affine.matrix[1 - self.target]).double()
        z = self.activations.network.adapter.log_odds(logits, self.target)
        slope = torch.where(z.abs() > 1e-8, torch.tanh(z / 2) / (2 * z), 0.25)
        return (slope[:, None] * w).reshape(a.shape).to(a)

    @cached_property
    def _span(self) -> torch.Tensor:
        """An orthonormal basis (k, d) of the covering concepts' mean CAVs, without the directions that they repeat."""
        means = [one.mean for index, one in enumerate(self.directions) if one and index in self.covering]
        if not means:
            return self.scored[0].mean[None][:0]
        _, sizes, basis = torch.linalg.svd(torch.nn.functional.normalize(torch.stack(means)), full_matrices=False)
        return basis[sizes > 1e-4]

    def flat(self, values: torch.Tensor) -> torch.Tensor:
        """Activations or gradients in the CAVs' space, scaled so that products with a CAV are the true ones."""
        like = self.scored[0].mean
        features = self.space.features(values).to(like.device).double()
        if features.shape[1] != len(like):
            raise ValueError(
                f"At the layer {self.space.layer!r} an example has {features.shape[1]:,} values and the concepts have "
                f'{len(like):,}. Use pool="mean", or make preprocess give every input one size.'
            )
        return features * self.space.gain(values.shape[1:])

    def _score(self, records: Sequence[LayerRecord], advance: Advance) -> ScoreAccumulator:
        adapter, logits = self.activations.network.adapter, torch.stack([record.logits for record in records])
        outputs = [logits.argmax(1), adapter.value(logits, self.target), adapter.log_odds(logits, self.target)]
        identities = np.array([record.identity for record in records], dtype="S16")
        longest = max([self.cavs.null, *(len(directions.weights.null) for directions in self.scored)])
        tally = ScoreAccumulator.blank(
            np.column_stack(outputs), identities, len(self.directions), Draws(self.cavs.real, longest)
        )
        searched = self._fill(tally, records, advance) if self.scored else False
        if not isinstance(self.baseline, Removal):
            advance(len(records))
        return replace(tally, whole_model=self.head.plan.whole_model, searched=searched)

    def _fill(self, tally: ScoreAccumulator, records: Sequence[LayerRecord], advance: Advance) -> bool:
        """Write the scores into a blank tally. Returns whether the baseline had to be searched for."""
        head, adapter, target = self.head, self.activations.network.adapter, self.target
        a, odds = head.activations(records), tally.per_example("log_odds")
        gradient, replayed = self._checked_gradient(a, records)
        features, gradient, gain = self.flat(a), self.flat(gradient), self.space.gain(a.shape[1:])
        # d probability / d log-odds, in a form that keeps its digits near 1.
        slope = np.ones_like(odds) if adapter.kind == "raw" else expit(odds) * expit(-odds)
        m, removing = len(records), isinstance(self.baseline, Removal)
        paths, at_baseline, searched = [], [], False
        linear = not removing and not records[0].context  # a mask that bypasses the layer may change the function
        for path in () if removing else self.paths(records):
            move, along = self.flat(path.move), self.flat(path.gradient)
            coverage = ((move @ self._span.T) * (along @ self._span.T)).sum(1)
            paths.append(torch.cat([move, along]))
            at_baseline.append([_numpy(x) for x in (path.start, path.error, coverage, path.unevenness)])
            searched, linear = path.searched, linear and path.linear
        for index, directions in enumerate(self.directions):
            if not directions:
                continue
            distance, calibration = directions.project(features), (0.0, 0.0)
            if probes := directions.probes:
                distance = each(lambda along, offsets: along + gain * offsets, distance, probes.offsets)
                calibration = probes.calibration
            towards = each(_numpy, directions.project(gradient))
            cs = each(lambda along: slope[:, None] * along, towards)
            if removing:
                amounts, after = self._remove(index, directions, a, records, distance, advance)
                ics, presence = each(lambda y: _numpy(adapter.value(replayed, target))[:, None] - y, after), amounts
                sensitivity = np.divide(ics.real, presence, out=cs.real.copy(), where=np.abs(presence) > 1e-9)
                at_baseline.append([after.real.mean(1), np.zeros(m), np.full(m, np.nan), np.zeros(m)])
            else:
                ics, presence, sensitivity = _along_paths(directions, paths)
            strength = _numpy(distance.real)
            likelihood = calibration[0] * strength / gain + calibration[1]
            scores = local_statistics(ics, self.cavs.null, presence, sensitivity, cs.real, strength, likelihood)
            tally.write(index, scores, each(lambda x, y, z: [x.sum(0), y.sum(0), (z > 0).sum(0)], ics, cs, towards))
        tally.write_baseline(np.mean(at_baseline, axis=0))
        before = _numpy(adapter.log_odds(replayed, target))[:, None]
        shifting = [directions for index in self.shifting if (directions := self.directions[index])]
        shifted = shifted_log_odds(
            head, self.space, shifting, a, records, gradient, target, replayed if linear else None
        )
        for index, odds_after in zip(self.shifting, map(_numpy, shifted), strict=True):
            falls = before - odds_after if adapter.kind == "raw" else expit(before) - expit(odds_after)
            tally.write_falls(index, falls, (before - odds_after)[:, 0])
        return searched

    def _remove(
        self,
        index: int,
        directions: Directions,
        a: torch.Tensor,
        records: Sequence[LayerRecord],
        distance: Draws[torch.Tensor],
        advance: Advance,
    ) -> tuple[Array, Draws[Array]]:
        """How far each example moves along each real CAV, and the output once it has moved along any."""
        assert isinstance(self.baseline, Removal)
        head, target = self.head, self.target
        factor, fixed = self.baseline.factor, self.baseline.fixed
        amounts = each(lambda far: factor * far if fixed is None else torch.full_like(far, fixed), distance)
        if affine := affine_head(head, records):
            if (index, affine.shape) not in self._logit_moves:
                self._logit_moves[index, affine.shape] = removal.logit_moves(affine, self.space, directions)
            logits, moves = logits_at(head, a, records).to(amounts.real), self._logit_moves[index, affine.shape]
            after = each(lambda move, by: removal.removed_linear(head, logits, move, by, target), moves, amounts)
            advance(amounts.real.numel() + amounts.null.numel())
        else:
            after = each(
                lambda weights, by: removal.removed(
                    head, self.space, directions, weights, a, records, by, target, advance
                ),
                directions.weights,
                amounts,
            )
        return _numpy(amounts.real), each(_numpy, after)


def _along_paths(directions: Directions, paths: Sequence[torch.Tensor]) -> tuple[Draws[Array], Array, Array]:
    """ICS, and the real CAVs' presence and sensitivity, averaged over paths. Each is its moves, then its gradients."""
    real = null = presence = sensitivity = np.zeros(())
    for path in paths:
        (p, s), (null_p, null_s) = (_numpy(side.unflatten(0, (2, -1))) for side in directions.project(path))
        real, null, presence, sensitivity = real + p * s, null + null_p * null_s, presence + p, sensitivity + s
    return Draws(real / len(paths), null / len(paths)), presence / len(paths), sensitivity / len(paths)


def _numpy(values: torch.Tensor) -> Array:
    return values.cpu().numpy()
