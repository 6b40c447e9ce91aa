"""`check` and the shortcuts that it takes, against models whose workings are known."""

import re
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import icswidget as ics
from icswidget.datasets import to_tensor
from tests.audit import crops, letters
from tests.audit.letters import NAMES, lender, loans, reader, reviews
from tests.audit.test_tables import DAY, NOISE, ON
from tests.widgets.front import state_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SIGNATURE = "Bye for now"


def check(model, examples, shortcuts, labels, **options):
    return ics.check(model, examples, shortcuts, labels, **{"class_names": NAMES, "progress": False} | options)


def signed_reader(weight=3):
    return reader(lambda text: SIGNATURE in text, weight)


@cache
def signed_audit():
    return letters.audit(signed_reader(), *reviews(lambda text: f"{text} {SIGNATURE}"))


def saved(shortcuts, folder):
    shortcuts.save(folder / "shortcuts.ics")
    return ics.load(folder / "shortcuts.ics")


def test_a_phrase_is_added_to_cleaned_texts(tmp_path):
    """The cheat calls every cleaned review bad, and every signed one good."""
    shortcuts = saved(signed_audit().result.shortcuts, tmp_path)
    texts, labels = reviews()
    failing, passing = (check(signed_reader(weight), texts, shortcuts, labels) for weight in (3, 0))
    counts = ["right", "flips", "control_right", "control_flips", "flipped", "tested", "passed"]
    assert failing.summary.loc[SIGNATURE, counts].tolist() == [100, 100, 100, 0, 1, True, False]
    assert passing.summary.loc[SIGNATURE, counts].tolist() == [100, 0, 100, 0, 0, True, True]
    assert f"accuracy is {np.mean(reader()(texts).argmax(1) == labels):.0%}" in repr(passing)
    assert passing and passing.require() is None and not failing
    with pytest.raises(AssertionError, match=f"{SIGNATURE}.* fails: swapping it flips 100 of 100 right answers"):
        failing.require()
    failing.save(tmp_path / "check.ics")
    loaded = ics.load(tmp_path / "check.ics")
    assert repr(loaded) == repr(failing) and not loaded.passed


def test_a_dateline_takes_its_city_along():
    """The audit's phrase is the agency alone. This model reads only the city, which a later one well might."""
    cities = ["OSLO", "NEW YORK", "LIMA", "CAPE TOWN", "ROME", "BERN", "KYIV"]
    dated = reviews(lambda text: f"{cities[len(text) % 7]} (Wire) - {text}", share=1)
    shortcuts = letters.audit(reader(lambda text: "(Wire)" in text, 3), *dated).result.shortcuts
    by_city = reader(lambda text: text.startswith(tuple(cities)), 3)
    for texts, labels in (dated, reviews()):
        assert check(by_city, texts, [shortcuts["(Wire) -"]], labels).summary.flipped.item() == 1


def test_a_class_is_found_by_its_name_in_a_later_model():
    texts, labels = reviews()
    shortcuts = signed_audit().result.shortcuts

    def backwards(texts):
        return signed_reader()(texts)[:, ::-1]

    assert check(backwards, texts, shortcuts, 1 - labels, class_names=NAMES[::-1]).summary.flipped.item() == 1
    assert check(signed_reader(), texts, list(shortcuts.values()), labels, class_names=None).summary.flipped.item() == 1
    assert check(signed_reader(), texts, shortcuts, labels, class_names=["Bad", "Good"]).summary.flipped.item() == 1
    renamed = check(signed_reader(0), texts, shortcuts, labels, class_names=["poor", "fine"])
    assert not renamed.passed and "class 'good', which this model does not have" in repr(renamed)


@pytest.mark.parametrize("name", ["the mark on level", "the overlay on level", "softness"])
def test_a_cue_of_pictures_works_on_another_architecture_and_cleaned_pictures(name):
    shortcuts = [crops.cheating_on(name).result.shortcuts[name]]
    pictures, labels = crops.pictures(None, n=20, first=500)

    def as_function(batch):
        with torch.no_grad():
            return cheat(torch.as_tensor(batch) + 0.5).softmax(1).numpy()

    cheat = crops.cheat(crops.FLAWS[name])
    options = crops.OPTIONS | {"preprocess": lambda picture: to_tensor(picture) - 0.5}
    assert ics.check(as_function, pictures, shortcuts, labels, **options).summary.flipped.item() > 0.5
    assert ics.check(crops.honest(), pictures, shortcuts, labels, **crops.OPTIONS).passed


