"""Measuring, on request, an example that a concept's test left out. It joins no mean, and no verdict."""

import numpy as np

from icswidget.data.previews import Previews
from icswidget.effects.effect import EffectRow, Outputs
from icswidget.effects.runner import Runner, joined_predictions
from icswidget.explaining.record import ConceptRecord
from icswidget.models.model import Model
from icswidget.models.outputs import Versus


def is_measurable(row: EffectRow) -> bool:
    """Say whether some examples have no number, and the row can still make its change to them."""
    return isinstance(row.previews, Previews) and not row.effect.missing_reason and not row.effect.tested.all()


def with_example_measured(record: ConceptRecord, model: Model, example: int) -> ConceptRecord:
    """Give a copy of the record that is fit for reading this one example, since its means now take that in."""
    settings = record.settings
    target = settings["target"] if settings["versus"] is None else Versus.of(settings["target"], settings["versus"])
    before = record.examples["probability"].iat[example]
    effects = []
    for row, regions in zip(record.rows, record.regions, strict=True):
        effect = row.effect
        if is_measurable(row) and not effect.tested[example]:
            assert isinstance(row.previews, Previews)
            has = bool(regions.areas[example]) if regions else True
            after = before
            if has:
                prediction = joined_predictions(Runner(model).predictions(row.previews.dataset.part([example])))
                after = Outputs.of(prediction, model.adapter, target).value[0]
            is_this = np.arange(len(effect.local)) == example
            effect = effect.replace(
                local=np.where(is_this, before - after, effect.local), has=np.where(is_this, has, effect.has)
            )
        effects.append(effect)
    return record.with_effects(effects)
