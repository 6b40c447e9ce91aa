"""Measured effects equal the model run by hand."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn
from torch.utils.data import DataLoader

import icswidget as ics
from tests import kit

MODEL, X = kit.balanced(3), kit.noise(12, 4, 0) * torch.linspace(0.2, 2, 12)[:, None, None, None]


def intervene(model, examples, edit, **options):
    return ics.intervene(model, examples, {"it": edit}, **{"progress": False, **options})


def no_red(x):
    x[0] = 0  # in place, which must not reach the user's data
    return x


@torch.no_grad()
def probabilities(x, model=MODEL):
    return model(x).softmax(1).numpy()


def test_every_column_equals_the_model_run_by_hand():
    kept, labels = X.clone(), np.arange(12) % 3
    before, after = probabilities(X), probabilities(X * torch.tensor([0, 1, 1])[:, None, None])
    result = intervene(MODEL, X, ics.Edit(no_red), target=1, labels=labels)
    row, differences = result.summary.loc["it"], (before - after)[:, 1]
    np.testing.assert_allclose(result.local.effect, differences, atol=1e-6)
    np.testing.assert_allclose(result.local.probability_edited, after[:, 1], atol=1e-6)
    paired = stats.ttest_1samp(differences, 0)
    flips = np.array(list(itertools.product([1, -1], repeat=12))) @ differences.astype(float)
    expected = {
        "effect": differences.mean(),
        "effect_low": paired.confidence_interval().low,
        "effect_high": paired.confidence_interval().high,
        "p_adjusted": max(paired.pvalue, np.mean(np.abs(flips) >= abs(flips[0]) - 1e-9)),
        "changed": np.mean(before.argmax(1) != after.argmax(1)),
        "accuracy": np.mean(before.argmax(1) == labels),
        "accuracy_edited": np.mean(after.argmax(1) == labels),
    }
    assert row.drop("reading").to_dict() == pytest.approx(expected, abs=1e-5)
    assert 0 < row.changed < 1
    assert torch.equal(X, kept)


@pytest.mark.parametrize("form", ["folder", "pillow", "array", "tensor"])
def test_a_function_gets_pictures_as_they_were_given(form, tmp_path):
    pictures, seen = kit.pictures(5, 1, 0), set()
    arrays = np.stack(pictures)
    given = {"pillow": pictures, "array": arrays, "tensor": torch.tensor(arrays).permute(0, 3, 1, 2)}

    def darker(item):
        seen.add((isinstance(item, Image.Image) or type(item), getattr(item, "shape", None)))
        return item.point(lambda v: v // 2) if isinstance(item, Image.Image) else item // 2

    examples = kit.save_folder(tmp_path / "p", pictures) if form == "folder" else given[form]
    result = intervene(MODEL, examples, darker, target=0, preprocess=kit.to_tensor)
    both = [probabilities(torch.stack([kit.to_tensor(Image.fromarray(a)) for a in x])) for x in (arrays, arrays // 2)]
    kit.assert_near(result.local.effect, (both[0] - both[1])[:, 0], 1e-4)
    assert seen == {{"array": (np.ndarray, (8, 8, 3)), "tensor": (torch.Tensor, (3, 8, 8))}.get(form, (True, None))}


def census(sees_sex=True, n=200):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"sex": rng.choice(["Female", "Male"], n), "age": rng.integers(18, 70, n), "pay": rng.random(n)}
    )
    steps = [("passthrough", ["age", "pay"]), *[(OneHotEncoder(handle_unknown="ignore"), ["sex"])] * sees_sex]
    rich = (rows.sex == "Male") + rows.pay + rng.normal(0, 0.5, n) > 1
    return make_pipeline(make_column_transformer(*steps), LogisticRegression()).fit(rows, rich), rows


def set_sex(row):
    row["sex"] = "Male"
    return row


@pytest.mark.parametrize(
    "edit",
    [
        lambda _: {"sex": "Male"},
        lambda _: ics.edits.SetColumn("sex", "Male"),
        lambda _: set_sex,
        lambda _: lambda table: table.assign(sex="Male"),
        lambda rows: ics.Edit(rows.assign(sex="Male")[["pay", "sex", "age"]]),
    ],
)
def test_a_column_of_a_scikit_learn_pipeline(edit):
    pipeline, rows = census()
    result = intervene(pipeline, rows[:40], edit(rows[:40]), target=1)
    expected = pipeline.predict_proba(rows[:40]) - pipeline.predict_proba(rows[:40].assign(sex="Male"))
    np.testing.assert_allclose(result.local.effect, expected[:, 1], atol=1e-9)
    assert f"In the {(rows.sex[:40] == 'Female').sum()} of 40 examples that the edit" in result.summary.reading["it"]


def test_direct_use_is_named_and_an_unread_column_has_exactly_no_effect():
    seeing, blind = (intervene(*census(sees), {"sex": "Male"}, target=1).summary.loc["it"] for sees in (True, False))
    assert "This is direct use of sex" in seeing.reading
    assert seeing.effect < seeing.effect_high < 0
    assert (blind.effect, blind.effect_low, blind.effect_high, blind.p_adjusted, blind.changed) == (0, 0, 0, 1, 0)
    assert "no direct use of sex" in blind.reading and "proxy" in blind.reading


def test_text_through_a_pipeline_and_through_a_function():
    texts = ["not good", "good", "not bad at all", "bad", "very good", "so bad"]
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, [0, 1, 0, 0, 1, 1])
    edited = [text.replace("not ", "") for text in texts]
    expected = (pipeline.predict_proba(texts) - pipeline.predict_proba(edited))[:, 1]
    for model, edit in ((pipeline, ics.edits.DropWords("not")), (lambda batch: pipeline.predict_proba(batch), edited)):
        np.testing.assert_allclose(intervene(model, ics.Texts(texts), edit, target=1).local.effect, expected, atol=1e-9)


@pytest.mark.parametrize(("output", "value"), [("raw", lambda y: y), ("multilabel", torch.sigmoid)])
def test_regressions_and_independent_labels(output, value):
    result = intervene(MODEL, X, no_red, target=2, output=output)
    expected = value(MODEL(X)) - value(MODEL(torch.stack([no_red(x) for x in X.clone()])))
    kit.assert_near(result.local.effect, expected[:, 2].detach(), 1e-5)
    assert result.settings["quantity"] == {"raw": "raw output", "multilabel": "sigmoid probability"}[output]


def test_it_streams_and_takes_an_executor():
    class Lazy:
        read = 0

        def __len__(self):
            return 300

        def __getitem__(self, index):
            Lazy.read = index
            return kit.noise(1, index)[0]

    model, ahead = kit.skip(), []
    model.register_forward_hook(lambda _, inputs, __: ahead.append((Lazy.read, len(inputs[0]))))
    alone = intervene(model, Lazy(), no_red, batch_size=50)
    assert [read for read, rows in ahead if rows == 50] == [49, 99, 149, 199, 249, 299] * 2
    with ThreadPoolExecutor(2) as executor:
        kit.assert_near(intervene(kit.skip(), Lazy(), no_red, executor=executor).local.effect, alone.local.effect, 1e-4)


def test_an_example_that_the_edit_leaves_alone_is_not_run_again():
    rows = kit.count_rows(model := kit.skip())
    result = intervene(model, X, torch.clone)
    assert rows.count(12) == 1
    assert result.summary.reading["it"] == "it: the edit changes none of the examples, so nothing was tested."


def fails_on_third(x):
    return 1 / 0 if torch.equal(x, X[3]) else x


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (fails_on_third, "'it' failed on item '3' of examples: ZeroDivisionError"),
        (lambda x: None, "item '0' of examples, a tensor, into None"),
        (lambda x: "grey", "item '0' of examples, a tensor, into a str"),
        (lambda x: x[None], r"item '0' .* into \(1, 3, 8, 8\)"),
        (lambda x: x.long(), "item '0' .* torch.int64"),
        (lambda x: x + torch.rand(1), "not repeatable.*item '0'"),
        (lambda x: x + np.random.rand(), "not repeatable.*item '0'"),
        (lambda x: x + random.random() * torch.equal(x, X[7]), "not repeatable.*item '7'"),
        (
            lambda x: x[:2] if torch.equal(x, X[5]) else -x,
            "item '5' of the examples after the edit 'it': The model failed",
        ),
        (lambda x: x / (not torch.equal(x, X[4])), "NaN or infinite value in item '4'"),
        (X[:5], "5 edited examples for 12 examples"),
        (DataLoader(X, shuffle=True), "shuffles"),
        (ics.edits.DropWords("not"), "is for text, and item '0' of examples is a tensor"),
        ({"sex": "Male"}, "is for tables"),
        (ics.edits.Greyscale, r"Call it first: Greyscale\(\)"),
    ],
)
def test_a_bad_edit_names_the_item_and_draws_from_no_global_generator(edit, message):
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    with pytest.raises((ValueError, TypeError), match=message):
        intervene(MODEL, X, edit)
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda _: {"gender": "Male"}, "column 'gender', which the examples do not have.*'sex'"),
        (lambda _: {"sex": "male"}, "'male', which is none of its categories.*'Male'"),
        (lambda rows: rows.assign(sex="male"), "'sex' of row 0 to 'male', which is none of its categories"),
        (lambda _: lambda row: {**row, "sex": "M"}, "'sex' of row 0 to 'M', which is none of its categories"),
        (lambda rows: {"age": rows.age + 1}, "table.assign"),
        (lambda _: {"age": "old"}, "holds numbers"),
        (lambda _: lambda row: row.drop("age"), r"item '0' .* differs in the columns \['age'\]"),
        (lambda rows: rows[::-1], "has '9' in the place of item '0'"),
    ],
)
def test_a_bad_edit_of_a_table(edit, message):
    pipeline, rows = census()
    with pytest.raises((ValueError, TypeError), match=message):
        intervene(pipeline, rows[:10], edit(rows[:10]))


def test_the_sentences():
    model = nn.Sequential(nn.Linear(1, 1))
    model[0].weight.data[:], model[0].bias.data[:] = 1, 0

    def reading(odds, edit):
        edits = {"the stamp": edit}
        options = {"class_names": ["dress", "shirt, top"], "target": 1, "progress": False}
        return ics.intervene(model, torch.tensor(odds)[:, None], edits, **options).summary.reading.iat[0]

    sure = [3.0, 4.0] * 5
    assert reading(sure, torch.zeros_like) == (
        "After the edit “the stamp”, shirt falls by 0.47 (0.46 to 0.48; measured). "
        "All 10 answers that change go to dress."
    )
    assert reading([-x for x in sure], torch.zeros_like).startswith(
        "After the edit “the stamp”, shirt rises by 0.47 (0.46 to"
    )
    assert reading(sure[:4], torch.zeros_like).endswith(
        "but 4 examples cannot rule out chance. All 4 answers that change go to dress."
    )
    assert reading([3.0], torch.zeros_like) == (
        "After the edit “the stamp”, shirt falls by 0.45 in this one example (measured). "
        "The one answer that changes goes to dress."
    )
    assert "hardly changes" in reading(sure, lambda x: x - 0.01)
    assert reading([3.0, -3.0] * 5, torch.zeros_like).startswith(
        "After the edit “the stamp”, the answer changes in 5 of the 10 examples (50%). The mean hides this"
    )


def test_a_result_prints_plots_saves_and_loads(tmp_path):
    edits = {"<b>$a$": ics.edits.Greyscale(), "red": no_red}
    result = ics.intervene(MODEL, X, edits, labels=[0] * 12, progress=False)
    result.save(tmp_path / "r")
    loaded = ics.load(tmp_path / "r")
    for table in ("summary", "local", "examples"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(result, table))
    assert repr(loaded) == repr(result) and result.summary.reading["red"] in repr(result)
    assert "<b>" not in result._repr_html_()
    bars = loaded.plot(top=1).axes[0].patches
    assert [abs(bar.get_width()) for bar in bars] == pytest.approx([result.summary.effect.abs().max()])


@pytest.mark.parametrize(
    ("output", "last"),
    [("logits", lambda y: y.masked_fill(torch.arange(3) == 2, -1e9)), ("raw", lambda y: y + torch.tensor([5e5, 0, 0]))],
)
def test_a_huge_output_elsewhere_rounds_no_effect_away(output, last):
    model, value = kit.Then(MODEL, last), (lambda y: y) if output == "raw" else lambda y: y.softmax(1)
    expected = (value(model(X)) - value(model(-X)))[:, 1].detach()
    kit.assert_near(intervene(model, X, torch.neg, target=1, output=output).local.effect, expected, 1e-5)


def test_labels_are_matched_to_their_rows_and_to_the_models_own_classes():
    rows = census()[1][["age", "pay"]]
    labels = 1 + (rows.pay > 0.3).astype(int) + (rows.pay > 0.7)
    model, some = LogisticRegression(max_iter=500).fit(rows, labels), labels < 3
    result = intervene(model, rows[some], {"pay": 0}, target="2", labels=labels[some])
    assert result.summary.accuracy["it"] == pytest.approx(model.score(rows[some], labels[some]))
    with pytest.raises(ValueError, match="target=2 could be a position"):
        intervene(model, rows, {"pay": 0}, target=2)
    with pytest.raises(ValueError, match="labels have the row 199 in the place of item '0'"):
        intervene(model, rows, {"pay": 0}, labels=labels[::-1])
