import pytest

import icswidget as ics
from benchmarks import zebra_data
from tests.models import zoo


@pytest.mark.filterwarnings("ignore:The concept")
@pytest.mark.slow
def test_resnet_50_equals_captum(resnet):
    row = zoo.on_the_cat(*resnet, zebra_data.STAGE_3, 1)
    assert (row["default layer"], row["its map"]) == ("`resnet.pooler`", "14 x 14")


@pytest.mark.filterwarnings("ignore:The concept")
def test_a_vision_transformers_map_lies_on_its_patches():
    from transformers import ViTConfig, ViTForImageClassification

    from tests import kit

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    model = kit.seeded(
        lambda: ViTForImageClassification(ViTConfig(**sizes, image_size=(8, 12), patch_size=2, initializer_range=0.3))
    )
    concepts, negatives, x = kit.sources((3, 8, 12))
    fitted = kit.explainer(model, concepts, negatives=negatives, layers="vit.embeddings")
    x = 0 * x[:1]
    x[0, 0, 2:4, 8:10] = 3  # only this patch differs from black
    found = fitted.concept_map(x, "red", baseline="black", target=0)
    assert found.shape == (4, 6)
    assert (abs(found) > 1e-3 * abs(found).max()).nonzero() == ([1], [4])
    default = kit.explainer(model, concepts, negatives=negatives)
    with pytest.warns(UserWarning, match="drawn from the earlier layer"):
        kit.assert_near(default.concept_map(x, "red").sum(), kit.local(default.explain(x), "red")[0])


@pytest.mark.slow
def test_zebras_are_striped(resnet, shared_data):
    concepts, negatives, examples = zebra_data.analysis(shared_data / "zebra")
    fitted = ics.ConceptExplainer(resnet[0], concepts, negatives=negatives, preprocess=resnet[1], progress=False)
    summary = fitted.explain(examples, target="zebra").summary
    assert summary.ics["striped"] > summary.ics["horse"] > max(summary.ics["dotted"], summary.ics["zigzagged"])
    assert summary.verdict["striped"] == "raises"
    assert summary.ics["striped"] > summary.null_high["striped"]
