import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.stats import wilcoxon
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import icswidget as ics
from icswidget import revel
from icswidget.comparing import game
from icswidget.support import spool
from tests import kit
from tests.revel.test_methods import Occlusion, curved_game

X, QUIET = kit.EXAMPLES, {"progress": False}


def inputs_seen(example, **options):
    """The inputs with one feature removed, in the order of the features."""
    seen = []

    def model(x):
        seen.extend(torch.as_tensor(x))
        return torch.as_tensor(x).flatten(1)[:, :2] + torch.as_tensor(x).flatten(1).sum(1, keepdim=True) * torch.tensor(
            [1, 0]
        )

    result = revel.evaluate(model, example, [Occlusion()], repeats=1, output="logits", **QUIET, **options)
    return seen[3 : 3 + len(result.explanation(0, "Occlusion").weights)]


@pytest.mark.parametrize("shape", [(3, 4, 6), (1, 4, 6), (4, 6), (4, 6, 3)])
def test_the_grid_is_numbered_row_by_row_in_any_layout(shape):
    x = kit.noise(1, 0, shape=shape)
    planes = (lambda y: y.permute(2, 0, 1)) if shape[-1] == 3 else (lambda y: y.reshape(-1, 4, 6))
    expected = planes(x[0]).clone()
    expected[:, :2, 3:] = expected.mean((1, 2), keepdim=True)
    torch.testing.assert_close(planes(inputs_seen(x, features=revel.Grid(2), fill="mean")[1]), expected)


def test_fills():
    x, picture = X[:1], kit.pictures(1, 0)[0]
    blurred = torch.tensor(gaussian_filter(x[0].numpy(), (0, 8 / 12, 8 / 12)))
    raw = {"preprocess": kit.to_tensor}
    for example, options, expected in (
        (x, {"fill": 0.25}, torch.full((3, 8, 8), 0.25)),
        (x, {"fill": "blur"}, blurred),
        (x, {"fill": X[1]}, X[1]),
        (x, {"background": X}, X.mean(0)),
        (picture, {"fill": 0, **raw}, torch.full((3, 8, 8), -1.0)),
        (picture, {"fill": Image.new("RGB", (2, 2), "red"), **raw}, kit.to_tensor(Image.new("RGB", (2, 2), "red"))),
    ):
        torch.testing.assert_close(
            inputs_seen(example, features=revel.Grid(2), **options)[0][:, :4, :4], expected[:, :4, :4]
        )


def test_superpixels_partition_the_picture():
    x = ics.datasets.to_tensor(ics.datasets.cat().picture.resize((45, 30)))
    removed = torch.stack(inputs_seen(x[None], features=revel.Superpixels(12), fill=-1)) == -1
    assert len(removed) >= 6
    assert (removed.sum(0) == 1).all()


def test_each_distinct_mask_runs_once_across_methods_repeats_and_budgets():
    seen, f = [], curved_game(9)
    methods = [revel.Lime(), revel.Shap(), revel.RevelLime(), revel.RevelShap()]
    revel.sweep(
        lambda z: seen.extend(map(tuple, z)) or f(z), np.ones((1, 9)), methods, evaluations=[60, 120], fill=0, **QUIET
    )
    assert len(seen) - 2 == len(set(seen)) > 300  # two passes learn how to read the model, and that it is deterministic


def test_bounded_memory_changes_no_number(monkeypatch):
    expected = kit.on_masks(curved_game(9), 9)
    monkeypatch.setattr(game, "CACHE_BYTES", 2000)
    monkeypatch.setattr(spool, "IN_MEMORY", 100)
    result = kit.on_masks(curved_game(9), 9, batch_size=7)
    pd.testing.assert_frame_equal(result.scores, expected.scores)
    np.testing.assert_allclose(result.explanation(0, "SHAP", 4).weights, expected.explanation(0, "SHAP", 4).weights)


