import numpy as np
import pandas as pd
import pytest
import shap
import torch
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import icswidget as ics
from icswidget import revel
from icswidget.comparing import game
from tests import kit, nets
from tests.browser.cells import visits
from tests.revel.test_evaluation import TABLE, table_model

AVERAGED = {"fill": "background", "repeats": 1, "progress": False}


def exact(model, examples, background, **options):
    return revel.evaluate(model, examples, [revel.Shap()], background=background, **{**AVERAGED, **options})


@pytest.mark.parametrize("form", [pd.DataFrame.copy, pd.DataFrame.to_numpy])
def test_a_full_budget_equals_interventional_tree_shap(form, monkeypatch):
    monkeypatch.setattr(game, "_AVERAGED_BYTES", 100_000)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(np.column_stack([rng.normal(size=(400, 4)), rng.integers(0, 3, (400, 5))])).add_prefix("c")
    rows, labels = form(table), table.c0 * table.c4 + table.c1 * (table.c5 > 0) + table.c6 > 1
    model = GradientBoostingClassifier(n_estimators=30, max_depth=4, random_state=0).fit(rows, labels)
    trees = shap.TreeExplainer(model, rows[3:43], feature_perturbation="interventional")
    result = exact(model, rows[:3], rows[3:43], evaluations=2**9)
    np.testing.assert_allclose(result.attributions("SHAP"), trees.shap_values(rows[:3]), atol=1e-4)
    np.testing.assert_allclose(result.to_shap("SHAP").base_values, trees.expected_value, atol=1e-4)


def test_a_feature_that_equals_its_fill_gets_a_note_and_the_background_gives_it_a_value():
    model, row = table_model(LogisticRegression()), TABLE.iloc[[21]]
    usual = revel.evaluate(model, row, fill="mean", background=TABLE, progress=False)
    assert usual.attributions("SHAP").town.iat[0] == pytest.approx(0, abs=1e-9)
    assert "“town”, “size”. To see" in usual.notes[-1] and 'fill="background"' in usual.notes[-1]
    averaged = exact(model, row, TABLE[TABLE.columns[::-1]])
    logit = model.decision_function
    expected = [logit(row)[0] - logit(row.iloc[[0] * 60].assign(**{k: TABLE[k].array})).mean() for k in TABLE]
    kit.assert_near(averaged.attributions("SHAP").iloc[0], expected, 1e-9)
    assert abs(expected[1]) > 0.1 and not averaged.notes
    assert (averaged.settings["fill"], averaged.settings["background"]) == ("background", 60)


def test_a_region_that_equals_its_fill_is_named():
    x = kit.noise(1, 0).clone()
    x[..., :4, 4:] = 0
    result = revel.evaluate(kit.skip(), x, features=revel.Grid(2), fill=0, repeats=1, progress=False)
    assert "holds for “row 1, column 2”. " in result.notes[-1]


def test_missing_values_and_new_categories_reach_the_model_and_equal_inputs_run_once():
    seen = []
    row = pd.DataFrame({"a": [np.nan], "b": pd.Categorical(["x"]), "c": [1]})
    background = pd.DataFrame({"a": [np.nan, 2.0], "b": pd.Categorical([None, "y"]), "c": [1, 1]})

    def model(table):
        seen.append(len(table))
        assert isinstance(table.b.dtype, pd.CategoricalDtype)
        return (table.a.isna() + 2.0 * (table.b == "x") + 4.0 * (table.b == "y") + table.c).to_numpy()

    result = exact(model, row, background, output="logits")
    kit.assert_near(result.attributions("SHAP").iloc[0], [0.5, 0, 0], 1e-12)
    assert "“c”. Use a background in which it varies." in result.notes[-1]
    assert max(seen) == 2 + 4  # of 2 x 8, since the first row differs from the example in one column, the second in two


def test_pictures_average_the_logits_and_not_the_pixels():
    model, (x, *others) = kit.skip().eval(), kit.pictures(4, 0)
    ready, background = kit.to_tensor(x), torch.stack([kit.to_tensor(other) for other in others])

    def value(mask):
        return model(
            torch.where(mask.reshape(2, 2).repeat_interleave(4, 0).repeat_interleave(4, 1), ready, background)
        ).mean(0)

    result = exact(model, x, others, features=revel.Grid(2), preprocess=kit.to_tensor)
    kit.assert_near(result.explanation(0, "SHAP").weights, kit.shapley(value, 4), 1e-4)


@pytest.mark.parametrize("fill", ["background", {"row": "background", "image": 0}])
def test_several_inputs_take_their_fills_from_the_same_item(fill):
    model, example, background = kit.seeded(nets.Clinic).eval(), visits(1, 0), visits(3, 1)
    pictures = [torch.stack(list(map(kit.to_tensor, visit["image"]))) for visit in (example, background)]
    rows = [torch.tensor(visit["row"].to_numpy()) for visit in (example, background)]
    if fill != "background":
        pictures[1] = torch.full_like(pictures[1], -1)

    def value(mask):
        return model(image=torch.where(mask[0], *pictures), row=torch.where(mask[1:], *rows)).mean(0)

    given = background if fill == "background" else {"row": background["row"]}
    result = exact(model, example, given, fill=fill, features=revel.Grid(1), preprocess=kit.to_tensor)
    kit.assert_near(result.explanation(0, "SHAP").weights, kit.shapley(value, 3), 1e-4)
    assert list(result.attributions("SHAP")) == ["image: row 1, column 1", "age", "weight"]


def test_what_cannot_be_averaged_is_refused():
    model, texts = table_model(LogisticRegression()), ics.Texts(["a b c"])

    def reader(lines):
        return np.array([len(line) for line in lines], dtype=float) / 30

    for arguments, message in (
        ((model, TABLE[:1], None), "needs background="),
        ((model, TABLE[:1], pd.concat([TABLE] * 20)), r"1,200 is over the limit of 1,000.*sample\(100\)"),
        ((kit.skip(), kit.noise(1, 0), kit.noise(2, 0, shape=(3, 6, 6))), r"item '0' of background has shape"),
        ((reader, texts, texts), "cannot replace words"),
    ):
        with pytest.raises(ValueError, match=message):
            exact(*arguments, **({"output": "logits"} if arguments[0] is reader else {}))
    with pytest.warns(UserWarning, match="becomes the word “background”"):
        exact(reader, texts, None, output="logits")
