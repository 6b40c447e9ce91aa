import pandas as pd
import pytest
import torch

from icswidget import revel
from tests import kit

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("baseline", ["average_activation", "black", "max_entropy", "concept_occluding"])
@pytest.mark.parametrize("layer", ["conv", "pool"])
def test_concepts_equal_the_cpus(layer, baseline):
    fitted = [kit.explainer(kit.skip().to(device), layers=layer) for device in ("cuda", "cpu")]
    kit.assert_same(*(one.explain(kit.EXAMPLES, target=0, baseline=baseline) for one in fitted), 3e-2)
    assert fitted[0]._library.cavs("red", layer).weights.is_cuda
    assert not fitted[0].cav("red").is_cuda


def test_revel_equals_the_cpus():
    scores = [
        revel.evaluate(kit.skip().to(device), kit.EXAMPLES[:1], features=revel.Grid(2)).scores
        for device in ("cuda", "cpu")
    ]
    pd.testing.assert_frame_equal(*scores, atol=1e-2)