def test_one_seed_fixes_a_run():
    runs = [kit.on_masks(curved_game(12), 12, evaluations=60, seed=seed).scores for seed in (5, 5, 6)]
    assert runs[0].equals(runs[1])
    assert (runs[0].conciseness != runs[2].conciseness).all()
    assert (
        " ".join(runs[0]) == "example method repeat local_concordance local_fidelity prescriptivity conciseness "
        "robustness"
    )


def test_raw_logits_keep_their_offset():
    f, truth = kit.linear_game(5)
    for center, offset in ((True, 0), (False, 2)):
        result = kit.on_masks(lambda z: f(z) + 2 * z.sum(1, keepdims=True), 5, center=center)
        kit.assert_near(result.explanation(0, "SHAP").weights, truth + offset)


class Careless:
    def explain(self, f, features, evaluations, seed):
        weights, intercept = Occlusion().explain(f, features, evaluations, seed)
        return weights + np.random.default_rng(seed).normal(0, 0.5, weights.shape), intercept


def test_many_examples_are_compared_in_pairs():
    result = revel.evaluate(kit.skip(), kit.noise(12, 0), [Occlusion(), Careless()], features=revel.Grid(2), **QUIET)
    means = result.scores.groupby(["method", "example"]).local_fidelity.mean()
    test = result.tests.set_index("metric").loc["local_fidelity"]
    assert test.p_value == pytest.approx(wilcoxon(means["Occlusion"], means["Careless"]).pvalue)
    assert test.p_value < test.p_adjusted < 0.05
    assert result.summary.local_fidelity["Careless"] == pytest.approx(means["Careless"].mean())
    assert result.advice.startswith("Prefer Occlusion")


def test_a_sweep_equals_its_single_runs_and_draws_violins():
    grids = [revel.Grid(2), revel.Grid(3)]
    swept = revel.sweep(kit.skip(), X[:2], features=grids, evaluations=[40, 80], sigma=[2, 4], repeats=2, **QUIET)
    single = revel.evaluate(
        kit.skip(), X[:2], [revel.RevelLime(2)], features=grids[1], evaluations=80, repeats=2, **QUIET
    )
    part = swept.scores.query("features == 'Grid(3)' and evaluations == 80 and sigma == 2")
    pd.testing.assert_frame_equal(part[list(single.scores)].reset_index(drop=True), single.scores, atol=1e-5)
    assert swept.explanation(1, "RevelLime(4)", features=grids[0], evaluations=40).weights.shape == (4, 3)
    assert [axes.get_xlabel() for axes in swept.plot().axes[::5]] == ["features", "evaluations", "sigma"]


def test_an_interrupt_keeps_the_finished_examples():
    def model(x):
        if (x == 3).any():
            raise KeyboardInterrupt
        return curved_game(5)(x)

    with pytest.warns(UserWarning, match="2 of 4 examples"):
        result = revel.sweep(model, np.arange(1.0, 5)[:, None] * np.ones(5), evaluations=[40], fill=0, **QUIET)
    assert result.scores.example.unique().tolist() == [0, 1]


def test_the_radar_figure_draws_the_means():
    result = revel.evaluate(kit.skip(), X[:1], {"_$a$": revel.Lime()}, features=revel.Grid(2), **QUIET)
    figure = result.plot()
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata()[:5], result.summary.iloc[0, :5])
    assert figure.legends[0].get_texts()[0].get_text() == r"_\$a\$"


TABLE = pd.DataFrame(
    {
        "age": np.arange(60) % 23,
        "town": np.array(["a", "b", "b", "c"])[np.arange(60) % 4],
        "size": pd.Categorical(np.arange(60) % 5 > 0),
        "spare": np.linspace(0, 1, 60),
    }
)


def table_model(classifier):
    encode = make_column_transformer((OneHotEncoder(), ["town", "size"]), ("passthrough", ["age"]))
    return make_pipeline(encode, classifier).fit(TABLE, np.where((TABLE.age > 11) | (TABLE.town == "a"), "yes", "no"))


