import subprocess
import sys
from pathlib import Path

import pytest
from torch.utils import backend_registration


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch is too old for a stand-in device",
)
@pytest.mark.slow
def test_on_a_stand_in_for_cuda_and_mps():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("on_standin.py")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
