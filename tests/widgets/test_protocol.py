import inspect
import typing

import pytest

import icswidget as ics
from scripts.protocol import generated
from tests import kit
from tests.browser import cells
from tests.widgets.front import ask, follows_the_protocol, state_of


def test_the_typescript_types_are_not_stale():
    for path, text in generated().items():
        assert path.read_text() == text, "run make bundle"


def test_what_is_sent_has_the_protocols_types():
    pictures = cells.concept_widget(3), cells.revel_widget(2)
    for concepts, compared in (pictures, cells.text_widgets(), cells.table_widgets()):
        assert follows_the_protocol(concepts) and follows_the_protocol(compared)
        replies = [ask(concepts, "page", of=[1]), ask(concepts, "detail", of=0), ask(concepts, "grid")]
        replies += [ask(compared, "page", of=[1]), ask(compared, "scene", of=1), ask(compared, "heat", of="1:0")]
        assert all(reply["value"] for reply in replies)


def test_a_request_of_the_wrong_shape_is_refused_and_one_about_another_state_is_dropped():
    widget = ics.ConceptWidget(kit.explainer(), kit.EXAMPLES, target=0)
    assert "Expected `int`" in ask(widget, "explain", target="cat")["error"]
    assert "unknown field" in ask(widget, "rename", name="red", too="rose")["error"]
    earlier = state_of(widget)["key"]
    widget.target = 1
    assert ask(widget, "detail", of=0, key=earlier)["cancelled"]


@pytest.mark.parametrize(
    ("entry_point", "receivers"),
    [
        (ics.explore, [ics.ConceptExplainer, ics.ConceptExplainer.explain]),
        (ics.ConceptWidget.__init__, [ics.ConceptExplainer.explain]),
        (ics.compare, [ics.revel.evaluate]),
    ],
)
def test_typed_options_match_the_signatures_that_they_are_passed_on_to(entry_point, receivers):
    (options,) = typing.get_args(inspect.signature(entry_point).parameters["options"].annotation)
    parameters = [p for receiver in receivers for p in inspect.signature(receiver).parameters.values()]
    assert options.__annotations__ == {p.name: p.annotation for p in parameters if p.kind is p.KEYWORD_ONLY}