def test_a_fitted_classifier_with_categorical_columns():
    model, row = table_model(LogisticRegression()), TABLE.iloc[[20]]
    result = revel.evaluate(model, row[TABLE.columns[::-1]], fill="mean", background=TABLE, **QUIET)
    typical = {"age": TABLE.age.mean(), "town": "b", "size": True, "spare": 0.5}
    expected = [
        (model.decision_function(row) - model.decision_function(row.assign(**{k: v})))[0] / 2
        for k, v in typical.items()
    ]
    kit.assert_near(result.explanation(0, "SHAP").weights[:, 1], expected, 1e-9)
    assert [result.attributions("SHAP", index).columns.name for index in (0, 1)] == [
        "log-odds of no",
        "log-odds of yes",
    ]
    with pytest.raises(ValueError, match="needs background="):
        revel.evaluate(model, row)


def test_undefined_metrics_are_missing_with_a_reason():
    f, _ = kit.linear_game(4)
    result = kit.on_masks(lambda z: f(z) + np.array([20, 0, 0]), 4, repeats=1)
    assert result.scores[["prescriptivity", "robustness"]].isna().all(axis=None)
    assert set(result.missing.reason) == {"the explanation never changes class", "there is only one repeat"}
    assert result.summary.prescriptivity_missing.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("f", "features", "options", "message", "missing"),
    [
        (lambda z: np.ones((len(z), 1)) * [1, 3], 4, {}, "output is constant", "conciseness"),
        (curved_game(1), 1, {}, "single feature", "conciseness"),
        (curved_game(64), 64, {"evaluations": 100}, "do not determine its 64 weights.*evaluations=256", None),
        (lambda z: z[:, :3] + np.random.rand(len(z), 3), 4, {}, "not deterministic", None),
    ],
)
def test_doubtful_runs_warn(f, features, options, message, missing):
    state = np.random.get_state()[1:3]
    with pytest.warns(UserWarning, match=message):
        result = kit.on_masks(
            f, features, [revel.Lime(), revel.Shap(), revel.RevelShap(True), revel.RevelLime()], **options
        )
    assert result.notes
    assert missing is None or result.scores[missing].isna().all()
    np.testing.assert_equal(np.random.get_state()[1:3], state)


@pytest.mark.parametrize(
    ("f", "features", "options", "message"),
    [
        (curved_game(8), 8, {"evaluations": 8}, "must be above 8"),
        (curved_game(40), 40, {"evaluations": 10**9}, "over the limit of 100,000"),
        (curved_game(5000), 5000, {}, "over the limit of 4,096"),
        (lambda z: z[:, :2] * np.nan, 4, {}, "NaN"),
        (lambda z: np.where(z[:, :1] > 0, z[:, :2], np.nan), 4, {}, "NaN or infinity for item '0'.*removed"),
        (curved_game(4), 4, {"features": revel.Grid(2)}, r"Use revel\.Columns"),
        (curved_game(4), 4, {"output": "raw"}, "concepts only"),
        (curved_game(4), 4, {"norm": 3}, "norm=3"),
    ],
)
def test_impossible_runs_are_refused(f, features, options, message):
    with pytest.raises(ValueError, match=message):
        kit.on_masks(f, features, **options)


def test_a_budget_beyond_the_distinct_masks_costs_no_more():
    rows, f = [], curved_game(3)
    methods = [revel.Lime(), revel.Shap(), revel.RevelLime(), revel.RevelShap()]
    kit.on_masks(lambda z: rows.append(len(z)) or f(z), 3, methods, evaluations=10**12, repeats=2)
    assert sum(rows) == 2 + 8


def test_the_mean_of_whole_numbers_is_not_rounded():
    f, truth = kit.linear_game(3)
    result = revel.evaluate(
        f, np.array([[2, 2, 2]]), background=np.array([[0, 1, 1], [1, 2, 1]]), output="logits", **QUIET
    )
    kit.assert_near(result.explanation(0, "SHAP").weights, truth * [[1.5], [0.5], [1]])