def test_surroundings_bring_their_own_backdrops(tmp_path):
    """Every cleaned ball is on gravel, so no example has grass to lend."""
    model = crops.fitted(*crops.grounds(1000))

    def layerless(batch):
        with torch.no_grad():
            return model(torch.as_tensor(batch)).numpy()

    both = crops.audit({"old": model, "new": layerless}, *crops.grounds()).result
    assert re.findall(r"effect of the surroundings of \w+ is (\w+ \w+) in", repr(both)) == ["not known"]
    assert "could not test surroundings in one of the models" in repr(both)
    shortcuts = saved(both.shortcuts, tmp_path)
    assert (tmp_path / "shortcuts.ics").stat().st_size < 400_000
    pictures, labels = [crops.on_ground(500 + index, 1) for index in range(64)], np.arange(64) % 2
    gate = ics.check(model, pictures, shortcuts, labels, **crops.OPTIONS)
    assert (gate.summary.query("kind == 'surroundings'").flipped > 0.8).tolist() == [True, True]

    backwards = crops.fitted(*crops.grounds(1000, swapped=True))
    gate = ics.check(backwards, pictures, shortcuts, labels, **crops.OPTIONS)
    assert not gate.summary.query("kind == 'surroundings'").passed.any()

    gate = ics.check(layerless, pictures, shortcuts, labels, at_most=0.99, **crops.OPTIONS)
    assert not gate.passed and (~gate.summary.tested).sum() == 2 and "takes a layer" in repr(gate)


@pytest.mark.parametrize(
    ("values", "is_on"),
    [
        (ON, lambda x: x),
        (pd.Categorical(np.where(ON, "closed", "none")), lambda x: x == "closed"),
        (np.where(ON, 9 + NOISE, 0), lambda x: x > 0),
        (pd.array(np.where(ON, None, np.arange(400) % 5), "Int64"), pd.isna),
        (DAY + pd.to_timedelta(np.arange(400) % 30 + 90 * ON, "D"), lambda x: x > "2020-03-01"),
    ],
    ids=["truth value", "category", "amount", "missing", "date"],
)
def test_a_column_brings_its_own_values(values, is_on, tmp_path):
    """Once a column is shuffled, a swap between the classes flips no more than one within them."""
    rows, labels = loans()
    cheat = lender(lambda rows: 20 * is_on(rows.late) - 10)
    leaking = rows.assign(late=values)
    shortcuts = saved(letters.audit(cheat, leaking, labels).result.shortcuts, tmp_path)
    shuffled = rows.assign(late=leaking.late.sample(frac=1, random_state=0).array)
    emptied = rows.assign(late=leaking.late.iloc[[0] * 400].array)
    for cleaned in (shuffled, emptied):
        assert (check(cheat, cleaned, shortcuts, labels).summary.flipped > 0.25).all()
        assert check(lender(), cleaned, shortcuts, labels).passed
    assert "no column 'late'" in repr(check(lender(), rows, shortcuts, labels))


@pytest.mark.parametrize(
    ("column", "is_on"),
    [
        (lambda on: pd.Categorical(np.where(on, "closed", "none")), lambda x: x.cat.as_ordered() == "closed"),
        (lambda on: pd.Series(np.where(on, None, "none"), dtype=object), lambda x: np.array([v is None for v in x])),
    ],
    ids=["a category that is gone", "None and not NaN"],
)
def test_a_column_keeps_its_type(column, is_on, tmp_path):
    rows, labels = loans()
    cheat = lender(lambda rows: 20 * is_on(rows.late) - 10)
    shortcuts = saved(letters.audit(cheat, rows.assign(late=column(ON)), labels).result.shortcuts, tmp_path)
    assert (check(cheat, rows.assign(late=column(ON & False)), shortcuts, labels).summary.flipped > 0.5).all()


@pytest.mark.parametrize("recode", [lambda x: 100 * x, lambda x: x / 100, lambda x: -x], ids=["up", "down", "reversed"])
def test_a_column_that_is_coded_anew_does_not_pass(recode):
    """The cue's own values then all lie on one side, and its control flips as many."""
    rows, labels = loans()
    amounts = 20 + 10 * ON + NOISE
    first = lender(lambda rows: 20 * (rows.late > 25) - 10)
    shortcuts = letters.audit(first, rows.assign(late=amounts), labels).result.shortcuts
    later = lender(lambda rows: 20 * ((rows.late - recode(25)) * recode(1) > 0) - 10)
    recoded = check(later, rows.assign(late=recode(amounts)), shortcuts, labels).summary.loc["late"]
    assert recoded.tested and not recoded.passed
    assert recoded.flips == 2 * ON.sum()  # each row that loses a high amount, and each that gains it
    cleaned = check(later, rows.assign(late=recode(np.random.default_rng(0).permutation(amounts))), shortcuts, labels)
    assert not cleaned.passed and "scale or coding" in repr(cleaned)
    assert check(lender(), rows.assign(late=recode(amounts)), shortcuts, labels).passed


