import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import icswidget as ics
from tests import kit

X = kit.EXAMPLES


@pytest.fixture(scope="module")
def fitted():
    return kit.explainer(layers=["late", "pool"], bootstraps=100)


def test_the_tables_have_the_documented_shape(fitted):
    result = fitted.explain(X)
    score = "ics ics_low ics_high null_low null_high p_value p_adjusted presence sensitivity"
    effect = "effect effect_low effect_high evidence reading"
    assert " ".join(result.summary) == f"{score} tcav tcav_p auc encoded_p encoded_p_adjusted verdict {effect}"
    assert " ".join(result.local) == f"{score} cs verdict effect"
    assert " ".join(result.examples) == "name predicted probability baseline_probability integration_error coverage"
    assert (result.local.index.names, result.summary.index.name, result.examples.index.name) == (
        ["example", "concept"],
        "concept",
        "example",
    )
    assert (result.draws.shape, result.null_draws.shape, result.tcav_draws.shape) == ((2, 100), (2, 1000), (2, 100))
    assert (result.settings["layer"], result.settings["seed"], result.settings["versions"]["torch"]) == (
        "pool",
        0,
        torch.__version__,
    )


def test_the_summary_follows_from_the_draws(fitted):
    result = fitted.explain(X, correction="bonferroni")
    for name, row in result.summary.iterrows():
        real, null = result.draws.loc[name], result.null_draws.loc[name]
        assert row.ics == pytest.approx(real.mean()) == pytest.approx(kit.local(result, name).mean())
        assert [row.ics_low, row.ics_high, row.null_low] == pytest.approx(
            [*real.quantile([0.025, 0.975]), null.quantile(0.025)]
        )
        assert row.p_value == (1 + (null.abs() >= abs(row.ics)).sum()) / 1001
        assert row.p_adjusted == min(1, 2 * row.p_value)
        is_withheld = "gets no verdict" in row.reading
        assert row.verdict == (
            "within_null" if row.p_adjusted > 0.05 or is_withheld else "raises" if row.ics > 0 else "lowers"
        )
    assert result.summary.verdict["red"] != "within_null"


def test_a_local_test_is_the_global_test_of_one_example(fitted):
    local, alone = fitted.explain(X, target=0).local.loc[2], fitted.explain(X[2:3], target=0).summary
    shared = local.columns.drop(["cs", "effect"])  # how common a concept is among the examples enters its bounds
    pd.testing.assert_frame_equal(local[shared], alone[shared], rtol=1e-4)


def test_a_concept_like_its_negatives_is_not_encoded():
    result = kit.explainer(None, {"nothing": kit.noise(20, 8)}).explain(X)
    assert set(result.summary.verdict) == set(result.local.verdict) == {"not_encoded"}


@pytest.mark.parametrize("gain", [1, 3000])  # at 3000 the probability's gradient is zero even in float64
def test_cs_and_the_tcav_score(gain):
    net = kit.skip()
    fitted = kit.explainer(kit.Then(net, lambda z: gain * z))
    a = kit.activation(net, net.pool, X).flatten(1).double().requires_grad_()
    logits = gain * 6 * nn.functional.linear(a, net.fc.weight.double(), net.fc.bias.double())
    vectors = torch.stack([fitted.cav("red", draw=k) for k in range(8)]).double()
    slope = torch.autograd.grad(logits.softmax(1)[:, 0].sum(), a, retain_graph=True)[0] @ vectors.T
    odds = torch.autograd.grad((logits[:, 0] - logits[:, 1:].logsumexp(1)).sum(), a)[0] @ vectors.T
    result = fitted.explain(X, target=0)
    np.testing.assert_allclose(kit.local(result, "red", "cs"), slope.mean(1), atol=1e-6)
    assert result.tcav_draws.loc["red"].tolist() == (odds > 0).double().mean(0).tolist()


def test_automatic_steps_refine_and_the_error_is_reported():
    """From -x to x the probability leaps from 0 to 1 within a short stretch."""
    model = kit.Then(nn.Sequential(nn.Identity()), lambda a: 30 * a[:, :2].mean((2, 3)))
    fitted, x = kit.explainer(model, layers="net.0", channel_axis=1), X
    options = {"target": 0, "baseline": -x[:1]}
    rough = fitted.explain(x, steps=3, **options)
    move, gradient = kit.captum_parts(model, model.net[0], x, -x[:1], 0, 3)
    change = rough.examples.probability - rough.examples.baseline_probability
    kit.assert_near(rough.examples.integration_error, ((move * gradient).sum((1, 2, 3)).numpy() - change).abs())
    assert any("integration error is large" in note for note in rough.notes)
    assert fitted.explain(x, steps=24, **options).examples.integration_error.max() > 0.005
    assert fitted.explain(x, **options).examples.integration_error.max() <= 0.005


