"""The masked evaluator beside plain passes, lime and shap."""

import contextlib
import io

import numpy as np
import shap
import torch
from lime.lime_image import LimeImageExplainer
from PIL import Image

from benchmarks import zebra_data
from benchmarks.report import hardware, publish, table
from benchmarks.speed.timing import best_batch, in_turns, row
from icswidget import datasets, revel
from tests import kit


def grid(n, side):
    return (np.arange(side) * n // side)[:, None] * n + np.arange(side) * n // side


@torch.inference_mode()
def logits_of(model, batches):
    logits = torch.cat([kit.first(model(batch)) for batch in batches]).double()
    return (logits - logits.mean(1, keepdim=True)).numpy()


def masked_passes(model, x, segments, masks, size):
    fill, masks = x.mean((1, 2), keepdim=True), torch.tensor(np.asarray(masks, dtype=bool))
    return logits_of(model, (torch.where(part[:, segments][:, None], x, fill) for part in masks.split(size)))


def small_resnet():
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], layer_type="basic", num_labels=10)
    return kit.seeded(lambda: ResNetForImageClassification(config))


def paper_methods():
    model, x = small_resnet(), datasets.to_tensor(datasets.cat().picture.resize((64, 64), Image.Resampling.BICUBIC))
    methods, segments = [revel.RevelLime(4), revel.RevelShap()], torch.tensor(grid(8, 64))
    size = best_batch(lambda size: masked_passes(model, x, segments, np.ones((256, 64)), size), [8, 16, 32, 64, 128])

    def ours():
        return revel.evaluate(
            model, x[None], methods, features=revel.Grid(8), fill="mean", evaluations=800, progress=False
        )

    first = ours()

    def plain():
        seeds = [first.explanation(0, "RevelShap", repeat).seed for repeat in range(5)]
        return [
            method.explain(lambda z: masked_passes(model, x, segments, z, size), 64, 800, seed)
            for method in methods
            for seed in seeds
        ]

    seconds, (result, fits) = in_turns(2, ours, plain)
    gap = np.abs(result.explanation(0, "RevelShap", 4).weights - fits[-1][0]).max() / np.abs(fits[-1][0]).max()
    assert gap < 1e-3
    work = "`RevelLime(4)` and `RevelShap`, 64 features, 5 x 800 masks, all metrics (ResNet-18, 64 px)"
    return row(work, f"a pass for each mask drawn, batch {size}", *seconds, f"weights within {gap:.0e}")


def packages():
    """One explanation of each kind, of all 1,000 classes; ours also scores them."""
    (model, processor), picture = zebra_data.pretrained(), datasets.cat().picture
    x, segments = processor(picture, return_tensors="pt")["pixel_values"][0], grid(4, 224)
    size = best_batch(lambda size: masked_passes(model, x, segments, np.ones((16, 16)), size), [1, 2, 4, 8])

    def ours():
        return revel.evaluate(
            model,
            picture,
            features=revel.Grid(4),
            fill="mean",
            evaluations=200,
            repeats=1,
            preprocess=processor,
            progress=False,
        )

    def direct():
        with contextlib.redirect_stderr(io.StringIO()):
            by_lime = LimeImageExplainer(feature_selection="none", random_state=0).explain_instance(
                x.permute(1, 2, 0).numpy(),
                lambda batch: logits_of(model, [torch.tensor(batch).permute(0, 3, 1, 2).contiguous()]),
                labels=range(1000),
                top_labels=None,
                hide_color=x.mean((1, 2)).numpy(),
                num_samples=200,
                batch_size=size,
                segmentation_fn=lambda _: segments,
                random_seed=0,
            )
        np.random.seed(0)
        explainer = shap.KernelExplainer(lambda z: masked_passes(model, x, segments, z, size), np.zeros((1, 16)))
        weights = np.array([[weight for _, weight in sorted(by_lime.local_exp[label])] for label in range(1000)]).T
        return {"LIME": weights, "SHAP": explainer.shap_values(np.ones(16), nsamples=200, l1_reg=False, silent=True)}

    seconds, (result, weights) = in_turns(2, ours, direct)
    gap = max(np.abs(result.explanation(0, name).weights - w).max() / np.abs(w).max() for name, w in weights.items())
    assert gap < 1e-3
    return row(
        "`Lime` and `Shap` on one picture, 16 features, 200 masks each",
        f"lime and shap directly, batch {size}",
        *seconds,
        f"weights within {gap:.0e}",
    )


def main():
    publish("performance.md", "masks", f"{table([paper_methods(), packages()])}\n\nHardware: {hardware()}.")
