import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import icswidget as ics
from tests import kit
from tests.concepts.recording import probe_along, recording_probe, scaled

CONCEPTS, NEGATIVES, X = kit.sources((6,))


def fit(*head, **options):
    """The layer "0" is the input itself, so activations are known."""
    model = kit.seeded(lambda: nn.Sequential(nn.Identity(), *(make() for make in head)))
    return model, kit.explainer(model, CONCEPTS, **{"negatives": NEGATIVES, "layers": "0", **options})


def linear(classes):
    return [lambda: nn.Linear(6, classes)]


def curved(classes):
    return [lambda: nn.Linear(6, 50), nn.Tanh, lambda: nn.Linear(50, classes)]


def integrated(model, fitted, starts, target=1):
    """ICS by the trapezoid rule, given each example's baseline for each CAV."""
    scores = []
    for draw in range(8):
        v = fitted.cav("red", draw=draw)
        start = starts(v, draw)
        path = (start + torch.linspace(0, 1, 400)[:, None, None] * (X - start)).detach().requires_grad_()
        (gradient,) = torch.autograd.grad(model(path).softmax(-1)[..., target].sum(), path)
        scores.append(((X - start) @ v) * (torch.trapezoid(gradient, dx=1 / 399, dim=0) @ v))
    return torch.stack(scores).mean(0).detach()


def test_baselines_from_the_negatives_use_a_fifth_that_trains_nothing():
    model, fitted = fit(*curved(3))
    aside = NEGATIVES[kit.set_aside(30)]
    assert len(aside) == 6
    for name, start in (
        ("average_activation", aside.mean(0)),
        ("mean", aside.mean(0)),
        ("median", aside.quantile(0.5, 0)),
    ):
        result = fitted.explain(X, target=1, baseline=name)
        kit.assert_near(kit.local(result, "red"), integrated(model, fitted, lambda *_, start=start: start))


def test_plain_pictures_are_made_in_pixel_space():
    fitted = kit.explainer(
        None, {"red": kit.pictures(12, 1, 0)}, negatives=kit.pictures(20, 2), preprocess=kit.to_tensor
    )
    examples = kit.pictures(2, 3, 0, (20, 14))
    for colour in ("black", "white"):
        kit.assert_same(
            fitted.explain(examples, baseline=colour),
            fitted.explain(examples, baseline=Image.new("RGB", (5, 5), colour)),
        )
    kit.assert_same(fitted.explain(examples, baseline="noise"), fitted.explain(examples, baseline="noise"), 1e-9)


def test_plain_tensors_are_zeros_ones_and_unit_noise():
    fitted = kit.explainer(kit.seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(192, 2))), layers="0")
    for name, start in (("black", torch.zeros(3, 8, 8)), ("white", torch.ones(1, 3, 8, 8))):
        kit.assert_same(fitted.explain(kit.EXAMPLES, baseline=name), fitted.explain(kit.EXAMPLES, baseline=start))
    mean_and_power = nn.Sequential(nn.Flatten(), kit.Then(nn.Identity(), lambda x: x.square().mean(1)))
    result = kit.explainer(mean_and_power, layers="0", output="raw").explain(kit.EXAMPLES, baseline="noise")
    assert result.examples["baseline_probability"][0] == pytest.approx(1, abs=0.3)


def test_several_baselines_are_averaged_as_scores():
    _, fitted = fit(*curved(3))
    each = [kit.local(fitted.explain(X, target=1, baseline=3 * NEGATIVES[i]), "red") for i in range(3)]
    kit.assert_near(kit.local(fitted.explain(X, target=1, baseline=3 * NEGATIVES[:3]), "red"), np.mean(each, 0))


def test_the_binary_closed_form():
    model, fitted = fit(*linear(2))
    numerical = fitted.explain(X, target=1, baseline="max_entropy", steps=50)
    closed = fitted.explain(X, target=1, baseline="max_entropy")
    w = (model[1].weight[1] - model[1].weight[0]).detach()
    alignment = np.mean([(fitted.cav("red", draw=draw) @ w / w.norm()) ** 2 for draw in range(8)])
    kit.assert_near(kit.local(closed, "red"), alignment * (model(X).softmax(1)[:, 1].detach().numpy() - 0.5))
    kit.assert_same(closed, numerical)


def test_max_entropy_is_the_pseudo_inverse_on_a_linear_head():
    model, fitted = fit(*linear(4))
    centring = torch.eye(4) - 1 / 4
    start = X - model(X) @ centring @ torch.linalg.pinv(centring @ model[1].weight, rtol=1e-5).T
    result = fitted.explain(X, target=1, baseline="max_entropy")
    kit.assert_near(kit.local(result, "red"), integrated(model, fitted, lambda *_: start))
    assert result.examples["baseline_probability"].tolist() == pytest.approx([0.25] * 5, abs=1e-5)
    assert not any("approximate" in note for note in result.notes)


