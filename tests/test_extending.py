"""The test of the design: each new part, such as a modality or an imputer, is one definition and one entry."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget import revel
from icswidget.auditing.concept_tester import Candidate
from icswidget.auditing.concepts import CANDIDATE_SOURCES
from icswidget.cav.baselines import BASELINES
from icswidget.cav.baselines.base import Baseline, FixedStarts
from icswidget.cav.definitions import DEFINITIONS
from icswidget.cav.definitions.base import CavConcept
from icswidget.cav.directions import Directions, Draws
from icswidget.comparing.metrics import METRICS
from icswidget.comparing.metrics.base import Metric
from icswidget.data.modalities import MODALITIES
from icswidget.data.modalities.arrays import Arrays
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.imputers import IMPUTERS
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.regions import Margin
from icswidget.interventions.replacing import Replace
from icswidget.models.reading import as_dataset
from tests import kit
from tests.audit import ponds
from tests.widgets.front import ask

X = kit.EXAMPLES


@pytest.fixture
def listed():
    added = []
    yield lambda entries, entry: (entries.insert(0, entry), added.append(entries))
    for entries in added:
        del entries[0]


class PackedFloats(Arrays):
    """Items are bytes, which no other modality takes."""

    name = "bytes"

    def holds(self, item, as_text):
        return isinstance(item, bytes)

    def load(self, item, name):
        return super().load(np.frombuffer(item, np.float32) if isinstance(item, bytes) else item, name)


def packed(rows):
    return [row.numpy().tobytes() for row in rows]


def test_a_modality(listed, tmp_path):
    listed(MODALITIES, PackedFloats())
    model = kit.seeded(lambda: nn.Sequential(nn.Linear(4, 6), nn.Linear(6, 2)))
    concepts, negatives, x = kit.sources((4,))
    fitted = kit.explainer(model, {name: packed(rows) for name, rows in concepts.items()}, negatives=packed(negatives))
    fitted.save(tmp_path / "e")
    widget = ics.ConceptWidget(ics.ConceptExplainer.load(tmp_path / "e", model), packed(x))
    kit.assert_same(widget.result, kit.explainer(model, concepts, negatives=negatives).explain(x), 1e-6)

    compared = ics.compare(model, packed(x[:1]), fill=0, center=False, progress=False).result
    without_each = x[0] * (1 - torch.eye(4))
    kit.assert_near(compared.explanation(0, "SHAP").weights, (model(x[0]) - model(without_each)).detach())

    explored = ics.explore(model, packed(x), {"second": ics.edits.SetColumn(1, 0)}, target=1, progress=False).result
    fall = model(x).softmax(1) - model(x * torch.tensor([1, 0, 1, 1])).softmax(1)
    assert explored.summary.effect["second"] == pytest.approx(fall[:, 1].mean().item(), abs=1e-6)


class Brightest(Imputer):
    """The highest value outside the region, so that each mask has a fill of its own."""

    def values(self, layout, mask):
        rest = layout.arranged(layout.values)[:, ~mask]
        return torch.full_like(layout.values, rest.max() if rest.numel() else 0)


def test_an_imputer(monkeypatch):
    monkeypatch.setitem(IMPUTERS, "brightest", Brightest())
    model = kit.skip()

    def value(mask):
        kept = mask.reshape(2, 2).kron(torch.ones(4, 4, dtype=torch.bool))
        return model(torch.where(kept, X[:1], X[0][:, kept].max() if kept.any() else 0))

    kit.assert_shapley(kit.exact_shap(model, X[:1], features=revel.Grid(2), fill="brightest"), value, 4)
    widget = ics.compare(model, X[:1], features=revel.Grid(2), fill="brightest", repeats=2, progress=False)
    assert widget.result.settings["fill"] == "brightest"
    with pytest.raises(ValueError, match="cannot replace a word"):
        kit.exact_shap(lambda texts: np.full((len(texts), 2), 0.5), ics.Texts(["a b"]), fill="brightest")

    edited = Replace(Margin(0.25), Brightest()).apply(as_dataset(X, "examples"), Preprocessor())
    inside = X[1, :, 2:6, 2:6]
    torch.testing.assert_close(edited.dataset.load(1), nn.functional.pad(inside, [2] * 4, value=inside.max()))
    assert edited.altered[1]


class Counted(Imputer):
    """The number of features that are removed."""

    def suits(self, part):
        return isinstance(part, str | pd.DataFrame)

    def words(self, text, spans):
        return [str(len(spans))] * len(spans)

    def cells(self, table, column, masks):
        return np.sum(list(masks.values()), axis=0).tolist()


def test_an_imputer_of_words_and_cells(monkeypatch):
    monkeypatch.setitem(IMPUTERS, "counted", Counted())
    asked = set()

    def of_texts(texts):
        asked.update(texts)
        return np.full((len(texts), 2), 0.5)

    def of_rows(table):
        return of_texts([f"{a:g} {b:g}" for a, b in np.asarray(table)])

    for model, example in ((of_texts, ics.Texts(["7 8"])), (of_rows, pd.DataFrame({"a": [7], "b": [8]}))):
        asked.clear()
        kit.exact_shap(model, example, fill="counted")
        assert asked >= {"7 8", "1 8", "7 1", "2 2"}


def test_a_cue_finder(listed):
    def box(audited):
        return [Candidate("a box", edit=ics.edits.Cover((4, 4, 8, 8), fill=0), asked=True)]

    listed(CANDIDATE_SOURCES, box)
    examples, labels, _ = ponds.pictures(10)
    overview = ponds.audit(n=10).result.overview
    for target in (0, 1):
        own = [picture for picture, label in zip(examples, labels, strict=True) if label == target]
        covered = [picture.copy() for picture in own]
        for picture in covered:
            picture.paste("black", (4, 4, 8, 8))
        with torch.no_grad():
            before, after = (
                ponds.old()(torch.stack([ics.datasets.to_tensor(picture) for picture in pictures])).softmax(1)
                for pictures in (own, covered)
            )
        expected = (before - after)[:, target].mean().item()
        assert overview.effect["model", target, "a box"] == pytest.approx(expected, abs=1e-6)
    assert abs(overview.effect["model", 0, "a box"]) > 0.01


def test_a_changed_rule_changes_no_saved_audit(monkeypatch, tmp_path):
    result = ponds.audit(n=20).result
    result.save(tmp_path / "audit.ics")
    monkeypatch.setattr("icswidget.auditing.findings._is_flagged", lambda cell: False)
    assert result.findings.shortcut.any() and not ponds.audit(n=20).result.findings.shortcut.any()
    pd.testing.assert_frame_equal(ics.load(tmp_path / "audit.ics").findings, result.findings)


def test_a_metric(listed, tmp_path):
    older = revel.evaluate(kit.skip(), X[:1], features=revel.Grid(2), progress=False)
    listed(
        METRICS, Metric("first", "First", "How large?", lambda e: abs(float(e.explanation.relative_importance[0, 0])))
    )
    widget = ics.compare(kit.skip(), X[:1], features=revel.Grid(2), progress=False)
    expected = np.mean([widget.result.explanation(0, "LIME", k).absolute_importance[0, 0] for k in range(5)])
    assert widget._state["advice"]["metrics"][0] == {"label": "First", "help": "How large?", "hasNull": True}
    assert widget._state["explained"]["advice"]["methods"][0]["mean"][0] == pytest.approx(expected, 1e-5)
    widget.result.save(tmp_path / "r")
    assert len(ics.load(tmp_path / "r").plot().axes[0].get_xticks()) == 6
    assert len(ics.RevelWidget(older)._state["advice"]["metrics"]) == 5


def test_a_baseline(listed):
    def zeros(engine, layer, examples):
        return FixedStarts([torch.zeros(engine.model.activations.heads[layer].shape)])

    listed(BASELINES, Baseline("zeros", "no activation", zeros))
    widget = ics.ConceptWidget(kit.explainer(model := kit.skip()), X, target=1)
    assert widget._state["baselines"][0] == {"value": "zeros", "label": "no activation"}
    ask(widget, "explain", baseline="zeros")
    kit.assert_near(widget.result.examples.baseline_probability, [(6 * model.fc.bias).softmax(0)[1].item()] * 5, 1e-6)


@dataclass(frozen=True, eq=False)
class Channel(CavConcept):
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
