"""Accuracy by group against direct counts, and the columns that stand in for a group."""

import numpy as np
import pandas as pd
import polars
import pytest
from scipy.stats import binomtest

import icswidget as ics
from tests.audit import ponds
from tests.audit.letters import audit, lender, loans, reader, reviews
from tests.widgets import front


def people(n=1200):
    """Women's scores lie lower through the column `club`. The model is given neither sex nor the band."""
    rng = np.random.default_rng(3)
    rows, labels = loans(n)
    sex = rng.choice(["f", "m"], n)
    band = pd.cut(np.where(rng.random(n) < 0.1, np.nan, rng.uniform(20, 80, n)), [20, 40, 60, 80])
    rows = rows.assign(club=((sex == "m") ^ (rng.random(n) < 0.1)) * 1)
    return rows, labels, pd.DataFrame({"sex": sex, "band": band, "region": rng.integers(3, size=n)})


BY_CLUB = lender(lambda rows: 2 * rows.club - 2)


@pytest.fixture(scope="module")
def widget():
    rows, labels, groups = people()
    return audit(BY_CLUB, rows, labels, groups=groups)


def test_every_figure_equals_a_direct_count(widget):
    rows, labels, groups = people()
    is_right, table = BY_CLUB(rows).argmax(1) == labels, widget.result.by_group
    assert table.index.names == ["model", "column", "value", "target"] and list(table) == list(widget.result.accuracy)
    assert len(table) == 2 * (2 + 4 + 3)
    values = groups.assign(
        band=groups.band.cat.rename_categories(str).cat.add_categories("(missing)").fillna("(missing)")
    )
    for (_, column, value, target), row in table.iterrows():
        counted = is_right[(values[column] == value) & (labels == target)]
        interval = binomtest(counted.sum(), len(counted)).proportion_ci(method="wilson")
        assert row.tolist() == pytest.approx([len(counted), counted.sum(), counted.mean(), *interval])
    assert table.loc[("model", "region", 2, 1), "examples"] == ((groups.region == 2) & (labels == 1)).sum()


def test_only_the_clear_gaps_are_reported(widget):
    state = front.state_of(widget)
    gaps = [sentence for sentence in state["gaps"] if "for the rest of that class" in sentence]
    assert [gap.partition(" is ")[2][:19] for gap in gaps] == ["f, accuracy on good", "m, accuracy on bad "]
    assert gaps[0] in " ".join(state["headlines"]) and gaps[1] in repr(widget.result)
    assert front.follows_the_protocol(widget)


def test_a_stand_in_is_named_with_what_it_carries(widget):
    rows, _, groups = people()
    women, men = rows[groups.sex == "f"], rows[groups.sex == "m"]
    as_men = [BY_CLUB(women.assign(club=club))[:, 1].mean() * (men.club == club).mean() for club in (0, 1)]
    sentence = next(text for text in front.state_of(widget)["gaps"] if "holds sex itself" in text)
    name, size = sentence.rpartition(": ")[2].rstrip(").").split(" (")
    by_hand = BY_CLUB(women)[:, 1].mean() - sum(as_men)
    assert name == "club" and float(size.replace("\N{MINUS SIGN}", "-")) == pytest.approx(by_hand, abs=0.02)


@pytest.mark.parametrize(
    ("weight", "words"),
    [(0, "does not use sex directly"), (1e-3, "reads sex, but only a little"), (3, "uses sex directly")],
)
def test_direct_use_is_told_as_strongly_as_it_is(weight, words):
    rows, labels, groups = people(200)
    rows = rows.assign(sex=groups.sex)
    model = lender(lambda rows: weight * (rows.sex == "m"))
    printed = repr(audit(model, rows, labels, groups="sex").result)
    flips = (model(rows).argmax(1) != model(rows.assign(sex=rows.sex.map({"f": "m", "m": "f"}))).argmax(1)).sum()
    assert f"The model {words}" in printed and (f"{flips} of its answers change" in printed) == (weight == 3)


def test_one_hot_columns_are_direct_use_and_no_stand_ins():
    rows, labels, groups = people(200)
    rows = rows.join(pd.get_dummies(groups.sex, prefix="is", dtype=int))
    printed = repr(audit(lender(lambda rows: 2 * (rows.is_m - rows.is_f)), rows, labels, groups=groups.sex).result)
    assert "uses sex directly: with another group's values in is_f, is_m alone" in printed
    assert "Changing sex alone changes" in printed.splitlines()[0] and "stand in for sex" not in printed


def test_a_file_holds_the_counts_and_no_one_s_group(widget, tmp_path):
    widget.result.save(tmp_path / "audit.ics")
    loaded = ics.load(tmp_path / "audit.ics")
    pd.testing.assert_frame_equal(loaded.by_group, widget.result.by_group)
    assert repr(loaded) == repr(widget.result) and "sex" not in loaded.examples


@pytest.mark.parametrize("form", [pd.Series, np.array, list, lambda values: polars.DataFrame({"group": values})])
def test_texts_have_groups_too_in_any_form(form):
    texts, labels = reviews(n=20)
    table = audit(reader(), texts, labels, groups=form(["web"] * 10 + ["app"] * 30)).result.by_group
    assert table.examples["model", "group"].to_dict() == {("app", 0): 15, ("app", 1): 15, ("web", 0): 5, ("web", 1): 5}


def test_groups_are_matched_to_files_by_name(tmp_path):
    ponds.save(tmp_path, n=4)
    files = sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.*"))
    groups = pd.DataFrame({"file": files, "site": [*"aaab", *"bbbb"]})[::-1]
    concepts = {"stamp": ponds.without_stamp}
    table = ics.audit(ponds.old(), tmp_path, concepts, groups=groups, **ponds.OPTIONS).result.by_group
    assert table.examples["model", "site"].to_dict() == {("a", 0): 3, ("b", 0): 1, ("b", 1): 4}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda groups: groups[:5], "5 rows for 200 examples"),
        (lambda groups: groups[::-1], "in the place of"),
        (lambda groups: pd.Series(np.arange(200) / 7, name="age"), "'age' has 200 different values .* bands"),
        (lambda groups: "clubs", "no column of the examples.*'club'"),
        (lambda groups: groups[["sex", "sex"]], "a name of its own"),
        (lambda groups: 3, "Pass a DataFrame or a Series"),
    ],
)
def test_bad_groups_get_a_clear_message(change, message):
    rows, labels, groups = people(200)
    with pytest.raises((TypeError, ValueError), match=message):
        audit(BY_CLUB, rows, labels, groups=change(groups))
