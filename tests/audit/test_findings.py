"""What an audit finds, against the model run by hand."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import ImageOps
from scipy.special import expit
from scipy.stats import fisher_exact, ttest_rel
from sklearn.metrics import confusion_matrix

import icswidget as ics
from benchmarks.validity import audits
from tests import kit
from tests.audit import ponds
from tests.discovery import marks
from tests.widgets.front import ask, effect_sentences, state_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def falls(net, examples):
    """In the probability of a frog, when the stamp's place is covered."""
    inputs = map(ics.datasets.to_tensor, examples)
    return np.array([marks.probability(net, x) - marks.probability(net, marks.covered(x, ponds.STAMP)) for x in inputs])


def test_the_first_finding_is_the_stamp_and_retraining_removes_it():
    result = ponds.compared().result
    first = result.findings.iloc[0]
    assert (first.model, first.target, first.kind, first.evidence, first.shortcut) == (
        "old",
        0,
        "mark",
        "measured",
        True,
    )
    assert not result.findings.query("model == 'new'").shortcut.any()
    assert not result.findings.reading[~result.findings.shortcut].str.contains("shortcut").any()
    assert (first.flipped, first.accuracy_without) == (1, 0)
    assert "In the model \u201cnew\u201d, it is gone" in first.reading
    assert result.differences.change[0, first.concept] == "gone"


def test_a_found_concept_is_covered_in_both_models_and_stands_once():
    result, (examples, _, has) = ponds.compared().result, ponds.pictures(on_whales=5)
    stamp = result.findings.query("concept == 'concept 1 of old' and target == 0").iloc[0]
    assert (stamp.model, stamp.kind, stamp.shortcut) == ("old", "concept", False)
    found = ics.ConceptWidget(result.of_class("frog", "old")).found
    assert list(found) == [f"concept {number} of old" for number in (1, 2, 3)]  # the two share their first layer
    assert all((found.region(i, stamp.concept) == (ponds.STAMP & has[i])).all() for i in range(40))
    local = result.of_class(0, "old").local.effect.xs(stamp.concept, level="concept").to_numpy()
    tested = ~np.isnan(local)
    by_hand = [(falls(net, examples[:40]) * has[:40])[tested] for net in (ponds.old(), ponds.new())]
    np.testing.assert_allclose(local[tested], by_hand[0], atol=1e-5)
    assert (stamp.accuracy_with, stamp.accuracy_without) == (1, 0)
    change = result.differences.loc[0, stamp.concept]
    interval = ttest_rel(by_hand[1], by_hand[0]).confidence_interval()
    assert [change.difference_low, change.difference_high] == pytest.approx(list(interval), abs=1e-5)
    assert change.change == "gone"


def test_an_effect_that_changes_its_sign_is_reversed_even_where_it_is_not_clear():
    """In the first model the edit moves only three frogs, which could be chance."""
    examples, labels, _ = ponds.pictures(12, stamped=0.25)
    edits = {"stamp": ponds.without_stamp}
    models = {"a": marks.model((-8, 1, -3), 0), "b": marks.model((8, 1, -3), -1.5)}
    result = ics.audit(models, examples, edits, labels, correction="none", alpha=0.26, **ponds.OPTIONS).result
    change = result.differences.loc[0, "stamp"]
    assert change["first"] < -0.1 and change.second > 0.1 and change.change == "reversed"


def test_a_gap_that_could_be_chance_is_not_listed_among_the_mistakes():
    def without_stamp(picture):
        return ponds.without_stamp(picture) if picture.getpixel((5, 5)) == (255, 0, 0) else picture

    widget = ponds.audit(concepts={"stamp": without_stamp}, n=4, on_whales=1)
    counts = widget.result.mistakes.loc["model", 1, 0, "stamp"]
    assert (counts.mistaken_with, counts.right_with) == (1, 0) and counts.p_adjusted > 0.05
    sentences = ask(widget, "mistake", of=[0, 1, 0, 0])["value"]["sentences"]
    assert len(sentences) == 1 and "stamp" not in sentences[0]


