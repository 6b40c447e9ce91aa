"""`make test-zoo`: torchvision has an environment of its own. It writes the table in docs/models.md."""

import pytest
import torch

import icswidget as ics
from benchmarks.report import publish, table
from benchmarks.zebra_data import STAGE_3, pretrained
from tests import kit
from tests.models import zoo
from tests.models.test_text import distilbert, on_sentences  # noqa: F401

pytestmark = [pytest.mark.zoo, pytest.mark.filterwarnings("ignore")]
TORCHVISION = {
    "resnet18": ("layer3", 1),
    "efficientnet_b0": ("features.6", 1),
    "mobilenet_v2": ("features.15", 1),
    "mobilenet_v3_small": ("features.10", 1),
    "googlenet": ("inception5a", 1),
    "inception_v3": ("Mixed_7b", 1),
    "densenet121": ("features.transition3", 1),
    "convnext_tiny": ("features.5", 1),
    "vit_b_32": ("encoder.layers.encoder_layer_10", 2),
    "swin_t": ("features.5", 3),
}


@pytest.fixture(scope="module")
def rows():
    found = {}
    yield found
    if len(found) == len(TORCHVISION) + 4:
        publish("models.md", "zoo", table([{"model": name, **row} for name, row in found.items()]))


@pytest.mark.parametrize("name", TORCHVISION)
def test_torchvision(rows, name):
    from torchvision import models

    preprocess = models.get_model_weights(name).DEFAULT.transforms()
    model = kit.seeded(lambda: models.get_model(name))
    # Untrained, these forget their input within a few layers, or have a classifier of zeros.
    cat = ics.datasets.cat()
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
            if isinstance(module, torch.nn.Linear) and module.out_features == 1000:
                module.reset_parameters()
        model.train()(
            torch.stack([preprocess(p) for p in [*cat.negatives[::9], cat.picture, cat.picture.point(lambda _: 255)]])
        )
    rows[f"torchvision {name}"] = zoo.on_the_cat(model.eval(), preprocess, *TORCHVISION[name])
    result = ics.revel.evaluate(
        model, cat.picture, [ics.revel.Shap()], features=ics.revel.Grid(2), repeats=1, preprocess=preprocess
    )
    logits = model(preprocess(cat.picture)[None])[0].detach()
    kit.assert_near(result.explanation(0, "SHAP")(torch.ones(4).numpy()), logits - logits.mean())


def test_timm(rows):
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    rows["timm resnet18.a1_in1k"] = zoo.on_the_cat(model, preprocess, "layer3", 1)


def test_hugging_face_resnet(rows):
    rows["microsoft/resnet-50"] = zoo.on_the_cat(*pretrained(), STAGE_3, 1)


def test_hugging_face_vit(rows):
    model, processor = pretrained("google/vit-base-patch16-224")
    block = [name for name, module in model.named_modules() if type(module).__name__ == "ViTLayer"][-2]
    rows["google/vit-base-patch16-224"] = zoo.on_the_cat(model, processor, block, 2)


def test_hugging_face_distilbert(rows, distilbert):  # noqa: F811
    rows["distilbert-base-uncased-finetuned-sst-2-english"] = on_sentences(*distilbert)
