"""How near a pass comes to the machine's limit, and what is left of that in a whole job of masks."""

import os
from unittest import mock

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import zebra_data
from benchmarks.report import hardware, publish, table
from benchmarks.speed.masks import grid, masked_passes
from benchmarks.speed.timing import best_batch, in_turns, row
from icswidget import datasets, revel
from icswidget.models.backends.onnx_export import export
from icswidget.models.backends.onnx_runtime import Session, onnxruntime
from tests import kit

REVIEW = "The plot wanders and the jokes fall flat , but two fine actors and a lovely score nearly save it ."
SIDE, PRODUCTS = 2048, 4  # of the matrices, and in one timing


def models():
    """Each with a name, and one input."""
    for name, hub in (("ResNet-50", "microsoft/resnet-50"), ("ViT-B/16", zebra_data.VIT)):
        model, processor = zebra_data.pretrained(hub)
        yield name, model, processor(datasets.cat().picture, return_tensors="pt")["pixel_values"]
    model, tokenizer = zebra_data.distilbert()
    ids = tokenizer(REVIEW, return_tensors="pt")["input_ids"]
    yield f"DistilBERT, {ids.shape[1]} tokens", model, ids


def matrix_products():
    """In torch and in ONNX Runtime, since which is faster depends on the processor."""
    layer, matrix = torch.nn.Linear(SIDE, SIDE, bias=False), torch.rand(SIDE, SIDE)
    session = Session(export(layer, lambda m, b: [m(b[""])], {"": matrix}))
    return [
        lambda: [layer(matrix) for _ in range(PRODUCTS)],
        lambda: [session({"": matrix.numpy()}) for _ in range(PRODUCTS)],
    ]


@torch.no_grad()
def limits(name, model, x):
    """Milliseconds for one input."""
    n = 8 if x.is_floating_point() else 64
    batch = x.expand(n, *x.shape[1:]).contiguous()
    with FlopCounterMode(display=False) as counter:
        model(x)

    def plain(size):
        return torch.cat([model(part).logits for part in batch.split(size)])

    def alone(size):
        return torch.cat([sessions[size]({"": part.numpy()})[0] for part in batch.split(size)])

    onnxruntime()
    sizes = [n // 8, n // 2]
    sessions = {size: Session(export(model, lambda m, b: [m(b[""]).logits], {"": batch[:size]})) for size in sizes}
    size, exported = best_batch(plain, [n // 8, n // 4, n // 2, n]), best_batch(alone, sizes)
    seconds, (ours, theirs, *_) = in_turns(3, lambda: alone(exported), lambda: plain(size), *matrix_products())
    assert (ours - theirs).abs().max() < 1e-4
    limit = min(seconds[2:]) / (PRODUCTS * SIDE**3) * counter.get_total_flops() / 2
    return {
        "one input of": name,
        "plain torch": f"{1e3 * seconds[1] / n:.1f} ms",
        "ONNX Runtime alone": f"{1e3 * seconds[0] / n:.1f} ms",
        "at the matrix rate": f"{1e3 * limit:.1f} ms",
        "ONNX Runtime's gain": f"**{seconds[1] / seconds[0]:.2f}**",
        "gain at the matrix rate": f"**{seconds[1] / n / limit:.2f}**",
    }


class Drawn:
    """A method that asks for given masks, and keeps the answers."""

    def __init__(self, masks):
        self.masks = masks

    def explain(self, f, features, evaluations, seed):
        self.logits = f(self.masks)
        return np.zeros((features, self.logits.shape[1])), self.logits[0]


def job(model, x, drawn, side, **options):
    """The metrics also need each mask that lacks one feature, so `drawn` holds those."""
    method = Drawn(drawn)
    settings = {"features": revel.Grid(side), "fill": "mean", "evaluations": len(drawn), "repeats": 1}
    result = revel.evaluate(model, x, [method], progress=False, **settings, **options)
    return method.logits, result.settings


def different_masks(count, features):
    needed = np.concatenate([np.ones((1, features), bool), ~np.eye(features, dtype=bool)])
    return np.concatenate([needed, np.random.default_rng(0).random((count - len(needed), features)) < 0.5])


def masks(name, model, x, count):
    """The same masks on both sides, all different."""
    drawn, segments = different_masks(count, 25), torch.tensor(grid(5, 224))
    size = best_batch(lambda size: masked_passes(model, x[0], segments, drawn[:8], size), [2, 4, 8])
    seconds, ((logits, settings), expected) = in_turns(
        1, lambda: job(model, x, drawn, 5), lambda: masked_passes(model, x[0], segments, drawn, size)
    )
    gap = np.abs(logits - expected).max()
    assert gap < (1e-4 if settings["precision"] == "float32" else 1)
    ran_in = settings["runtime"] if settings["precision"] == "float32" else settings["precision"]
    work = f"{count} masks on {name}, set-up included, in `{ran_in}`"
    return row(work, f"plain passes, batch {size}", *seconds, f"logits within {gap:.0e}")


def without_onnx_runtime(x, count=2000):
    """What ONNX Runtime adds to the rest, on the kind of model that gains most from it."""
    from transformers import MobileNetV1Config, MobileNetV1ForImageClassification

    model = kit.seeded(lambda: MobileNetV1ForImageClassification(MobileNetV1Config(initializer_range=0.1)))
    drawn = different_masks(count, 25)

    def in_torch():
        with mock.patch.dict(os.environ, ICSWIDGET_RUNTIME="torch"):
            return job(model, x, drawn, 5, precision="float32")

    seconds, ((ours, settings), (theirs, _)) = in_turns(
        1, lambda: job(model, x, drawn, 5, precision="float32"), in_torch
    )
    work = f"{count:,} masks on MobileNetV1, set-up included, in `{settings['runtime']}`"
    return row(work, "icswidget in torch alone", *seconds, f"logits within {np.abs(ours - theirs).max():.0e}")


def main():
    resnet, vit, text = models()
    each = table([limits(*one) for one in (resnet, vit, text)])
    print(each, flush=True)
    jobs = table([masks(*resnet, 600), masks(*vit, 150), without_onnx_runtime(resnet[2])])
    runtime = f"ONNX Runtime {onnxruntime().__version__}"
    publish("performance.md", "passes", f"{each}\n\n{jobs}\n\nHardware: {hardware()}, {runtime}.")