def test_a_named_layer_is_used_where_the_default_one_cannot_be():
    """The features that enter this model's head are cut off from the gradient, as a sentence-transformer's can be."""

    class Frozen(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = ponds.old()
            self.unused = torch.nn.Linear(4, 2)

        def forward(self, x):
            logits = self.net(x)
            return logits + 0 * self.unused(torch.ones(len(x), 4)).detach()

    result = ponds.audit(Frozen(), n=10, layer="net.1").result
    assert result.of_class(0).settings["layer"] == "net.1" and "concept 1" in result.of_class(0).summary.index


@pytest.mark.slow
def test_a_trained_model_shows_its_planted_stamp():
    case = audits.pictures(0, size=150)
    result = ics.audit(case.old, case.marked, labels=case.labels, progress=False, **case.options).result
    first = result.findings.iloc[0]
    assert first.shortcut and audits.names_the_mark(case, first)
    assert first.effect == pytest.approx(audits.by_hand(case, case.old), abs=0.15)


def test_a_mark_of_two_colours_is_swapped_whole():
    """Its red half and its green half each add 3 to the log-odds, and neither is enough to turn a blue picture."""
    rng, labels = np.random.default_rng(0), np.arange(48) // 24
    images = rng.integers(90, 130, (48, 48, 48, 3), np.uint8)
    images[24:, 36:40, 36:40] = (0, 0, 255)
    images[:24, 8:12, 8:12], images[:24, 8:12, 12:16] = (255, 0, 0), (0, 255, 0)
    result = ics.audit(marks.model((27, 27, -36), -1), images, labels=labels, n=3, **ponds.OPTIONS).result
    first = result.findings.iloc[0]
    assert first.target == 0 and first.shortcut and result.findings.shortcut.sum() == 1
    assert first.effect == pytest.approx(expit(5) - expit(-1), abs=0.01)


def test_a_word_is_found_among_the_others():
    texts, labels = ponds.reviews()
    models = {"old": ponds.reader(5), "new": ponds.reader(0)}
    result = ics.audit(models, texts, labels=labels, n=3, preprocess=marks.ids_of, progress=False).result
    first = result.findings.iloc[0]
    assert (first.model, first.target, first.concept, first.shortcut) == ("old", 0, "plot", True)
    falls = result.of_class(0, "old").local.effect.xs("plot", level="concept").dropna()
    np.testing.assert_allclose(falls, (falls.index % 5 > 0) * (expit(6.5) - expit(1.5)), atol=1e-5)
    assert result.differences.change[0, first.concept] == "gone"
    sizes = result.groups.query("model == 'old' and target == 0 and concept == @first.concept").set_index("present")
    assert sizes.examples.to_dict() == {True: 32, False: 8}
    cells = {cell["concept"]: cell for cell in state_of(ics.AuditWidget(result))["sheets"][0]["cells"] if cell}
    assert cells["numbers"]["state"] == "lacking"


def test_an_annotated_column_is_flagged_and_its_absence_is_told_apart():
    rows, labels = ponds.applicants()
    models, concepts = (
        {"old": ponds.judge(6.0), "new": ponds.judge(0.0)},
        ics.Annotations(rows, rows[["form", "city"]], labels),
    )
    widget = ics.audit(models, rows, concepts, labels, bootstraps=20, progress=False)
    first, own = widget.result.findings.iloc[0], rows[labels == 0]
    with_it, without = (
        models["old"](torch.tensor(one.to_numpy()).float()).softmax(1)[:, 0] for one in (own, own.assign(form=0))
    )
    assert (first.model, first.target, first.concept, first.evidence, first.shortcut) == (
        "old",
        0,
        "form",
        "adjusted",
        True,
    )
    assert first.effect == pytest.approx((with_it - without).mean().item(), abs=0.05)
    assert widget.result.findings.query("shortcut").concept.tolist() == ["form", "form (the column)"]
    assert widget.result.differences.change[0, "form"] == "gone"
    state = state_of(widget)
    accepted, refused = (sheet["cells"][state["columns"].index("form")] for sheet in state["sheets"][:2])
    others = rows[labels == 1]
    lacking, having = (
        models["old"](torch.tensor(one.to_numpy()).float()).softmax(1)[:, 1] for one in (others, others.assign(form=1))
    )
    assert accepted["absent"] is None and refused["effect"] == 0
    assert refused["absent"] == pytest.approx((lacking - having).mean().item(), abs=0.05)
    assert "its absence raises class 1" in widget.result.overview.reading["old", 1, "form"]


def test_a_table_with_no_concepts_has_each_column_drawn_from_the_other_classes():
    rows, labels = ponds.applicants(40)
    overview = ics.audit(ponds.judge(6.0), rows, labels=labels, n=2, thorough=True, progress=False).result.overview
    assert overview.effect["model", 0, "form"] > 0.15 and overview.effect["model", 0, "city"] == 0


def test_given_concepts_get_the_numbers_of_each_class_alone_corrected_over_the_whole_table():
    (examples, labels, _), net = ponds.pictures(10), ponds.old()
    stamps, plain = marks.pictures(12, 1, [marks.RED])[0], marks.pictures(30, 2, [])[0]
    concepts = {"stamp": ics.Edit([ponds.without_stamp(one) for one in examples]), "colour": ics.edits.Greyscale()}
    shared = {"negatives": plain, "bootstraps": 8, **ponds.OPTIONS}
    result = ics.audit(net, examples, concepts | {"red": stamps}, labels, **shared).result
    explainer = ics.ConceptExplainer(net, concepts | {"stamp": ponds.without_stamp, "red": stamps}, **shared)
    alone = [explainer.explain(examples[10 * i : 10 * i + 10], target=i, correction="none") for i in (0, 1)]
    expected = pd.concat([one.summary for one in alone])
    assert list(result.overview) == list(expected) and result.overview.index.names == ["model", "target", "concept"]
    for column in ("effect", "effect_low", "effect_high", "ics", "p_value"):
        np.testing.assert_allclose(result.overview[column], expected[column], atol=1e-6)
    np.testing.assert_allclose(result.overview.p_adjusted, kit.holm(expected.p_value))


def test_effects_are_corrected_over_the_whole_table():
    (examples, labels, _), net = ponds.pictures(8, on_whales=6), ponds.old()
    edits = {"stamp": ponds.without_stamp, "colour": ics.edits.Greyscale()}
    alone = [
        ics.intervene(net, examples[8 * target : 8 * target + 8], edits, target, correction="none", **ponds.OPTIONS)
        for target in (0, 1)
    ]
    raw = np.concatenate([result.summary.p_adjusted for result in alone])
    expected = kit.holm(raw).reshape(2, 2)
    assert (expected.ravel() > raw + 0.01).sum() >= 2
    result = ics.audit(net, examples, edits, labels, **ponds.OPTIONS).result
    for target, p_values in enumerate(expected):
        widget = ics.ConceptWidget(result.of_class(target))
        for name, p in zip(edits, p_values, strict=True):
            assert f"(p = {p:.3f} for its effect)" in effect_sentences(widget, name)


def test_mistakes_equal_counts_made_by_hand():
    result, (examples, labels, has) = ponds.compared().result, ponds.pictures(on_whales=5)
    predicted = ponds.old()(torch.stack([ics.datasets.to_tensor(one) for one in examples])).argmax(1).numpy()
    matrix = result.confusion.examples["old"].unstack(fill_value=0).to_numpy()
    assert matrix.tolist() == confusion_matrix(labels, predicted).tolist() == [[32, 8], [5, 35]]
    # Whales that are taken for frogs have a concept and a cue that were found in the frogs.
    for cell, concept, counts in (
        ((0, 1), "concept 1 of old", [8, 0, 32, 32]),
        ((0, 1), "the mark on frog", [8, 0, 32, 32]),
        ((1, 0), "concept 1 of old (found in frog)", [5, 5, 35, 0]),
        ((1, 0), "the mark on frog", [5, 5, 35, 0]),
    ):
        row = result.mistakes.loc[("old", *cell, concept)]
        assert row.iloc[:4].tolist() == counts
        exact = fisher_exact([[counts[1], counts[0] - counts[1]], [counts[3], counts[2] - counts[3]]]).pvalue
        assert exact <= row.p_adjusted <= 2 * exact * len(result.mistakes.loc[("old", *cell)]) * 1.001
    worst = result.groups.iloc[0]
    assert (worst.model, worst.target, worst.present, worst.examples, worst.accuracy) == (
        "old",
        0,
        False,
        (~has[:40]).sum(),
        0,
    )
    assert worst.accuracy_high == pytest.approx(1.96**2 / (8 + 1.96**2), abs=1e-4)  # Wilson's, for none of eight
    gain = result.accuracy_differences.loc[0]
    assert (gain["first"], gain.second, gain.difference) == (0.8, 1, 0.2) and gain.p_adjusted == pytest.approx(
        2 * 2 / 2**8
    )


def test_a_region_follows_another_preprocess():
    """The second model sees the picture mirrored, with its top quarter cut off, and at twice the size."""

    def other(picture):
        return ics.datasets.to_tensor(ImageOps.mirror(picture.crop((0, 4, 16, 16))).resize((32, 24), 0))

    second = kit.seeded(lambda: torch.nn.Sequential(torch.nn.AvgPool2d(2), ponds.old()))
    both = {"a": ics.datasets.to_tensor, "b": other}
    result = ponds.audit({"a": ponds.old(), "b": second}, n=20, preprocess=both).result
    expected = np.kron(ponds.STAMP[4:, ::-1], np.ones((2, 2), bool))
    for owner, model, stamp in (("a", "b", expected), ("b", "a", ponds.STAMP)):
        name, own = f"concept 1 of {owner}", result.of_class(0, model)
        assert (ics.ConceptWidget(own).found.region(0, name) == stamp).all()
        index, effect = next(iter(own.local.effect.xs(name, level="concept")[:16].dropna().items()))
        x, net = both[model](ponds.pictures(20)[0][index]), second if model == "b" else ponds.old()
        assert effect == pytest.approx(
            marks.probability(net, x) - marks.probability(net, marks.covered(x, stamp)), abs=1e-5
        )


def test_a_region_that_cannot_be_placed_gets_no_number():
    both = {"a": ics.datasets.to_tensor, "b": lambda picture: ics.datasets.to_tensor(picture).transpose(1, 2)}
    result = ponds.audit({"a": ponds.old(), "b": ponds.old()}, n=10, preprocess=both).result
    assert np.isnan(result.overview.effect["b", 0, "concept 1 of a"])
    assert "its region cannot be placed here" in " ".join(result.not_tested)


def test_concepts_from_discover_are_tested_on_both_models():
    examples, old = ponds.pictures()[0], ponds.old()
    found = ics.discover(old, examples[:40], 3, target=0, **ponds.OPTIONS)
    name = found.summary.index[0]
    result = ponds.audit({"old": old, "new": ponds.new()}, {"stamp": found[name]}).result
    assert result.overview.effect["old", 0, "stamp"] == pytest.approx(found.summary.effect[name])
    assert result.findings.shortcut[0] and result.differences.change[0, "stamp"] == "gone"
    with pytest.raises(ValueError, match="found in a model that is not in this audit"):
        ponds.audit(ponds.new(), found)


def test_a_stopped_test_is_never_called_clear_and_thorough_stops_none():
    model = torch.nn.Sequential(kit.Costly(2e9, 2000), *ponds.old())
    quick, thorough = (ponds.audit(model, correction="none", alpha=0.2, thorough=flag) for flag in (False, True))
    sheets = state_of(quick)["sheets"]
    cells = [(sheet["target"], cell) for sheet in sheets for cell in filter(None, sheet["cells"] + sheet["found"])]
    glanced = [(target, cell) for target, cell in cells if cell["state"] == "glance"]
    assert glanced
    findings = set(zip(quick.result.findings.target, quick.result.findings.concept, strict=True))
    assert not any(cell["shortcut"] or (target, cell["concept"]) in findings for target, cell in glanced)
    sentence = f"{len(glanced)} of its {len(quick.result.overview)} tests were stopped early"
    assert sentence in " ".join(quick.result.not_tested)
    assert "stopped early" not in " ".join(thorough.result.not_tested)
    large = [result.findings[result.findings.effect.abs() > 0.4] for result in (quick.result, thorough.result)]
    assert large[0].concept.tolist() == large[1].concept.tolist() != []
