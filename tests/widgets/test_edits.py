"""Edits made in the concept widget, and the sentences that it shows."""

import io

import pandas as pd
import pytest

import icswidget as ics
from tests import kit
from tests.audit import letters
from tests.browser import cells
from tests.widgets.front import ask, state_of


def test_the_effect_leads_once_one_is_measured_and_rows_say_what_the_table_says():
    widget = cells.concept_widget(30)
    assert state_of(widget)["leading"] == "ics"
    assert "error" not in ask(widget, "measure", name="colour", ready="colour")
    summary, state = widget.result.summary, state_of(widget)
    examples = cells.concept_examples(30)
    options = {"target": 0, "preprocess": kit.to_tensor, "progress": False}
    expected = ics.intervene(cells.model(), examples, {"colour": ics.edits.Greyscale()}, **options)
    kit.assert_near(kit.local(widget.result, "colour", "effect"), expected.local.effect, 1e-4)
    assert state["leading"] == "effect"
    assert [row["reading"] for row in state["rows"]] == list(summary.reading)
    assert [row["effect"]["rough"] for row in state["rows"]] == [True, True, False]
    assert ask(widget, "maps", of=0)["value"]["values"][2] is None
    table = pd.read_csv(io.StringIO(ask(widget, "csv")["value"]))
    assert list(table.reading[:3]) == list(summary.reading) and list(table.evidence[3:6]) == list(summary.evidence)
    kit.assert_near(table.effect[3:], widget.result.local.effect, 1e-6)


def test_a_saved_result_shows_the_first_edited_examples(tmp_path):
    widget = cells.concept_widget(30)
    ask(widget, "measure", name="box", box=[0, 0, 0.5, 0.5])
    widget.result.save(tmp_path / "r")
    loaded = ics.ConceptWidget(ics.load(tmp_path / "r"))
    assert ask(loaded, "after", of=[23, 2])["value"] == ask(widget, "after", of=[23, 2])["value"]
    assert ask(loaded, "after", of=[24, 2])["value"] is None and max(state_of(loaded)["rows"][2]["best"]) < 24
    assert "image" in ask(widget, "after", of=[24, 2])["value"]["preview"]


def test_words_and_columns():
    text, table = cells.text_widgets()[0], cells.table_widgets()[0]
    ask(text, "measure", name="good", word="good", replacement="bad")
    assert ask(text, "after", of=[0, 1])["value"]["preview"] == {"text": "a very bad film"}
    ask(table, "measure", name="flat", column=0, value="0")
    assert ask(table, "after", of=[0, 1])["value"]["preview"]["row"][0] == ["height", "0"]
    assert "The model reads height" in table.result.summary.reading["flat"]


def test_a_changed_word_is_marked_even_past_the_end_of_a_preview():
    texts = [f"{'the room was so so, ' * 150}but {word} on the whole{', we felt' * 300}" for word in ("great", "awful")]
    edits = {"praise": ics.edits.ReplaceWords({"great": "rude"})}
    widget = ics.explore(letters.reader(), ics.Texts(texts), edits, target=1, progress=False)
    for pieces, word in zip(ask(widget, "after", of=[0, 0])["value"]["pieces"], ("great", "rude"), strict=True):
        assert [text for text, is_changed in pieces if is_changed] == [word]
        assert len("".join(text for text, _ in pieces)) < 200


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"column": 0, "value": "tall"}, "holds numbers"),
        ({"ready": "colour"}, "not known"),
        ({"word": "a"}, "is for text"),
    ],
)
def test_an_edit_that_fails_changes_nothing(request_, message):
    widget = cells.table_widgets()[0]
    before = widget.result
    assert message in ask(widget, "measure", name="new", **request_)["error"]
    assert widget.result is before and widget.explainer.concepts == ["tall"]
