"""What the view is sent: its maps, its sentences, and what it says of a sweep."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import icswidget as ics
from icswidget import revel
from icswidget.widgets.revel.protocol import Explained
from icswidget.widgets.revel.view import explained
from tests import kit, nets
from tests.revel.rivals import Noisy, copies, network, on_network
from tests.revel.test_attributions import QUIET, on_texts, reader
from tests.widgets.front import ask, conforms, state_of

STYLES = Path(__file__).parents[2] / "js/src"


class Doubled:
    def explain(self, f, features, evaluations, seed):
        weights, intercept = revel.Shap().explain(f, features, evaluations, seed)
        return 2 * weights, intercept - weights.sum(0)


def test_many_small_weights_are_not_said_to_speak_little():
    weights = np.array([-4.0, *[0.5] * 12])
    options = {"fill": 0, "output": "logits", "class_names": ["no", "yes"], "repeats": 2, "progress": False}
    widget = ics.compare(lambda rows: np.asarray(rows) @ weights, np.ones((1, 13)), **options)
    assert "many parts each speak a little for yes" in state_of(widget)["explained"]["maps"]["sentence"]


def test_one_value_holds_an_examples_first_screen_with_its_maps_on_one_scale():
    result = on_texts("good film", "a bad film but good", methods=[revel.Shap(), Doubled()])
    value = json.loads(json.dumps(explained(result, 1), allow_nan=False))
    assert conforms(value, Explained) and value == ask(ics.RevelWidget(result), "scene", of=1)["value"]
    maps = value["maps"]
    kit.assert_near(np.array(maps["heat"]) * maps["scale"], np.outer([1, 2], [0, 3, -0.5, 0, -2]), 1e-4)
    assert maps["sentence"] == "According to SHAP, “bad” speaks most for class 0, while “good” speaks against it."
    assert value["advice"]["verdict"] == "Prefer SHAP here."
    with pytest.raises(ValueError, match="no example 2"):
        explained(result, 2)


def test_the_styles_of_the_first_screen_can_stand_beside_those_of_other_widgets():
    def classes(*sheets):
        return {name for sheet in sheets for name in re.findall(r"\.ics-[\w-]+", sheet.read_text())}

    own = classes(STYLES / "revel/explained.css") - classes(STYLES / "shared/shared.css")
    assert own and own & classes(*STYLES.glob("concepts/*.css"), *STYLES.glob("audit/*.css")) == set()


def test_one_prescription_names_the_word_to_remove():
    value = explained(on_texts("the film was bad " + " ".join("abcdefghij")), 0)
    assert value["remedy"]["removed"] == [3]
    assert re.fullmatch(
        r"Remove “bad”, as \w+ does\. The model then says class 1 \(0\.62\)\.", value["remedy"]["sentence"]
    )
    assert all(one["sentence"].startswith("Without “bad” it promises") for one in value["prescriptions"])


def test_a_prescription_that_the_model_does_not_bear_out_is_not_recommended():
    value = explained(on_texts("good good good bad", methods=[Noisy(revel.Shap(), 0), Doubled()]), 0)
    assert [len(one["removed"]) for one in value["prescriptions"]] == [2, 1]
    assert len(value["remedy"]["removed"]) == 2


def test_a_pictures_sentence_says_where():
    x = 0 * kit.noise(1, 0, shape=(3, 8, 8))
    x[..., 4:, :4] = 1
    result = revel.evaluate(kit.skip(), x, [revel.Shap()], features=revel.Grid(2), fill=0, **QUIET)
    assert "the region at the bottom left speaks" in explained(result, 0)["maps"]["sentence"]


def test_many_methods_get_one_line_on_their_agreement():
    methods = [revel.Lime(), revel.Shap(), revel.LeverageShap(), Noisy(revel.Shap(), 3)]
    widget = ics.RevelWidget(on_network(methods, 2, 0, repeats=2))
    maps = state_of(widget)["explained"]["maps"]
    opposed = {feature for pair in maps["pairs"] for feature in pair["opposed"]}
    assert len(maps["pairs"]) == 6 and f"on {len(opposed)} features" in maps["agreement"]
    assert "and Noisy contradict each other" in maps["contradiction"]
    overall = ask(widget, "overall", of=0)["value"]["agreement"]
    assert len(overall) == 2 and "and Noisy have a median" in overall[1]


def test_a_tie_between_unsteady_methods_has_one_remedy():
    result = on_network(copies(Noisy(revel.Shap(), 1)), 1, 0)
    assert "tied" in result.advice and "try evaluations=" in result.advice and "settle" not in result.advice


def test_a_sweep_keeps_each_warning_with_its_setting_and_names_only_budgets_that_it_ran():
    with pytest.warns(UserWarning, match="do not determine"):
        swept = revel.sweep(network(14, 0), np.ones((1, 14)), evaluations=[16, 300], fill=0, output="logits", **QUIET)
    widget = ics.RevelWidget(swept)
    assert state_of(widget)["notes"] == []
    ask(widget, "show", name="0")
    state = state_of(widget)
    assert state["notes"] == list(swept.notes) != []
    said = json.dumps([state["notes"], state["advice"], state["explained"]["advice"], swept.advice])
    assert not re.search(r"evaluations=|try \d|or fewer", said)


def test_a_sweep_does_not_name_the_mean_of_automatic_budgets():
    texts = ics.Texts(["good film", " ".join(["bad", *"abcdefghijklmnopqrst"])])
    swept = revel.sweep(lambda batch: 1.0 * reader(batch), texts, output="logits", **QUIET)
    assert "the automatic budget for SHAP" in swept.advice


def test_a_budget_that_is_no_whole_number_gets_a_plain_error():
    widget = on_texts("good film", run=ics.compare)
    settings = {**state_of(widget)["settings"], "evaluations": 1.5}
    for request in ("estimate", "run"):
        assert (
            ask(widget, request, settings=settings, example=0)["error"]
            == "evaluations must be a whole number, not 1.5."
        )


@pytest.mark.parametrize("shape", [(2, 32), (3, 8, 8), (1, 4, 6, 6)])
def test_the_global_view_lays_features_out_by_their_place(shape):
    model = nets.convolving(len(shape) - 1, shape[0])
    result = revel.evaluate(model, kit.noise(2, 0, shape=shape), features=revel.Grid(2), fill=0, **QUIET)
    overview = ask(ics.RevelWidget(result), "overall", of=1)["value"]
    (places,) = overview["places"]
    assert places["shape"] == [2] * (len(shape) - 1) and places["names"] == list(result.attributions("SHAP"))
    sizes = dict(zip(places["names"], places["sizes"][1], strict=True))
    assert sizes == pytest.approx({row["name"]: row["size"] for row in overview["rows"][1]})


def test_the_figure_says_whose_score_is_missing():
    class Flat:
        def explain(self, f, features, evaluations, seed):
            return np.zeros((features, 2)), np.array([1.0, 0])

    figure = on_texts("good bad film", methods=[revel.Shap(), Flat()]).plot()
    assert "prescriptivity\n(none for Flat)" in [label.get_text() for label in figure.axes[0].get_xticklabels()]