def test_a_linear_head_runs_no_more_for_more_steps():
    model, start = kit.skip(), kit.noise(1, 5)
    rows = kit.count_rows(model.fc)
    fitted, counts = kit.explainer(model, layers="pool"), []
    for steps in (5, 5, 200):
        rows.clear()
        result = fitted.explain(X, target=0, baseline=start, steps=steps)
        counts.append(sum(rows))
        parts = kit.captum_parts(model, model.pool, X, start, 0, steps)
        kit.assert_near(result.draws.loc["red"], kit.two_projections(fitted, "red", "pool", *parts).mean(0), 1e-5)
    assert 0 < counts[1] == counts[2] < 200


def test_a_head_that_bends_only_on_the_way_is_integrated_step_by_step():
    """Everywhere else it is linear, so that is what it seems to be when the explainer is fitted."""
    x, start = X[:1], kit.noise(1, 5)

    def head(a):
        distance = (a - (x + start) / 2).square().sum((1, 2, 3)) / (x - start).square().sum()
        return a[:, :2].mean((2, 3)) * (1 + 9 * torch.exp(-60 * distance))[:, None]

    model = kit.Then(nn.Sequential(nn.Identity()), head)
    fitted = kit.explainer(model, layers="net.0", channel_axis=1)
    result = fitted.explain(x, target=0, baseline=start, steps=50)
    parts = kit.captum_parts(model, model.net[0], x, start, 0, 50)
    kit.assert_near(result.draws.loc["red"], kit.two_projections(fitted, "red", "net.0", *parts)[0])


def test_other_concepts_change_no_score():
    expected = kit.explainer().explain(X)
    other = kit.explainer(None, {"blue": kit.noise(12, 7, 2), "renamed": kit.CONCEPTS["green"]})
    other.add_concept("red", kit.CONCEPTS["red"])
    other.rename_concept("renamed", "green")
    other.remove_concept("blue")
    pd.testing.assert_frame_equal(other.explain(X).summary.loc[["red", "green"]], expected.summary, rtol=1e-5)
    assert not kit.explainer(seed=1).explain(X).draws.equals(expected.draws)
    with pytest.raises(ValueError, match="already a concept 'red'"):
        other.add_concept("red", X)


def test_cavs_are_unit_vectors_that_point_to_the_concept():
    model = kit.skip()
    for pool, shape in (("mean", (10,)), ("none", (10, 3, 3))):
        cav = kit.explainer(model, layers="late", pool=pool).cav("red", draw=3)
        assert (cav.shape, cav.dtype, float(cav.norm())) == (shape, torch.float32, pytest.approx(1))
        gap = kit.activation(model, model.late, kit.CONCEPTS["red"]).mean(0) - kit.activation(
            model, model.late, kit.NEGATIVES
        ).mean(0)
        assert (gap * kit.tiled(cav, gap[None])).sum() > 0


def test_layers_are_corrected_together(fitted):
    layers = fitted.explain_layers(X, correction="bonferroni")
    assert layers.index.tolist() == [(layer, name) for layer in ("late", "pool") for name in ("red", "green")]
    assert layers.p_adjusted.tolist() == pytest.approx((4 * layers.p_value).clip(upper=1).tolist())
    assert layers.loc["late"].ics.tolist() == fitted.explain(X, layer="late").summary.ics.tolist()
    assert [len(axes.collections) for axes in layers.plot().axes] == [8, 8]  # a violin and a median for real and null


def test_too_few_permutations_say_how_many_would_do():
    with pytest.warns(UserWarning, match="Use permutations=5 or more"):
        kit.explainer(permutations=4).explain(X)
    assert not any("Too few" in note for note in kit.explainer(permutations=5).explain(X).notes)


