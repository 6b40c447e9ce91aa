import inspect

import pytest

import icswidget as ics
from icswidget.api.explainer import ExplainOptions, FitOptions
from icswidget.comparing.evaluation import EvaluateOptions
from icswidget.widgets.concepts.protocol import ConceptState
from icswidget.widgets.protocol import Status
from icswidget.widgets.revel.protocol import RevelState
from scripts.protocol import generated
from tests import kit
from tests.browser import cells
from tests.widgets.front import ask, conforms


def test_the_typescript_types_are_not_stale():
    for path, text in generated().items():
        assert path.read_text() == text, "run make bundle"


def test_what_is_sent_has_the_protocols_types():
    pictures = cells.concept_widget(3), cells.revel_widget(2)
    for concepts, compared in (pictures, cells.text_widgets(), cells.table_widgets()):
        assert conforms(concepts._state, ConceptState)
        assert conforms(compared._state, RevelState)
        assert conforms(compared._status, Status)
        replies = [ask(concepts, "page", of=[1]), ask(concepts, "detail", of=0), ask(concepts, "grid")]
        replies += [ask(compared, "page", of=[1]), ask(compared, "scene", of=1), ask(compared, "heat", of="1:0")]
        assert all(reply["value"] for reply in replies)


def test_a_request_of_the_wrong_shape_is_refused_and_one_about_another_state_is_dropped():
    widget = ics.ConceptWidget(kit.explainer(), kit.EXAMPLES, target=0)
    assert "Expected `int`" in ask(widget, "explain", target="cat")["error"]
    assert "unknown field" in ask(widget, "rename", name="red", too="rose")["error"]
    key, widget.target = widget._state["key"], 1
    widget._handle_custom_msg({"id": "late", "op": "detail", "args": {"of": 0}, "key": key}, [])
    assert widget.replies["late"]["cancelled"]


@pytest.mark.parametrize(
    ("options", "function"),
    [
        (FitOptions, ics.ConceptExplainer),
        (ExplainOptions, ics.ConceptExplainer.explain),
        (EvaluateOptions, ics.revel.evaluate),
    ],
)
def test_typed_options_match_the_signatures(options, function):
    parameters = inspect.signature(function).parameters.values()
    assert options.__annotations__ == {p.name: p.annotation for p in parameters if p.kind is p.KEYWORD_ONLY}
