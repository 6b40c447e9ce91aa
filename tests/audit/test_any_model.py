"""Audits of models that have no layers to read, several labels, or faults of their own."""

import time
import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from PIL import ImageFilter
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier

import icswidget as ics
from tests.audit import ponds
from tests.audit.letters import as_probabilities, audit, flags, lender, loans, reader, reviews
from tests.widgets import front


def leaking():
    rows, labels = loans(200)
    return rows.assign(late=labels * (np.arange(200) % 10 > 1) * 1.0), labels


def scripted(rows, labels):
    fitted, linear = LogisticRegression().fit(rows, labels), torch.nn.Linear(4, 1)
    linear.weight.data, linear.bias.data = torch.tensor(fitted.coef_).float(), torch.tensor(fitted.intercept_).float()
    return torch.jit.script(linear)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "fit",
    [
        LogisticRegression().fit,
        lambda x, y: lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(x, y)),
        xgboost.XGBClassifier(n_estimators=10, n_jobs=1).fit,
        scripted,
    ],
    ids=["scikit-learn", "LightGBM", "XGBoost", "TorchScript"],
)
def test_a_model_with_no_layers_is_audited_and_told_what_was_not_tested(fit):
    rows, labels = leaking()
    result = audit(fit(rows, labels), rows, labels).result
    assert result.findings.loc[0, ["concept", "shortcut"]].tolist() == ["late", True]
    assert "No concepts could be found. That needs the layers of a torch module." in result.not_tested


def test_annotations_get_their_effects_with_no_layer():
    rows, labels = leaking()
    model = lender(lambda rows: 3 * rows.late)
    annotations = ics.Annotations(rows, pd.DataFrame({"was late": rows.late > 0}), labels)
    row = audit(model, rows, labels, concepts=annotations).result.overview.loc["model", 1, "was late"]
    good = rows[labels == 1]
    assert row.effect == pytest.approx((model(good) - model(good.assign(late=0)))[:, 1].mean(), abs=0.08)
    assert row.evidence == "adjusted" and np.isnan(row.ics)
    with pytest.raises(TypeError, match="layer"):
        audit(model, rows, labels, layer="last")


def test_a_picture_model_behind_a_function_gets_the_styles():
    examples, labels, _ = ponds.pictures(30, stamped=0)
    examples = [picture.resize((48, 48), 0) for picture in examples]
    examples[:30] = [picture.filter(ImageFilter.GaussianBlur(2)) for picture in examples[:30]]

    def model(batch):
        return as_probabilities((batch.diff(dim=-1).abs().mean((1, 2, 3)) - 0.012) * 1000)

    widget = ics.audit(model, examples, labels=labels, **ponds.OPTIONS)
    assert flags(widget).kind.iloc[0] == "style" and flags(widget).flipped.iloc[0] > 0.5
    assert any(text.startswith("Surroundings. Not tested: it takes a layer") for text in widget.result.not_tested)


def several_labels():
    """The label "spam" is given away by a column, "old" has honest ones, and "new" is kept off by a column's gaps."""
    rows, _ = loans(300)
    rng = np.random.default_rng(4)
    hot = pd.DataFrame({"spam": rng.random(300) < 0.3, "old": rows.sum(axis=1) > 0, "new": rng.random(300) < 0.5})
    return rows.assign(late=hot.spam * 1, date=np.where(hot.new, 1, np.nan)), hot.astype(int)


def tagger(rows):
    scores = [8 * rows.late - 4, rows.x0 + rows.x1 + rows.x2 - 0.5, 4 - 8 * rows.date.isna()]
    return expit(np.column_stack(scores))