def test_an_interrupt_leaves_the_explainer_usable():
    fuse = []

    def interrupting(logits):
        if fuse and not fuse.pop():
            raise KeyboardInterrupt
        return logits

    fitted, blue = kit.explainer(kit.Then(kit.skip(), interrupting), batch_size=4), kit.noise(12, 7, 2)
    for work in (lambda: fitted.add_concept("blue", blue), lambda: fitted.explain(X, layer="net.late")):
        fuse[:] = [False, True, True]
        with pytest.raises(KeyboardInterrupt):
            work()
    assert fitted.concepts == ["red", "green"]
    kit.assert_same(fitted.explain(X, layer="net.late"), kit.explainer(layers="late").explain(X))


def test_coverage_is_all_of_the_change_when_the_concepts_span_the_layer():
    model = kit.seeded(lambda: nn.Sequential(nn.Identity(), nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2)))
    concepts = {str(i): kit.noise(14, i, i, (3,)) + torch.eye(3)[i] for i in range(3)}
    options, x = {"negatives": kit.noise(30, 5, None, (3,)), "layers": "0"}, kit.noise(4, 6, 0, (3,))
    examples = kit.explainer(model, concepts, **options).explain(x).examples
    kit.assert_near(examples.coverage, examples.probability - examples.baseline_probability)


def test_a_duplicated_concept_adds_no_coverage_and_is_warned_of():
    once, twice = (
        kit.explainer(None, c).explain(X) for c in (kit.CONCEPTS, {**kit.CONCEPTS, "again": kit.CONCEPTS["red"]})
    )
    kit.assert_near(twice.examples.coverage, once.examples.coverage, 1e-6)
    assert twice.coverage == pytest.approx(once.examples.coverage.mean())
    assert any("'red' and 'again' are nearly the same" in note for note in twice.notes)


@pytest.mark.parametrize("pool", ["mean", "none"])
def test_a_map_is_presence_by_position_times_sensitivity(pool):
    model = kit.skip()
    fitted = kit.explainer(model, layers="conv", pool=pool)
    move, gradient = kit.captum_parts(model, model.conv, X[:1], 0 * X[:1], 2, 20)
    vectors = [kit.tiled(fitted.cav("red", draw=k), move) for k in range(8)]
    expected = torch.stack([(move[0] * v).sum(0) * (gradient * v).sum() for v in vectors]).mean(0)
    kit.assert_near(fitted.concept_map(X[0], "red", target=2, baseline="black", steps=20), expected)


def test_a_layer_without_positions_borrows_a_named_earlier_one(fitted):
    with pytest.warns(UserWarning, match="earlier layer 'relu#2'"):
        found = fitted.concept_map(X[:1], "red", target=1)
    kit.assert_near(found.sum(), kit.local(fitted.explain(X[:1], target=1), "red")[0])
    kit.assert_near(found, kit.explainer(layers="relu#2", bootstraps=100).concept_map(X[0], "red", target=1))


def test_model_contrast():
    relevant, others = (
        kit.explainer().explain(X),
        [kit.explainer(kit.skip(seed=1)).explain(X, target=k) for k in range(3)],
    )
    gaps = relevant.draws.loc["red"] - pd.concat([other.draws.loc["red"] for other in others], axis=1).max(axis=1)
    assert ics.model_contrast(relevant, others, "red").loc["ics"].tolist() == pytest.approx(
        gaps.quantile([0.5, 0.025, 0.975]).tolist()
    )
    with pytest.raises(ValueError, match="no concept 'rad'"):
        ics.model_contrast(relevant, others, "rad")


@pytest.mark.parametrize("other", [X.flip(1), kit.noise(5, 1, 0, (3, 12, 10))], ids=["same size", "another size"])
def test_counterfactual_effect(other):
    model = kit.balanced(3)
    expected = (model(X).softmax(1) - model(other).softmax(1)).abs().amax(1).mean()
    assert ics.counterfactual_effect(model, [X, other]) == pytest.approx(expected.item(), abs=1e-6)


def test_the_plot_draws_the_scores_and_keeps_names_as_text():
    result = kit.explainer(None, {r"$\frac{$ <b>": kit.CONCEPTS["red"]}, class_names=["$x$"] * 3).explain(X)
    for example, scores in ((None, result.summary), (3, result.local.loc[3])):
        figure = result.plot(example)
        assert figure._repr_png_().startswith(b"\x89PNG")
        null, bars = figure.axes[0].containers
        assert bars[0].get_width() == pytest.approx(scores.ics.iat[0])
        assert null[0].get_x() == pytest.approx(scores.null_low.iat[0])
    assert "<b>" not in result._repr_html_()
