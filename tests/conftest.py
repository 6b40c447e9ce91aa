import gc
import os
from pathlib import Path
from unittest import mock

import pytest
import torch

from icswidget.models.backends import low_precision

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for its latest version


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all that torch and the other libraries have imported


@pytest.fixture(autouse=True)
def same_draws_in_every_run():
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def same_arithmetic_on_every_processor():
    """Tests of low precision turn it on for themselves."""
    with mock.patch.object(low_precision, "_cpu_has_bfloat16", lambda: False):
        yield


@pytest.fixture(scope="session")
def shared_data():
    if "ICSWIDGET_DATA" not in os.environ:
        pytest.skip("ICSWIDGET_DATA is unset: these pictures are not openly licensed, or not ours to ship")
    return Path(os.environ["ICSWIDGET_DATA"])


@pytest.fixture(scope="session")
def resnet():
    from benchmarks.zebra_data import pretrained

    return pretrained()


@pytest.fixture(scope="session")
def scene_models():
    from icswidget import datasets

    return {kind: datasets.scenes_model(kind, epochs=4) for kind in ("object", "scene")}
