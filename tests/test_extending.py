"""The test of the design: a modality, a metric, a baseline or a source of concepts is one definition and one entry."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget import revel
from icswidget.cav.baselines import BASELINES
from icswidget.cav.baselines.base import Baseline, FixedStarts
from icswidget.cav.definitions import DEFINITIONS
from icswidget.cav.definitions.base import ConceptDefinition
from icswidget.cav.directions import Directions, Draws
from icswidget.comparing.metrics import METRICS
from icswidget.comparing.metrics.base import Metric
from icswidget.data.masking import Features, Masked
from icswidget.data.modalities import MODALITIES
from icswidget.data.modalities.arrays import Arrays
from tests import kit
from tests.widgets.front import ask

X = kit.EXAMPLES


@pytest.fixture
def listed():
    added = []
    yield lambda entries, entry: (entries.insert(0, entry), added.append(entries))
    for entries in added:
        del entries[0]


@dataclass(frozen=True)
class Halves(Features):
    pass


class PackedFloats(Arrays):
    """Items are bytes, which no other modality takes."""

    name = "bytes"

    def holds(self, item, as_text):
        return isinstance(item, bytes)

    def load(self, item, name):
        return super().load(np.frombuffer(item, np.float32) if isinstance(item, bytes) else item, name)

    def default_features(self, source, preprocessor, divisions):
        return Halves()

    def mask(self, example, features, fill):
        sample = fill.preprocessor.sample(example, 0)
        render = fill.renderer(sample, fill.as_values(sample[""]), torch.tensor([0, 0, 1, 1]))
        return Masked("signal", 2, render, {"words": ["first", "second"]})


def test_a_modality(listed, tmp_path):
    listed(MODALITIES, PackedFloats())
    model, (concepts, negatives, x) = (
        kit.seeded(lambda: nn.Sequential(nn.Linear(4, 6), nn.Linear(6, 2))),
        kit.sources((4,)),
    )

    def packed(rows):
        return [row.numpy().tobytes() for row in rows]

    fitted = kit.explainer(model, {name: packed(rows) for name, rows in concepts.items()}, negatives=packed(negatives))
    fitted.save(tmp_path / "e")
    widget = ics.ConceptWidget(ics.ConceptExplainer.load(tmp_path / "e", model), packed(x))
    kit.assert_same(widget.result, kit.explainer(model, concepts, negatives=negatives).explain(x), 1e-6)
    weights = (
        ics.compare(model, packed(x[:1]), fill=0, center=False, progress=False).result.explanation(0, "SHAP").weights
    )
    kit.assert_near(weights[0], (model(x[0]) - model(x[0] * torch.tensor([0, 0, 1, 1]))).detach())


def test_a_metric(listed, tmp_path):
    older = revel.evaluate(kit.skip(), X[:1], features=revel.Grid(2), progress=False)
    listed(
        METRICS, Metric("first", "First", "How large?", lambda e: abs(float(e.explanation.relative_importance[0, 0])))
    )
    widget = ics.compare(kit.skip(), X[:1], features=revel.Grid(2), progress=False)
    expected = np.mean([widget.result.explanation(0, "LIME", k).absolute_importance[0, 0] for k in range(5)])
    assert widget._state["metrics"][0] == {"label": "First", "help": "How large?", "hasNull": True}
    assert widget._state["scenes"]["0"]["methods"][0]["mean"][0] == pytest.approx(expected, 1e-5)
    widget.result.save(tmp_path / "r")
    assert len(ics.load(tmp_path / "r").plot().axes[0].get_xticks()) == 6
    assert len(ics.RevelWidget(older)._state["metrics"]) == 5


def test_a_baseline(listed):
    def zeros(engine, layer, examples):
        return FixedStarts([torch.zeros(engine.model.activations.heads[layer].shape)])

    listed(BASELINES, Baseline("zeros", "no activation", zeros))
    widget = ics.ConceptWidget(kit.explainer(model := kit.skip()), X, target=1)
    assert widget._state["baselines"][0] == {"value": "zeros", "label": "no activation"}
    ask(widget, "explain", baseline="zeros")
    kit.assert_near(widget.result.examples.baseline_probability, [(6 * model.fc.bias).softmax(0)[1].item()] * 5, 1e-6)


@dataclass(frozen=True, eq=False)
class Channel(ConceptDefinition):
    """One channel of the layer, against random directions. It has no items and no probes."""

    channel: int = 0

    @classmethod
    def parse(cls, name, given, preprocess, has_negatives):
        return cls(channel=given) if isinstance(given, int) else None

    def directions(self, training):
        real, null = training.fitting.bootstraps, training.fitting.bootstraps * training.fitting.permutations
        chance = nn.functional.normalize(kit.noise(null, 0, shape=(10,)).double())
        return Directions(Draws(torch.eye(10).double()[[self.channel] * real], chance))


def test_a_source_of_concepts_whose_directions_come_from_no_probe(listed, tmp_path):
    listed(DEFINITIONS, Channel)
    model = kit.skip()
    model.relu.inplace = False  # Captum cannot start from a value that is then overwritten
    kit.explainer(model, {"fourth": 4, "red": kit.CONCEPTS["red"]}, layers="late").save(tmp_path / "e")
    loaded = ics.ConceptExplainer.load(tmp_path / "e", model)
    widget = ics.ConceptWidget(loaded, X, target=1, baseline="black", steps=20)
    move, gradient = kit.captum_parts(model, model.late, X, 0 * X[:1], 1, 20)
    kit.assert_near(kit.local(widget.result, "fourth"), move[:, 4].sum((1, 2)) * gradient[:, 4].sum((1, 2)) / 9)
    summary = widget.result.summary
    assert summary.loc["fourth", ["auc", "encoded_p", "encoded_p_adjusted"]].isna().all()
    assert summary.encoded_p_adjusted["red"] == summary.encoded_p["red"]
    assert summary.verdict["fourth"] != "not_encoded"
    assert ask(widget, "detail", of=0)["value"]["encoded"] is None
    with pytest.raises(ValueError, match="no probes"):
        loaded.explain(X, baseline="concept_occluding")
