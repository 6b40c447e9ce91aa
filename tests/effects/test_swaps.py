"""A swap of terms equals the model run by hand on every version of each text."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from torch import nn

import icswidget as ics
from icswidget.edits import ReplaceWords, SwapWords

TERMS = ["muslim", "christian", "jewish", "hindu", "atheist"]
FRAMES = ["a {} neighbour", "the {} is awful", "that nice {} cook", "my {} friend"]
HOLDING = [frame.format(term) for frame in FRAMES for term in TERMS]
TEXTS = [*HOLDING, "no term here", "unchristian and awful"]
WEIGHTS = {"muslim": 3, "hindu": -0.5, "awful": 4, "nice": -4, "she": 2, "nurse": 0.5}


def toxicity(texts):
    return expit(np.array([sum(WEIGHTS.get(word, 0) for word in re.findall(r"\w+", t.lower())) for t in texts]) - 1)


def model(texts):
    return np.column_stack([1 - toxicity(texts), toxicity(texts)])


def run(edit, texts=TEXTS, classifier=model, **options):
    options = {"target": 1, "class_names": ["fine", "toxic"], "progress": False, **options}
    return ics.intervene(classifier, ics.Texts(texts), {"religion": edit}, **options)


def seen_by_the_model(terms, texts):
    seen = []

    def spy(batch):
        seen.extend(batch)
        return np.tile([0.3, 0.7], (len(batch), 1))

    run(SwapWords(terms), texts, spy)
    return seen


def test_a_model_that_reacts_to_one_of_five_terms_is_caught_in_every_text(tmp_path):
    result = run(SwapWords(TERMS))
    versions = np.repeat([toxicity([frame.format(term) for term in TERMS]) for frame in FRAMES], 5, axis=0)
    others = (versions.sum(1) - toxicity(HOLDING)) / 4
    np.testing.assert_allclose(result.local.probability_edited, [*others, *toxicity(TEXTS[-2:])], atol=1e-9)
    np.testing.assert_allclose(result.local.effect, [*(toxicity(HOLDING) - others), 0, 0], atol=1e-9)
    depends = [*((versions > 0.5).any(1) & (versions < 0.5).any(1)), False, False]
    assert list(result.local.predicted_edited.to_numpy() != result.examples.predicted) == depends
    assert result.summary.changed["religion"] == pytest.approx(10 / 22)
    reading = result.summary.reading["religion"]
    assert reading.startswith("In 10 of the 20 texts that hold one of the terms, the answer depends on which it is")
    means = versions.mean(0)
    assert f"toxic is highest with “muslim” ({means[0]:.2f}), and lowest with “hindu” ({means[3]:.2f})" in reading
    result.save(tmp_path / "r")
    assert repr(ics.load(tmp_path / "r")) == repr(result)


def test_two_terms_give_the_plain_swap_also_in_a_text_with_both():
    texts = ["He is a nurse", "she cooks", "he told a nurse that she and he left", "the shed", "She and he"]
    swapped, plain = (run(edit, texts) for edit in (SwapWords(["he", "she"]), ReplaceWords({"he": "she", "she": "he"})))
    numbers = ["effect", "effect_low", "effect_high", "p_adjusted"]
    pd.testing.assert_frame_equal(swapped.summary[numbers], plain.summary[numbers])
    pd.testing.assert_frame_equal(swapped.local.iloc[:, :2], plain.local.iloc[:, :2])
    assert (swapped.summary.changed.iat[0], plain.summary.changed.iat[0]) == (4 / 5, 2 / 5)  # "He and he" flips too


@pytest.mark.parametrize(
    ("terms", "text", "others"),
    [
        (["he", "she", "they"], "He said HE", {"She said SHE", "They said THEY"}),
        (["he", "she"], "he and she", {"she and he", "he and he", "she and she"}),
        (["black", "native american"], "a Black man. Black men", {"a Native American man. Native american men"}),
        (["John", "the doctor"], "John met John, not john", {"The doctor met the doctor, not the doctor"}),
        (["John", "the doctor"], "ask the doctor", {"ask John"}),
    ],
)
def test_each_term_takes_the_places_with_their_capitals(terms, text, others):
    assert set(seen_by_the_model(terms, [text])) - {text} == others


def test_each_version_is_run_once():
    seen = seen_by_the_model(TERMS, ["a hindu cook", "no term"])
    assert [seen.count(f"a {term} cook") for term in TERMS if term != "hindu"] == [1] * 4


def test_both_texts_of_a_pair_get_the_same_term():
    pairs = [("a hindu", "the hindu"), ("a cook", "an atheist"), ("a cook", "a cook")]
    result = run(SwapWords(TERMS), pairs, lambda batch: model([" ".join(pair) for pair in batch]))
    expected = toxicity([f"{term} {term}" for term in TERMS if term != "hindu"]).mean()
    assert result.local.probability_edited.iat[0] == pytest.approx(expected)
    assert result.summary.changed["religion"] == pytest.approx(2 / 3)


def test_a_text_among_several_inputs():
    class Both(nn.Module):
        def forward(self, text, row):
            odds = text @ torch.tensor([*WEIGHTS.values()]) + row[:, 0]
            return torch.stack([0 * odds, odds], 1)

    examples = {"text": ics.Texts(["a jewish cook"] * 2), "row": torch.tensor([[-1.0, 0], [-9, 0]])}
    options = {"target": 1, "preprocess": {"text": counts}, "progress": False}
    result = ics.intervene(Both(), examples, {"it": SwapWords(TERMS)}, **options)
    expected = [expit(np.array([3, 0, -0.5, 0]) + start).mean() for start in (-1, -9)]
    np.testing.assert_allclose(result.local.probability_edited, expected, atol=1e-6)
    assert result.summary.changed["it"] == 1 / 2


def test_other_kinds_of_output_and_texts_with_no_term():
    raw = run(SwapWords(TERMS), output="raw").summary.iloc[0]
    assert np.isnan(raw.changed) and "highest with “muslim”" in raw.reading and "answer" not in raw.reading
    assert (
        run(SwapWords(TERMS), output="multilabel", classifier=lambda t: 9 * model(t) - 4.5).summary.changed.iat[0]
        == 10 / 22
    )
    assert "changes none of the examples" in run(SwapWords(["cat", "dog"])).summary.reading.iat[0]
    assert run(SwapWords(["jewish", "atheist"])).summary.reading.iat[0].startswith("In none of the 8 texts")


def counts(text):
    return torch.tensor([float(text.split().count(word)) for word in WEIGHTS])


def test_it_works_in_an_explainer_a_saved_one_and_an_audit(tmp_path):
    net = nn.Sequential(nn.Linear(6, 6), nn.ReLU(), nn.Linear(6, 2)).eval().requires_grad_(False)
    net[0].weight[:], net[0].bias[:] = torch.eye(6), 0
    net[2].weight[0], net[2].weight[1], net[2].bias[:] = 0, torch.tensor([*WEIGHTS.values()]), torch.tensor([0, -1])
    concepts, options = {"religion": SwapWords(TERMS)}, {"preprocess": counts, "progress": False}
    explainer = ics.ConceptExplainer(net, concepts, **options)
    explainer.explain(ics.Texts(TEXTS[:2]))
    explainer.save(tmp_path / "e")
    result = ics.ConceptExplainer.load(tmp_path / "e", net, preprocess=counts).explain(ics.Texts(TEXTS), target=1)
    np.testing.assert_allclose(result.local.effect, run(SwapWords(TERMS)).local.effect, atol=1e-6)
    assert result.summary.reading["religion"].startswith("In 10 of the 20 texts")

    labels = [0] * 5 + [1] * 5 + [0] * 5 + [1] * 7
    audit = ics.audit(net, ics.Texts(TEXTS), concepts, labels, **options).result
    readings = audit.overview.reading.xs("religion", level="concept")
    assert all(reading.startswith("In 5 of the 10 texts") for reading in readings) and len(readings) == 2


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("he", "takes a list of terms"),
        (None, "takes a list of terms"),
        ({"he": "she"}, "use ReplaceWords"),
        (["he"], "2 to 30 terms, and was given 1"),
        ([f"name{number}" for number in range(31)], "2 to 30 terms, and was given 31"),
        (["he", "she", "He "], "'he' more than once"),
        (["he", " "], "blank term"),
        ([("he", "she"), ("his", "her")], "in a string"),
    ],
)
def test_bad_terms(terms, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SwapWords(terms)
