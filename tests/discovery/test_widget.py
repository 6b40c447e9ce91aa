import io
import time

import numpy as np
import pandas as pd
import pytest
import torch

import icswidget as ics
from tests import kit
from tests.discovery import marks
from tests.discovery.marks import named
from tests.widgets.front import ask, follows_the_protocol, outdated, send, state_of

PICTURES, MASKS = marks.pictures(40)
EDITS = ["colour", "fine texture", "overall shape", "the border"]


def test_with_no_concepts_they_are_found_and_the_ready_made_edits_stand_beside_them():
    widget, found = marks.widget(), marks.discover()
    summary = widget.result.summary
    assert list(summary.index) == [*found, *EDITS] and widget.example is None
    np.testing.assert_allclose(summary.effect[:4], found.summary.effect)
    grey = ics.intervene(marks.model(), PICTURES, {"colour": ics.edits.Greyscale()}, **marks.OPTIONS)
    assert summary.effect["colour"] == pytest.approx(grey.summary.effect["colour"], abs=1e-6)
    assert follows_the_protocol(widget) and all("value" in ask(widget, op, of=0) for op in ("detail", "order"))
    table = pd.read_csv(io.StringIO(ask(widget, "csv")["value"]))
    np.testing.assert_allclose(table.control[:4], found.summary.control)
    assert list(table.effect_verdict[:4]) == list(found.summary.verdict)
    with pytest.raises(TypeError, match="either n or the concepts"):
        ics.explore(marks.model(), PICTURES, found, n=3)


def test_naming_keeping_dropping_and_another_class_need_no_pass_over_a_covered_example():
    passes = []
    widget = marks.widget(kit.Then(marks.model(), lambda logits: passes.append(len(logits)) or logits))
    red, effect = widget.result.summary.index[0], widget.result.summary.effect.iloc[0]
    passes.clear()
    ask(widget, "rename", name=red, to="red")
    ask(widget, "keep", name="red")
    ask(widget, "remove", name=list(widget.found)[-1])
    widget.target = 1
    assert sum(passes) < 20  # those that watch for a change in the model
    assert list(widget.kept) == ["red"] and len(widget.found) == 3
    assert widget.found.summary.effect["red"] == pytest.approx(-effect, abs=1e-6)


def test_a_merged_concept_is_covered_as_one_and_a_kept_one_outlasts_a_new_search():
    widget = marks.widget(net := marks.model((12, 12, 0), -3))
    red, green = (named(widget.found, masks) for masks in MASKS[:2])
    assert "found together" in ask(widget, "merge", names=[red, "colour"])["error"]
    ask(widget, "merge", names=[red, green])
    found, both = widget.found, MASKS[0] | MASKS[1]
    assert named(found, both) == red and green not in found and found.summary.verdict[red] == "raises"
    x = {index: ics.datasets.to_tensor(PICTURES[index]) for index in np.flatnonzero(found.examples.held_out)}
    falls = [marks.probability(net, one) - marks.probability(net, marks.covered(one, both[i])) for i, one in x.items()]
    assert found.summary.effect[red] == pytest.approx(np.mean(falls), abs=1e-5)
    ask(widget, "keep", name=red)
    ask(widget, "find", count=2)
    assert len(widget.found) == 3 and named(widget.found, both) == red and widget.explainer.concepts[3:] == EDITS
    others = ics.explore(net, marks.pictures(12, 9)[0], widget.kept, **marks.OPTIONS).found
    assert others.examples.held_out.all() and others.summary.verdict[red] == "raises"


def test_concepts_show_before_their_checks_and_a_cancelled_search_changes_nothing(tmp_path):
    (go := tmp_path / "go").touch()
    widget = marks.widget(marks.waiting_for(go), n=2)
    before, names = widget.result, widget.explainer.concepts
    go.unlink()
    answer, deadline = send(widget, "find", count=3), time.monotonic() + 30
    while not state_of(widget)["partial"] and time.monotonic() < deadline:
        time.sleep(0.02)
        ask(widget, "poll")
    rows = state_of(widget)["rows"][:3]
    assert all(row["found"]["best"] and row["effect"]["value"] is None for row in rows)
    assert {i for row in rows for i in row["found"]["best"]} == {item["index"] for item in state_of(widget)["items"]}
    ask(widget, "cancel")
    go.touch()
    assert answer()["cancelled"] and not state_of(widget)["partial"]
    assert widget.result is before and widget.explainer.concepts == names


def test_pasting_is_offered_where_there_are_other_classes():
    assert not state_of(marks.widget())["finding"]["paste"]
    others = marks.pictures(12, 1, [marks.BLUE])[0]
    widget = marks.widget(negatives=others)
    assert state_of(widget)["finding"]["paste"]
    ask(widget, "paste")
    np.testing.assert_allclose(widget.found.summary.pasted, marks.discover(paste_onto=others).summary.pasted)
    assert (
        "Pasted onto 12 examples" in state_of(widget)["rows"][0]["reading"] and not state_of(widget)["finding"]["paste"]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_after_retraining_the_concepts_are_found_again():
    widget = marks.widget(net := marks.model())
    net[4].weight.data = net[4].weight.data[:, [1, 0, 2, 3]]
    assert "model" in outdated(widget)
    widget.refresh()
    assert widget.found.summary.index[0] == named(widget.found, MASKS[marks.GREEN])


def test_a_ready_made_edit_that_cannot_be_made_says_so_and_stops_nothing():
    net = kit.seeded(
        lambda: torch.nn.Sequential(torch.nn.Conv2d(4, 3, 2, 2), *list(marks.model())[1:4], torch.nn.Linear(3, 2))
    )
    summary = ics.explore(net, kit.noise(20, 0, shape=(4, 8, 8)), n=2, progress=False).result.summary
    assert "could not be measured" in summary.reading["colour"] and summary.effect.isna().sum() == 1


def test_a_phrase_is_searched_unticked_and_added_and_names_are_suggested(tmp_path):
    widget = marks.widget(marks.model((0, 0, 5)), negatives=marks.pool())
    asked = {"text": "blue", "pool": state_of(widget)["phrases"]["pools"][0]["value"]}
    with marks.colour_encoder():
        assert "The pool lacks 'red'" in ask(widget, "search", **asked | {"text": "red"})["error"]
        matches = ask(widget, "search", **asked)["value"]
        ask(widget, "addphrase", name="blue", without=[matches[0]["name"]], **asked)
    with marks.colour_encoder(["fire", "grass", "sky"]):
        ask(widget, "suggest")
    assert len(matches) == 12 and "chose 11 of 32" in " ".join(widget.result.notes)
    by_hand = {"blue": ics.Concept(marks.pool()[1:12], marks.pool()[12:])}
    expected = ics.explore(
        marks.model((0, 0, 5)), PICTURES, by_hand, negatives=marks.pool(), bootstraps=8, **marks.OPTIONS
    )
    assert widget.result.summary.ics["blue"] == pytest.approx(expected.result.summary.ics["blue"], abs=0.01)
    widget.result.save(tmp_path / "all.ics")
    rows = state_of(ics.ConceptWidget(ics.load(tmp_path / "all.ics")))["rows"]
    assert rows == state_of(widget)["rows"] and rows[0]["found"]["suggestion"] == "sky"
