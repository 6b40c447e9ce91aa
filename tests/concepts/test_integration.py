"""The ways of integrating that are not Captum's agree with Captum at many steps, and run no step twice."""

import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients
from torch import nn

from icswidget.cav import integration
from tests import kit

X, BLACK = kit.EXAMPLES, torch.zeros(1, 3, 8, 8)
VALUES = {
    "logits": lambda z: z.softmax(1)[:, 1],
    "multilabel": lambda z: z.sigmoid()[:, 1],
    "raw": lambda z: z[:, 1],
}


def layered(gain, curved):
    """Explained at "0". With a high gain, the probability leaps within a short part of the line."""

    def build():
        head = [nn.Linear(12, 16), nn.GELU(), nn.Linear(16, 12), nn.ReLU()] if curved else []
        return nn.Sequential(nn.Sequential(nn.Flatten(), nn.Linear(192, 12), nn.Tanh()), *head, nn.Linear(12, 3))

    model = kit.seeded(build)
    with torch.no_grad():
        model[-1].weight.mul_(gain)
        model[-1].bias.sub_(model(X / 3).mean(0))
    return model


def reference(fitted, model, output, steps):
    """ICS for each example, the change that the integral must account for, and by how much it fails to."""
    a, start = model[0](X).detach(), model[0](BLACK).detach().expand(len(X), -1)

    def value(a):
        return VALUES[output](model[1:](a))

    gradient = IntegratedGradients(value, multiply_by_inputs=False).attribute(a, start, n_steps=steps).detach()
    change = (value(a) - value(start)).detach()
    error = (((a - start) * gradient).sum(1) - change).abs()
    return kit.two_projections(fitted, "red", "0", a - start, gradient).mean(1), change.numpy(), error.numpy()


@pytest.mark.parametrize("output", VALUES)
@pytest.mark.parametrize("steps", [3, 50])
def test_a_linear_heads_closed_form_is_captums_sum(monkeypatch, output, steps):
    model = layered(8, curved=False)
    fitted = kit.explainer(model, layers="0", output=output)
    monkeypatch.delattr(integration, "_by_captum")
    result = fitted.explain(X, target=1, baseline="black", steps=steps)
    kit.assert_near(kit.local(result, "red"), reference(fitted, model, output, steps)[0], 1e-4)


@pytest.mark.parametrize("output", VALUES)
@pytest.mark.parametrize("gain", [100, 1000])
@pytest.mark.parametrize(("curved", "costly"), [(False, False), (True, False), (True, True)])
def test_automatic_steps_are_within_the_tolerance_of_captum(monkeypatch, output, gain, curved, costly):
    monkeypatch.setattr(integration, "_COSTLY", 0 if costly else np.inf)
    model = layered(gain, curved)
    fitted = kit.explainer(model, layers="0", output=output)
    result = fitted.explain(X, target=1, baseline="black")
    expected, change, _ = reference(fitted, model, output, 1500)
    tolerance = 0.005 * (np.abs(change) if output == "raw" else 1)
    assert np.abs(expected / tolerance).max() > 4
    assert (result.examples.integration_error <= tolerance).all()
    # Where steps are cheap and Captum's 24 account for the change, their sum is the result.
    few, _, error = reference(fitted, model, output, 24)
    stands = (error <= tolerance) & (not costly)
    gap = np.abs(kit.local(result, "red") - np.where(stands, few, expected))
    assert (gap <= np.where(stands, tolerance / 50, tolerance)).all()


@pytest.mark.parametrize("costly", [False, True])
def test_refining_runs_no_step_twice_and_fewer_than_an_even_rule_needs(monkeypatch, costly):
    monkeypatch.setattr(integration, "_COSTLY", 0 if costly else np.inf)
    fitted, points, gradient = kit.explainer(layered(10_000, curved=True), layers="0"), [], integration.odds_gradient
    monkeypatch.setattr(
        integration, "odds_gradient", lambda head, a, *rest: points.append(a) or gradient(head, a, *rest)
    )
    options = {"target": 1, "baseline": "black"}
    assert fitted.explain(X, **options).examples.integration_error.max() <= 0.005
    assert len(points) > 1
    steps = torch.cat(points)
    assert len(steps) == len(steps.unique(dim=0))
    assert fitted.explain(X, steps=len(steps) // len(X) + 1, **options).examples.integration_error.max() > 0.005
