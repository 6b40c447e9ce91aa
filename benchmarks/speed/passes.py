"""How near a pass comes to the machine's limit, and what is left of that in a whole job of masks."""

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import zebra_data
from benchmarks.report import hardware, publish, table
from benchmarks.speed.masks import grid, masked_passes
from benchmarks.speed.timing import best_batch, in_turns, row
from icswidget import datasets, revel
from icswidget.comparing.evaluation import prepare
from icswidget.models.backends.onnx_export import export
from icswidget.models.backends.onnx_runtime import Session, onnxruntime
from icswidget.models.module_copy import plain_torch
from icswidget.support.checks import share_options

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
    seconds, (ours, theirs, *_) = in_turns(7, lambda: alone(exported), lambda: plain(size), *matrix_products())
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


def masks(name, model, x, count):
    """The same masks on both sides, all different."""
    drawn, segments = np.random.default_rng(0).random((count, 64)) < 0.5, torch.tensor(grid(8, 224))
    size = best_batch(lambda size: masked_passes(model, x[0], segments, drawn[:16], size), [1, 2, 4, 8])

    def ours():
        options = share_options({"fill": "mean"}, revel.evaluate)[0]
        study, source = prepare(model, x, {}, [revel.Grid(8)], [None], options)
        with plain_torch():
            study.model.expect(count)
            return study.game(source, revel.Grid(8))(drawn), study.model.runtime["runtime"]

    seconds, ((logits, runtime), expected) = in_turns(
        3, ours, lambda: masked_passes(model, x[0], segments, drawn, size)
    )
    gap = np.abs(logits - expected).max()
    assert gap < 1e-4
    work = f"{count} masks on {name}, set-up included, in `{runtime}`"
    return row(work, f"plain passes, batch {size}", *seconds, f"logits within {gap:.0e}")


def main():
    resnet, vit, text = models()
    each = table([limits(*one) for one in (resnet, vit, text)])
    print(each, flush=True)
    jobs = table([masks(*resnet, 600), masks(*vit, 150)])
    runtime = f"ONNX Runtime {onnxruntime().__version__}"
    publish("performance.md", "passes", f"{each}\n\n{jobs}\n\nHardware: {hardware()}, {runtime}.")