@pytest.mark.parametrize("classes", [2, 4])
def test_max_entropy_is_searched_for_on_other_heads(classes):
    from scipy.optimize import minimize

    model, fitted = fit(*curved(classes))
    result = fitted.explain(X, target=1, baseline="max_entropy")
    assert result.examples["baseline_probability"].tolist() == pytest.approx([1 / classes] * 5, abs=1e-3)
    assert any("approximate" in note for note in result.notes)
    model.double()
    even = {"type": "eq", "fun": lambda a: model(torch.tensor(a)).diff().detach().numpy()}
    nearest = np.array(
        [minimize(lambda a, x=x: ((a - x) ** 2).sum(), x, constraints=even).x for x in X.double().numpy()]
    )
    model.float()
    kit.assert_near(kit.local(result, "red"), integrated(model, fitted, lambda *_: torch.tensor(nearest).float()), 0.15)


def test_max_entropy_says_how_near_it_got_when_uniform_is_out_of_reach():
    result = fit(*curved(40))[1].explain(X, baseline="max_entropy")
    assert any("approximate here: its probabilities are within 0.0" in note for note in result.notes)


@pytest.fixture(scope="module")
def planes():
    """For each CAV of "red", every example's distance from the plane of scikit-learn's probe on the same resample."""
    probe, fits = recording_probe()
    fitted = fit(*linear(3), probe=probe, permutations=1)[1]
    training = torch.cat([CONCEPTS["red"], NEGATIVES[~kit.set_aside(30)]])
    x, scale = scaled(X.numpy(), training.numpy())
    probes = [probe_along(cav, fits) for cav in kit.cavs(fitted, "red")]
    return torch.tensor(
        np.array([scale * probe.decision_function(x) / np.linalg.norm(probe.coef_) for probe in probes])
    ).float()


@pytest.mark.parametrize("head", [linear, curved])
@pytest.mark.parametrize(
    ("baseline", "amount"),
    [
        ("concept_occluding", lambda d: d),
        ("concept_forgetting", lambda d: 2 * d),
        (ics.ConceptForgetting(3), lambda d: 3 + 0 * d),
    ],
)
def test_concept_baselines_equal_numerical_integration(head, baseline, amount, planes):
    model, fitted = fit(*head(3))
    expected = integrated(model, fitted, lambda v, draw: X - amount(planes[draw])[:, None] * v)
    kit.assert_near(kit.local(fitted.explain(X, target=1, baseline=baseline), "red"), expected)


@pytest.mark.parametrize("layer", ["late", "relu#2"])
def test_a_pooled_concept_is_removed_from_every_position(layer):
    model = kit.skip()
    fitted = kit.explainer(model, layers=layer)
    a = kit.activation(model, model.late, kit.EXAMPLES)
    a, rest = (a, torch.relu) if layer == "late" else (a.relu(), lambda y: y)
    h = [
        (6 * model.fc(rest(y).mean((2, 3)))).softmax(1)[:, 0].detach()
        for y in (a, *(a - 2 * kit.tiled(fitted.cav("red", draw=k), a).float() for k in range(8)))
    ]
    result = fitted.explain(kit.EXAMPLES, target=0, baseline=ics.ConceptForgetting(2))
    kit.assert_near(kit.local(result, "red"), h[0] - torch.stack(h[1:]).mean(0))


def test_an_absent_concept_is_added_and_the_result_says_so():
    result = fit(*linear(3))[1].explain(X, baseline="concept_occluding")
    assert result.summary.presence["green"] < 0 < result.summary.presence["red"]
    assert any("adds it" in note for note in result.notes)


def test_relative_concepts_need_no_pool_but_its_baselines_do():
    concepts = {"red": ics.Concept(kit.CONCEPTS["red"], negatives=kit.CONCEPTS["green"])}
    probe, fits = recording_probe()
    fitted = kit.explainer(None, concepts, negatives=None, probe=probe, permutations=3)
    assert {fit.counts.sum() for fit in fits} == {16 + 16}  # none of its own negatives is set aside
    assert fitted.explain(kit.EXAMPLES, baseline="black").summary.auc["red"] > 0.95
    with pytest.raises(ValueError, match="negatives=, or another baseline"):
        fitted.explain(kit.EXAMPLES)
    with pytest.raises(ValueError, match="Choose from: average_activation"):
        fitted.explain(kit.EXAMPLES, baseline="blak")
