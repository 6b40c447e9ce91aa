"""`versus=` must give what a model with only those two outputs gives."""

import numpy as np
import pytest
from torch import nn

import icswidget as ics
from tests import kit
from tests.widgets import front

NAMES = ["ant", "bee", "cat"]
CONCEPTS = {**kit.CONCEPTS, "dimmed": lambda x: x / 2}


def pair(layer):
    whole = kit.skip()
    two = kit.skip()
    two.fc = nn.Linear(10, 2)
    two.fc.load_state_dict({name: value[[2, 0]] for name, value in whole.fc.state_dict().items()})
    return kit.explainer(whole, CONCEPTS, layers=layer, class_names=NAMES), kit.explainer(two, CONCEPTS, layers=layer)


@pytest.mark.parametrize(
    ("layer", "options"),
    [(None, {}), ("conv", {}), ("conv", {"steps": 20}), (None, {"baseline": "concept_occluding"})],
)
def test_scores_are_those_of_a_model_with_the_two_classes_alone(layer, options):
    whole, two = pair(layer)
    found = whole.explain(kit.EXAMPLES, target="cat", versus="ant", **options)
    expected = two.explain(kit.EXAMPLES, target=0, **options)
    for column in ("ics", "cs", "effect"):
        np.testing.assert_allclose(found.local[column], expected.local[column], atol=1e-5)
    np.testing.assert_allclose(found.examples.probability, expected.examples.probability, atol=1e-6)
    assert not np.allclose(found.examples.probability, whole.explain(kit.EXAMPLES, target="cat").examples.probability)


def test_it_is_said_saved_and_drawn(tmp_path):
    whole, two = pair("conv")
    widget = ics.ConceptWidget(whole, kit.EXAMPLES, target="cat", versus="ant")
    assert "cat against ant" in widget.result.summary.reading["dimmed"]
    widget.result.save(tmp_path / "r.ics")
    assert repr(ics.load(tmp_path / "r.ics")).startswith("Class cat against ant")
    maps = [
        front.ask(one, "maps", of=0)["value"]["values"][0]
        for one in (widget, ics.ConceptWidget(two, kit.EXAMPLES, target=0))
    ]
    np.testing.assert_allclose(*maps, atol=0.011)
    with pytest.raises(ValueError, match="both 'ant'"):
        widget.target = "ant"
    with pytest.raises(ValueError, match="versus 'dog' is not a class"):
        whole.explain(kit.EXAMPLES, versus="dog")
    with pytest.raises(ValueError, match="exclude one another"):
        kit.explainer(output="multilabel").explain(kit.EXAMPLES, target=0, versus=1)