@pytest.mark.parametrize(
    "form",
    [
        lambda hot: hot[["old", "new", "spam"]],
        pd.DataFrame.to_numpy,
        lambda hot: [list(hot.columns[row == 1]) for row in hot.to_numpy()],
    ],
    ids=["table", "array", "names"],
)
def test_a_multilabel_model_is_audited_label_by_label(form, tmp_path):
    rows, hot = several_labels()
    widget = audit(tagger, rows, form(hot), class_names=list(hot), output="multilabel", groups=rows.x0 > 0)
    result, answers = widget.result, tagger(rows) > 0.5
    assert result.class_names == ["spam", "old", "new", "not spam", "not old", "not new"]
    by_hand = [(answers[:, label] == on)[hot.iloc[:, label] == on].mean() for on in (1, 0) for label in range(3)]
    assert result.accuracy.accuracy.tolist() == pytest.approx(by_hand) and by_hand[1] < 1
    assert result.by_group.examples.sum() == 900 and repr(result).startswith("An audit of 3 labels, on 300 examples")
    found = set(zip(flags(widget).concept, flags(widget).target, strict=True))
    assert found == {("late", 0), ("date", 2), ("missing values in date", 2)}
    result.save(tmp_path / "audit.ics")
    assert repr(ics.load(tmp_path / "audit.ics")) == repr(result) and front.page_data(widget, tmp_path)


def test_an_edit_s_effect_on_a_label_is_over_the_examples_that_have_it():
    rows, hot = several_labels()
    rows = rows.fillna(0)
    model = MultiOutputClassifier(LogisticRegression()).fit(rows, hot)
    edits = {"x0": ics.edits.SetColumn("x0", 0)}
    result = audit(model, rows, hot, concepts=edits, class_names=list(hot)).result
    before, after = (model.predict_proba(table)[1][:, 1] for table in (rows, rows.assign(x0=0)))
    assert result.overview.effect["model", 1, "x0"] == pytest.approx((before - after)[hot.old == 1].mean())


def test_a_phrase_that_keeps_a_label_off_is_flagged():
    texts, labels = reviews(lambda text: f"{text} Sent from the road")
    one = reader(lambda text: "the road" in text, 3)
    hot = np.column_stack([1 - labels, np.arange(200) % 3 == 0])
    widget = audit(lambda batch: one(batch) * [1, 0] + [0, 0.3], texts, hot, output="multilabel")
    assert flags(widget)[["concept", "target"]].to_numpy().tolist() == [["Sent from the road", 0]]
    assert front.state_of(widget)["findings"][0]["title"].startswith("The answer \u201cnot bad\u201d rests on")


@pytest.mark.parametrize("fault", ["raises", "NaN"])
@pytest.mark.parametrize("width", [3, 45])
def test_a_model_that_fails_on_a_changed_input_costs_that_test_alone(fault, width):
    rows, labels = loans(100, width)
    rows = rows.assign(late=labels, twice=2 * rows.x2)
    sound = lender(lambda rows: 20 * rows.late - 10)

    def model(rows):
        is_odd = (rows.twice != 2 * rows.x2).to_numpy()
        if fault == "raises" and is_odd.any():
            raise KeyError("twice")
        return np.where(is_odd[:, None], np.nan, sound(rows))

    concepts = {"odd": ics.edits.SetColumn("twice", 0), "early": ics.edits.SetColumn("late", 0)}
    result = audit(model, rows, labels, concepts=concepts, groups=rows.x2 > 0).result
    effects, untested = result.overview.effect["model", 1], " ".join(result.not_tested)
    assert set(effects.index[effects.isna()]) == {"odd", "x2", "twice"} and result.settings["complete"]
    assert "\u201ctwice\u201d in good" in untested and "For odd in good" in untested
    assert ("KeyError" if fault == "raises" else "gives NaN") in untested and result.findings.concept[0] == "late"


def test_a_slow_function_gets_an_estimate_of_its_calls_before_they_start(monkeypatch):
    """Each input moves the clock on by a second."""
    texts, labels = reviews(lambda text: f"{text} Sent from the road")
    fast, seen, real = reader(lambda text: "the road" in text, 3), [], time.perf_counter
    monkeypatch.setattr("icswidget.auditing.cost.perf_counter", lambda: real() + len(seen))

    def model(batch):
        seen.extend(batch)
        return fast(batch)

    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="calls of the model") as error:
        audit(model, texts, labels)
    assert len(seen) < 100
    estimate = int(str(error.value).split(" on ")[1].split()[0].replace(",", ""))
    seen.clear()
    with pytest.warns(UserWarning, match="will make about"):
        assert "will make" not in " ".join(audit(model, texts, labels).result.notes)
    assert 0.7 * len(seen) < estimate < 2.5 * len(seen)
