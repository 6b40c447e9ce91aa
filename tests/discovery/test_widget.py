import io
import re
import time

import numpy as np
import pandas as pd
import pytest
import torch

import icswidget as ics
from tests import kit
from tests.audit import ponds
from tests.discovery import marks
from tests.discovery.marks import named
from tests.widgets.front import ask, follows_the_protocol, outdated, page_data, rows_of, send, state_of

PICTURES, MASKS = marks.pictures(40)
EDITS = ["colour", "fine texture", "overall shape", "the border"]


def test_with_no_concepts_they_are_found_and_the_ready_made_edits_stand_beside_them():
    widget, found = marks.widget(), marks.discover()
    summary = widget.result.summary
    assert list(summary.index) == [*found, *EDITS] and widget.example is None
    np.testing.assert_allclose(summary.effect[:4], found.summary.effect)
    grey = ics.intervene(marks.model(), PICTURES, {"colour": ics.edits.Greyscale()}, **marks.OPTIONS)
    assert summary.effect["colour"] == pytest.approx(grey.summary.effect["colour"], abs=1e-6)
    assert follows_the_protocol(widget) and "value" in ask(widget, "detail", of=0)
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
    assert named(widget.found, both) == red and widget.explainer.concepts[len(widget.found) :] == EDITS
    others = ics.explore(net, marks.pictures(12, 9)[0], widget.kept, **marks.OPTIONS).found
    assert others.examples.held_out.all() and others.summary.verdict[red] == "raises"


def test_a_merge_keeps_a_typed_name_and_can_be_undone():
    widget = marks.widget()
    first, second, *_ = widget.found
    ask(widget, "rename", name=second, to="leaf")
    before = widget.result.summary
    ask(widget, "merge", names=[first, "leaf"])
    assert "leaf" in widget.found and first not in widget.found and len(widget.found) == 3
    ask(widget, "undo")
    pd.testing.assert_frame_equal(widget.result.summary, before)
    ask(widget, "merge", names=[first, "leaf"], to="plant")
    assert next(iter(widget.found)) == "plant"


def test_a_kept_concept_is_not_found_a_second_time():
    widget = marks.widget()
    ask(widget, "rename", name=named(widget.found, MASKS[marks.RED]), to="red")
    ask(widget, "keep", name="red")
    ask(widget, "find", count=4)
    assert named(widget.found, MASKS[marks.RED]) == "red" and len(widget.found) == 4


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_after_retraining_a_kept_concept_is_measured_in_the_new_model_or_dropped_with_a_word():
    widget = marks.widget(net := marks.model())
    for colour, name in ((marks.RED, "red"), (marks.BLUE, "blue")):
        ask(widget, "rename", name=named(widget.found, MASKS[colour]), to=name)
        ask(widget, "keep", name=name)
    net[4].weight.data /= 2
    net[0].weight.data[marks.BLUE] = 0
    with pytest.warns(UserWarning, match="'blue' is not found in the model"):
        widget.refresh()
    fresh = marks.discover(net=net)
    assert list(widget.kept) == ["red"]
    assert widget.found.summary.effect["red"] == pytest.approx(fresh.summary.effect[named(fresh, MASKS[marks.RED])])


def test_every_example_opens_to_the_models_own_number_and_a_page_has_those_of_the_mistakes(tmp_path):
    net = marks.model()
    widget = marks.widget(net, labels=[1] * 6 + [0] * 34)
    before = widget.result.summary.copy()
    row = state_of(widget)["rows"][0]
    held_out = widget.found.examples.held_out
    assert held_out[row["best"]].all() and not held_out[:6].all()
    answers = page_data(widget, tmp_path)["answers"]
    key = state_of(widget)["key"]
    for index in np.flatnonzero(~held_out).tolist():
        x = ics.datasets.to_tensor(PICTURES[index])
        fall = marks.probability(net, x) - marks.probability(net, marks.covered(x, MASKS[marks.RED, index]))
        assert ask(widget, "local", of=index)["value"][0]["value"] == pytest.approx(fall, abs=1e-4)
        if index < 6:
            assert answers[f"{key}/local/{index}"][0]["value"] == pytest.approx(fall, abs=1e-4)
    assert all(answers[f"{key}/after/{index},0"]["preview"]["image"] for index in np.flatnonzero(held_out))
    pd.testing.assert_frame_equal(widget.result.summary, before)


def test_a_found_concept_is_titled_by_what_it_is_and_exported_with_its_own_layer():
    widget = ics.explore(ponds.old(), ponds.pictures(stamped=1)[0][:40], n=3, target=0, **ponds.OPTIONS)
    stamp = named(widget.found, [ponds.STAMP] * 40)
    state = state_of(widget)
    assert re.match("The answer \u201cfrog\u201d relies on .*the middle region", state["rankings"]["effect"]["answer"])
    table = pd.read_csv(io.StringIO(ask(widget, "csv")["value"]), dtype=str)
    table = table.query("example == 'all'").set_index("concept")
    assert f"Covering {stamp} ({table.title[stamp]}) lowers" in table.reading[stamp]
    assert table.layer[stamp] == widget.found.settings["layer"] != table.layer["colour"]
    texts = ics.explore(marks.Reader(), marks.texts(40), n=3, target=0, preprocess=marks.ids_of, progress=False)
    assert state_of(texts)["rows"][0]["title"] == "\u201cfine\u201d, \u201cgood\u201d"


def test_the_words_beside_a_bar_point_its_way():
    widget = marks.widget(marks.model((5, -3, 0), 0))
    state = state_of(widget)
    sections = {section["heading"]: section["rows"] for section in state["rankings"]["effect"]["sections"]}
    for heading, colour, word in (("Relies on", marks.RED, "higher"), ("Counts against", marks.GREEN, "lower")):
        (row,) = (state["rows"][place] for place in sections[f"{heading}: found concepts"])
        assert row["name"] == named(widget.found, MASKS[colour])
        assert (row["effect"]["value"] > 0) == (word == "higher")
        assert f"is {abs(row['effect']['value']):.2f} {word} than without" in row["effect"]["sentence"]


def test_the_grey_of_an_edit_is_what_random_signs_give():
    widget = marks.widget()
    falls = widget.result.local.effect[:, "colour"].to_numpy()
    means = np.random.default_rng(0).choice([-1, 1], (20_000, len(falls))) @ falls / len(falls)
    chance = state_of(widget)["rows"][4]["effect"]["chance"]
    np.testing.assert_allclose(chance, np.percentile(means, [2.5, 97.5]), rtol=0.05)


def test_one_picture_is_pointed_to_compare():
    with pytest.raises(ValueError, match=r"call ics\.compare"):
        ics.explore(marks.model(), PICTURES[0], **marks.OPTIONS)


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
    assert all(row["best"] and row["effect"]["value"] is None for row in rows)
    assert {i for row in rows for i in row["best"]} == {item["index"] for item in state_of(widget)["items"]}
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
    rows = rows_of(ics.ConceptWidget(ics.load(tmp_path / "all.ics")))
    assert rows == rows_of(widget) and rows[0]["found"]["suggestion"] == "sky"
