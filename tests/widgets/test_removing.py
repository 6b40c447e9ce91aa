"""Removing concepts and examples in the view, and taking that back."""

import pandas as pd
import pytest

import icswidget as ics
from tests import kit
from tests.quiz import people
from tests.widgets.front import ask, page_data, state_of


def assert_same(one, other):
    for table in ("summary", "local"):
        pd.testing.assert_frame_equal(getattr(one, table), getattr(other, table), atol=1e-6)


@pytest.mark.parametrize("loaded", [False, True])
def test_undo_brings_a_concept_back_in_its_place_even_after_a_change_of_class(loaded, tmp_path):
    explainer, examples = people.explainer(), people.examples(3)
    expected = explainer.explain(examples, target=1)
    if loaded:
        explainer.save(tmp_path / "explainer.ics")
        explainer = ics.ConceptExplainer.load(tmp_path / "explainer.ics", kit.balanced(3), kit.to_tensor)
    widget = ics.ConceptWidget(explainer, examples, target=0)
    ask(widget, "remove", name="red")
    widget.target = 1
    assert state_of(widget)["removed"] == "The concept \u201cred\u201d was removed."
    ask(widget, "undo")
    assert_same(widget.result, expected)
    assert state_of(widget)["removed"] is None and list(explainer.concepts) == ["red", "green"]


def test_undo_after_training_fits_the_concept_to_the_new_weights():
    model, (concepts, negatives, examples) = kit.skip(), kit.sources()
    widget = ics.explore(model, examples, concepts, negatives=negatives, target=0, **kit.FEW)
    ask(widget, "remove", name="red")
    kit.train(model)
    ask(widget, "undo")
    assert_same(widget.result, ics.explore(model, examples, concepts, negatives=negatives, target=0, **kit.FEW).result)


def test_an_example_that_is_left_out_takes_its_label_with_it():
    explainer, examples, labels = people.explainer(), people.examples(4), [0, 1, 2, 1]
    widget = ics.ConceptWidget(explainer, examples, target=0, labels=labels)
    first = state_of(widget)["key"]
    ask(widget, "omit", example=1, of=first)
    assert "changed meanwhile" in ask(widget, "omit", example=1, of=first)["error"]
    ask(widget, "omit", example=1, of=state_of(widget)["key"])
    assert_same(widget.result, explainer.explain([examples[0], examples[3]], target=0))
    assert widget.result.examples[["name", "label"]].to_numpy().tolist() == [["0", 0], ["3", 1]]
    ask(widget, "undo")
    assert widget.result.examples.name.tolist() == ["0", "2", "3"] and len(examples) == 4
    for _ in range(2):
        ask(widget, "omit", example=0, of=state_of(widget)["key"])
    assert "only example" in ask(widget, "omit", example=0, of=state_of(widget)["key"])["error"]


def test_a_file_that_is_left_out_stays_out_when_its_folder_changes(tmp_path):
    pictures = people.examples(4)
    for name, picture in zip("bcd", pictures, strict=False):
        picture.save(tmp_path / f"{name}.png")
    widget = ics.ConceptWidget(people.explainer(), tmp_path, target=0)
    ask(widget, "omit", example=1, of=state_of(widget)["key"])
    pictures[3].save(tmp_path / "a.png")
    widget.refresh()
    assert widget.result.examples.name.tolist() == ["a.png", "b.png", "d.png"]


def test_names_that_differ_only_in_spaces_cannot_both_be_made():
    widget = ics.ConceptWidget(people.explainer(), people.examples(3), target=0)
    for op, args in (("rename", {"name": "green", "to": "red "}), ("add", {"name": " red", "examples": [0, 1, 2]})):
        assert "already a concept 'red'" in ask(widget, op, **args)["error"]


def test_the_list_of_classes_keeps_its_order_and_a_page_keeps_the_maps_of_another_class(tmp_path):
    widget = ics.ConceptWidget(people.explainer(), people.examples(3), target=2)
    likely, drawn = state_of(widget)["likely"], ask(widget, "maps", of=1)["value"]
    widget.target = 1
    assert state_of(widget)["likely"] == likely
    page = page_data(widget, tmp_path)
    (earlier,) = (state["key"] for state in page["states"] if state["target"] == 2)
    assert page["answers"][f"{earlier}/maps/1"] == drawn
