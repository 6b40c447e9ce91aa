import numpy as np
import pytest
import torch

import icswidget as ics
from icswidget.models.backends import low_precision
from tests import kit
from tests.devices.checks import CHECKS
from tests.models.test_precision import EDITS, X, network

AVAILABLE = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


ON_EACH_DEVICE = pytest.mark.parametrize(
    "device",
    [
        pytest.param(name, marks=pytest.mark.skipif(not there, reason=f"needs {name}"))
        for name, there in AVAILABLE.items()
    ],
)


@pytest.mark.parametrize("name", CHECKS)
@ON_EACH_DEVICE
def test_a_real_device_gives_the_cpus_numbers(device, name):
    kit.assert_near(CHECKS[name](lambda thing: thing.to(device)), CHECKS[name](lambda thing: thing), 3e-2)


@ON_EACH_DEVICE
def test_a_real_device_runs_edits_in_its_own_low_precision(device, monkeypatch):
    if not low_precision.low_type(torch.device(device)):
        pytest.skip("this device has no fast 16-bit arithmetic")
    monkeypatch.setattr(low_precision, "repays", lambda _, passes: passes > 0)
    low, exact = (ics.intervene(net, X, EDITS, progress=False) for net in (network().to(device), network()))
    assert (low.settings["precision"], exact.settings["precision"]) == ("float16", "float32")
    np.testing.assert_allclose(low.summary.effect, exact.summary.effect, atol=0.005)
