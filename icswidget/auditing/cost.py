"""An estimate of the calls that an audit will make of a slow model, before it makes them."""

import math
from contextlib import suppress
from time import perf_counter

from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.plan import Plan
from icswidget.auditing.proxies import proxy_passes
from icswidget.cues.column_screening import screening_passes
from icswidget.cues.finders import CUE_FINDERS, TEXT_KINDS
from icswidget.cues.obstacles import UntestableError
from icswidget.discovery.masks import MOST_CHECKED
from icswidget.effects.runner import predict_checked
from icswidget.models.function_model import FunctionModel
from icswidget.models.unread import showable_columns
from icswidget.support.progress import duration, warn

_WORTH_TELLING = 10.0  # seconds
_WORTH_TELLING_LOCALLY = 120.0  # for an estimator, which is no service
_LONG_ENOUGH = 0.1  # seconds of one call, from which its time can be judged
_GROWTH = 8  # from one trial batch to the next
_CALLS_TO_TRY = 3  # whether a column is read at all, on average,
_ROWS_TO_TRY = 4  # each with this many rows
_PICTURE_CUES = 3  # that a class is taken to have


def _cues_of(plan: Plan, target: int) -> int:
    """Phrases and formats are found with no pass, so they can be counted."""
    count = _PICTURE_CUES * plan.has_pictures
    survey = plan.survey_for(target)
    count += min(survey.sizes.columns, plan.columns)
    for kind in set(TEXT_KINDS) & set(plan.kinds):
        count += sum(len(list(find(survey, survey.contrast(target), ()))) for find in CUE_FINDERS[kind])
    return count


def _batches(plan: Plan, audited: AuditedModel) -> list[tuple[int, int]]:
    """List the work as how many runs there are of how many inputs each, with a control for half of the cues."""
    runs = []
    for target in plan.targets:
        size = plan.sizes[target]
        runs += [(1 + len(audited.edited), size), (len(plan.edits), min(size, MOST_CHECKED))]
        with suppress(UntestableError, ValueError):
            sides = plan.survey_for(target).contrast(target).held_out
            runs += [(math.ceil(1.5 * _cues_of(plan, target)), len(side)) for side in sides]
    if plan.columns:
        pool = len(plan.survey.pool)
        runs.append((_CALLS_TO_TRY * len(showable_columns(plan.examples)), _ROWS_TO_TRY))
        runs += [(screening_passes(plan.survey) // pool, pool), (proxy_passes(plan) // pool, pool)]
    return runs


def _seconds(plan: Plan, audited: AuditedModel, most: int) -> tuple[float, float]:
    """Time ever larger batches, and give the seconds for each call and for each input."""

    def timed(count: int) -> float:
        items = plan.examples.part(plan.order[:count])
        began = perf_counter()
        predict_checked(audited.model, items)
        return perf_counter() - began

    alone = last = timed(1)
    count = 1
    while count < most and (count == 1 or last < _LONG_ENOUGH):
        count = min(most, count * _GROWTH)
        last = timed(count)
    each = max(0.0, last - alone) / max(1, count - 1)
    return max(0.0, alone - each), each


def warn_if_slow(plan: Plan) -> None:
    """A model that is only called may be a service, for which each call costs time or money."""
    for audited in plan.models:
        model = audited.model
        if not isinstance(model, FunctionModel):
            continue
        batch = model.batch_size(plan.examples)
        try:
            per_call, per_input = _seconds(plan, audited, min(batch, len(plan.order), MOST_CHECKED))
        except ValueError:  # it is met again in the audit, and reported there
            continue
        runs = _batches(plan, audited)
        inputs = sum(count * size for count, size in runs)
        calls = sum(count * math.ceil(size / batch) for count, size in runs)
        seconds = calls * per_call + inputs * per_input
        if seconds >= (_WORTH_TELLING_LOCALLY if model.is_estimator else _WORTH_TELLING):
            name = f"the model {audited.name!r}" if len(plan.models) > 1 else "the model"
            warn(
                f"The audit will make about {calls:,} calls of {name}, on {inputs:,} inputs in all, which will take "
                f"about {duration(seconds)}. To stop it, interrupt the cell. Fewer examples make it quicker."
            )