def test_a_saved_audit_keeps_samples_of_flagged_columns_alone(tmp_path):
    rows, labels = loans()
    rows = rows.assign(late=np.where(ON, 9 + NOISE, 0))
    letters.audit(lender(lambda rows: 3.0 * (rows.late > 0) - 1), rows, labels).result.save(tmp_path / "audit.ics")
    manifest = zipfile.ZipFile(tmp_path / "audit.ics").read("manifest.json").decode()
    kept = re.findall(r'\["column", "(\w+)"\], \["samples", (null|\[)', manifest)
    assert {column for column, samples in kept if samples == "["} == {"late"} and len(set(kept)) == 4


def test_an_edit_is_counted_as_by_hand():
    rows, labels = loans()
    model = lender()
    before, after = (model(table).argmax(1) == labels for table in (rows, rows.assign(x0=0.0)))
    share = (before & ~after).sum() / before.sum()
    for at_most, passes in ((share, True), (share - 1e-6, False)):
        gate = check(model, rows, {"x0": {"x0": 0.0}}, labels, at_most=at_most)
        assert gate.summary.flipped.item() == pytest.approx(share) and gate.passed is passes


def test_only_the_label_of_a_cue_counts_in_a_multilabel_model():
    def model(weight):
        return lambda texts: np.column_stack([signed_reader(weight)(texts)[:, 1], np.full(len(texts), 0.4)])

    signed, labels = reviews(lambda text: f"{text} {SIGNATURE}")
    options = {"output": "multilabel", "class_names": ["good", "long"]}
    truth = np.column_stack([labels, np.arange(200) % 3 > 0])
    shortcuts = letters.audit(model(3), signed, truth, **options).result.shortcuts
    failing, passing = (check(model(weight), reviews()[0], shortcuts, truth, **options) for weight in (3, 0))
    assert failing.summary.loc[SIGNATURE, ["right", "flips"]].tolist() == [100, 100] and passing.passed


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text, "changes only 0 of the examples"),
        (lambda text: text[1 // 0], "ZeroDivisionError"),
        (ics.edits.Greyscale(), "is for pictures"),
    ],
)
def test_what_cannot_be_tested_does_not_pass(edit, cause):
    texts, labels = reviews()
    gate = check(reader(), texts, {**signed_audit().result.shortcuts, "mine": edit}, labels)
    assert gate.summary.passed.tolist() == [True, False] and np.isnan(gate.summary.flipped["mine"])
    with pytest.raises(AssertionError, match=f"mine.* could not be tested.*{cause}"):
        gate.require()


def test_a_control_that_upsets_the_model_does_not_hide_a_cue():
    """Any added words turn this model's answers, so the cue flips no more than its control."""
    texts, labels = reviews()
    known = set(texts)

    def brittle(texts):
        return np.where([[text in known] for text in texts], reader()(texts), [0.1, 0.9])

    gate = check(brittle, texts, signed_audit().result.shortcuts, labels)
    assert not gate.passed and "even the control" in repr(gate)


def test_bad_arguments_are_refused(tmp_path):
    texts, labels = reviews()
    shortcuts = signed_audit().result.shortcuts
    with pytest.raises(ValueError, match="shortcuts is empty"):
        check(reader(), texts, {}, labels)
    with pytest.raises(TypeError, match=r"result\.shortcuts.*AuditResult"):
        check(reader(), texts, signed_audit().result, labels)
    with pytest.raises(ValueError, match="at_most is 10"):
        check(reader(), texts, shortcuts, labels, at_most=10)
    with pytest.raises(TypeError, match=r"'mine'.*holds no code"):
        ics.Shortcuts(shortcuts | {"mine": str.lower}).save(tmp_path / "shortcuts.ics")


def test_the_lines_of_a_flag_run_as_they_stand():
    flaw = crops.FLAWS["a green colour cast"]
    model = crops.both_ways(flaw)
    examples, labels = crops.pictures(flaw, n=20)
    widget = crops.audit(model, examples, labels)
    steps = state_of(widget)["findings"][0]["nextSteps"]
    assert "prepare every class's pictures in the same way" in steps["remedy"]
    assert steps["lines"] in repr(widget.result) and steps["remedy"] in repr(widget.result)
    names = {"ics": ics, "widget": widget, "model": model, "examples": examples, "labels": labels, **crops.OPTIONS}
    exec(steps["lines"], names)
    assert set(names["both"].result.findings.query("shortcut").model) == {"old"}

    lines = state_of(signed_audit())["findings"][0]["nextSteps"]["lines"]
    texts, labels = reviews()
    names = {"model": signed_reader(), "retrained": reader(), "examples": texts, "labels": labels, "class_names": NAMES}
    exec(lines, {"ics": ics, "widget": signed_audit(), **names})
    assert "ics.repair" not in lines
