"""Leaking columns, against models whose workings are known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import icswidget as ics
from tests.audit.letters import NAMES, as_probabilities, audit, flags, lender, loans
from tests.widgets import front

ON = (np.arange(400) % 2 == 1) & (np.random.default_rng(1).random(400) < 0.7)
NOISE = np.random.default_rng(2).normal(size=400)
DAY = pd.Timestamp("2020-01-01")


@pytest.mark.parametrize(
    ("values", "is_on", "words"),
    [
        (ON.astype(int), lambda x: x == 1, "is 1 in"),
        (ON, lambda x: x, "is True in"),
        (pd.Categorical(np.where(ON, "closed", "none")), lambda x: x == "closed", "is closed in"),
        (np.where(ON, 9 + NOISE, 0), lambda x: x > 0, "is other than 0 in|is at least"),
        (np.where(ON, NOISE, np.nan), pd.notna, "is filled in in"),
        (pd.array(np.where(ON, None, np.arange(400) % 5), "Int64"), pd.isna, "is missing in"),
        (DAY + pd.to_timedelta(np.arange(400) % 30 + 90 * ON, "D"), lambda x: x > "2020-03-01", "is at least 2020-0"),
    ],
    ids=["flag", "truth value", "category", "amount", "present", "missing", "date"],
)
def test_a_column_that_gives_a_class_away_is_the_first_flag(values, is_on, words):
    rows, labels = loans()
    found = flags(audit(lender(lambda rows: 20 * is_on(rows.late) - 10), rows.assign(late=values), labels))
    first = found.iloc[0]
    assert (first.concept, first.kind, first.target) == ("late", "column", 1) and (found.concept == "late").sum() == 1
    # All the bad rows are right, and the good ones that have it. Its swap flips 0.7 of the first and all the second.
    share = ON.sum() / 200
    assert first.flipped == pytest.approx((2 * share - share * (1 - share)) / (1 + share), abs=0.03)
    assert (
        found.reading.str.contains(f"(?:{words})").iloc[0] and f"{share:.0%} of the examples of good" in first.reading
    )


def test_copies_of_a_leak_are_swapped_together():
    rows, labels = loans()
    model = lender(lambda rows: 20 * (rows.a + rows.b + rows.c) - 30)
    found = flags(audit(model, rows.assign(a=labels, b=labels, c=labels), labels))
    assert found[["concept", "flipped"]].to_numpy().tolist() == [["a, b and c", 1]]


def test_a_rare_class_is_tested_and_a_rarer_one_is_counted():
    rows, _ = loans()
    labels = np.repeat([0, 1, 2], [386, 12, 2])

    def model(rows):
        return np.column_stack([0.9 - 0.8 * rows.late, 0.05 + 0.8 * rows.late, 0.05 + 0 * rows.late])

    with pytest.warns(UserWarning, match=r"too few examples to audit class 2 \(2 examples\)"):
        result = audit(model, rows.assign(late=(labels == 1) * 1), labels, class_names=None).result
    assert result.accuracy.right.tolist() == [386, 12, 0] and result.settings["complete"]
    assert result.findings[["concept", "shortcut"]].to_numpy().tolist() == [["late", True]]


def test_missing_values_are_a_cue_of_their_own():
    rows, labels = loans()
    rows = rows.assign(late=np.where(ON, np.nan, NOISE))
    relying, ignoring = (
        audit(lender(extra), rows, labels).result.findings
        for extra in (lambda rows: 20 * rows.late.isna() - 10, lambda rows: 0)
    )
    assert relying.query("shortcut").concept.tolist() == ["late", "missing values in late"]
    assert not ignoring.concept.str.contains("late").any()


def test_honest_columns_are_ranked_by_their_flips_and_not_flagged():
    rows, labels = loans(width=5)
    findings = audit(lender(lambda rows: rows.x1), rows, labels).result.findings
    assert findings.concept[0] == "x1" and set(findings.concept) <= {"x0", "x1", "x2"}
    assert findings.flipped.is_monotonic_decreasing and not findings.shortcut.any()


def test_columns_that_act_together_lead_with_their_flips():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.choice([-1, 1], (400, 4)), columns=[*"abcd"])
    widget = audit(lambda rows: as_probabilities(5 * rows.a * rows.b), rows, rows.a == rows.b)
    findings = widget.result.findings
    assert sorted(findings.concept) == ["a", "b"] and not findings.shortcut.any()
    assert findings.accuracy_without.tolist() == pytest.approx([0.5, 0.5], abs=0.1)
    assert findings.reading.str.contains("accuracy from 100% to").all()


@pytest.mark.parametrize(("width", "place"), [(60, 59), (330, 231)])
def test_no_column_of_a_wide_table_is_left_out_for_its_place(width, place):
    rows, labels = loans(width=width)
    rows[f"x{place}"] = ON.astype(float)
    model = lender(lambda rows: 20 * rows[f"x{place}"] - 10)
    widget = audit(model, rows, labels, concepts={"none": ics.edits.SetColumn("x5", 0)} if width > 100 else None)
    assert flags(widget).concept.tolist() == [f"x{place}"]
    assert f"All {width} columns were swapped" in " ".join(widget.result.not_tested)


def test_rows_in_an_array_give_the_findings_of_their_table():
    rows, labels = loans()
    values = rows.assign(late=ON * 1.0).to_numpy()
    model = HistGradientBoostingClassifier(max_iter=20).fit(values, labels)
    first, second = (audit(model, given, labels).result.findings.iloc[0] for given in (values, pd.DataFrame(values)))
    assert first.concept == second.concept == "column 3" and first.shortcut and second.shortcut
    assert first.flipped == pytest.approx(second.flipped, abs=0.05)


def test_a_leak_of_one_class_among_several_stands_once_for_that_class():
    labels = np.arange(600) % 3
    rows = pd.DataFrame({"size": labels + np.random.default_rng(0).normal(0, 0.9, 600), "late": labels == 1})

    def model(rows):
        scores = np.column_stack([1 - rows["size"], 20 * rows.late - 10, rows["size"] - 1])
        return np.exp(scores) / np.exp(scores).sum(1, keepdims=True)

    found = flags(audit(model, rows, labels, class_names=None)).query("concept == 'late'")
    assert found[["target", "flipped"]].to_numpy().tolist() == [[1, 1]]


def test_a_column_is_never_said_to_hold_up_the_class_that_lacks_it(tmp_path):
    rows, labels = loans()
    rows = rows.assign(stamp=1 - labels)
    widget = audit(lender(lambda rows: 10 - 20 * rows.stamp), rows, labels)
    (card,) = front.state_of(widget)["findings"]
    assert card["title"] == "The column \u201cstamp\u201d may leak the answer" and flags(widget).target.tolist() == [0]
    assert f"It is 1 in 100% of the examples of {NAMES[0]}, and 0% of the others." in card["more"]
    assert [card["swapped"][0][side]["pieces"] for side in ("before", "after")] == [
        [["stamp = ", False], [value, True]] for value in "10"
    ]
    assert widget.result.overview.reading["model", 1, "stamp"].startswith(
        "With stamp drawn from other classes, good falls"
    )
    widget.result.save(tmp_path / "audit.ics")
    assert repr(ics.load(tmp_path / "audit.ics")) == repr(widget.result) and front.follows_the_protocol(widget)


def test_an_edit_that_sets_a_column_says_so_and_says_which_rows_it_counts():
    rows, labels = loans()
    rows = rows.assign(late=ON * 1)
    concepts = {"made late": ics.edits.SetColumn("late", 1), "not late": ics.edits.SetColumn("late", 0)}
    findings = audit(lender(lambda rows: 20 * rows.late - 10), rows, labels, concepts=concepts).result.findings
    readings = findings.set_index(["concept", "target"]).reading
    assert readings["made late", 0].startswith("The edit \u201cmade late\u201d (late set to 1) lowers")
    counted = f"Accuracy on the {ON.sum()} of 200 examples that the edit changes is 100% as given, and 0% after"
    assert counted in readings["not late", 1] and not readings.str.contains("(?i)without").any()
