import pytest
import torch

from tests import kit
from tests.devices.checks import CHECKS

AVAILABLE = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize(
    "device",
    [
        pytest.param(name, marks=pytest.mark.skipif(not there, reason=f"needs {name}"))
        for name, there in AVAILABLE.items()
    ],
)
def test_a_real_device_gives_the_cpus_numbers(device, name):
    kit.assert_near(CHECKS[name](lambda thing: thing.to(device)), CHECKS[name](lambda thing: thing), 3e-2)
