"""The answer to "Why this mistake?" is that of `compare` with `versus`, with what the example has."""

import re

import numpy as np
import pytest

import icswidget as ics
from tests.audit import letters, ponds
from tests.discovery import marks
from tests.widgets.front import ask

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same_maps(reasons, compared):
    expected = ask(compared, "scene", of=0)["value"]
    np.testing.assert_allclose(reasons["explained"]["maps"]["heat"], expected["maps"]["heat"], atol=1e-4)
    assert reasons["explained"]["advice"]["verdict"] == expected["advice"]["verdict"]


def test_in_explore_an_example_with_no_label_is_set_against_the_class_on_show():
    net, pictures = marks.model(), marks.pictures(40)[0]
    widget = marks.widget(net, target=1)
    reasons = ask(widget, "why", of=3)["value"]
    options = {**marks.OPTIONS, "target": None}
    assert_same_maps(reasons, ics.compare(net, [pictures[3]], versus="other", **options))
    first = reasons["traits"][0]
    assert first["title"].startswith(marks.named(widget.found, marks.pictures(40)[1][marks.RED]))
    assert re.fullmatch(r"without it, other goes from 0\.\d\d to 0\.88", first["words"])  # which is the bias alone


def test_in_an_audit_a_row_is_filled_from_the_others_and_names_the_leak():
    rows, labels = letters.loans(120)
    rows["stamp"] = labels ^ (rows.index % 14 == 0)
    model = letters.lender(lambda rows: 12 * rows.stamp - 6)
    widget = letters.audit(model, rows, labels)
    reasons = ask(widget, "why", of=[0, 0])["value"]
    options = {"background": rows, "class_names": letters.NAMES, "progress": False}
    assert_same_maps(reasons, ics.compare(model, rows[:1], versus="bad", **options))
    assert (reasons["traits"][0]["title"], reasons["traits"][0]["flagged"]) == ("stamp = 1", True)


def test_classes_that_are_numbers_and_labels_that_are_independent():
    rows, labels = letters.loans(60)
    widget = letters.audit(letters.lender(), rows, [str(2 - label) for label in labels], class_names=["2", "1"])
    wrong = int(np.flatnonzero(widget.result.of_class("1").examples.predicted == 0)[0])
    assert "class 2" in ask(widget, "why", of=[1, wrong], first=True)["value"]["explained"]["prediction"]
    several = marks.widget(output="multilabel")
    assert "poppy" in ask(several, "why", of=0, first=True)["value"]["explained"]["prediction"]


def test_it_needs_the_model_as_it_was():
    widget = ponds.audit(net := ponds.old(), {"stamp": ponds.without_stamp}, n=4)
    assert "no model" in ask(ics.AuditWidget(widget.result), "why", of=[0, 0])["error"]
    net[4].bias.data += 1
    assert "has changed" in ask(widget, "why", of=[0, 0])["error"]
