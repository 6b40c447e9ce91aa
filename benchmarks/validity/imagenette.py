"""Discovery in five ImageNet classes, beside random regions and CRAFT's recipe (Fel et al., 2023).

Concepts are ranked on one half of the pictures, and covered in the other. CRAFT factorises 16 enlarged crops of each
picture at the last stage, and ranks its concepts by their Sobol indices. It needs activations that are not negative, so
it has no row for ViT.
"""

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.optimize import nnls
from sklearn.decomposition import NMF

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, publish, table

CLASSES = ("000_tench", "217_english_springer", "497_church", "569_garbage_truck", "701_parachute")
MODELS = {"ResNet-50": "microsoft/resnet-50", "ViT": zebra_data.VIT}
TOP, CROP = 3, 64


@torch.no_grad()
def probability(model, x, target):
    return torch.cat([model(part).logits.softmax(1)[:, target] for part in x.split(4)]).mean().item()


def covered(x, masks):
    """With the mean colour of the rest."""
    masks = torch.as_tensor(masks)[:, None]
    weights = torch.where(masks.all(3, True).all(2, True), 1.0, (~masks).float())
    return torch.where(masks, (x * weights).sum((2, 3), True) / weights.sum((2, 3), True), x)


def falls(model, x, target, regions, before):
    """`regions` is (concepts, examples, height, width), the most important first. Yields for 1 to TOP of them."""
    rng = np.random.default_rng(0)
    for count in range(1, TOP + 1):
        masks = regions[:count].any(0)
        moved = np.stack([np.roll(mask, rng.integers(0, mask.shape), (0, 1)) for mask in masks])
        fall, chance = (before - probability(model, covered(x, one), target) for one in (masks, moved))
        yield {"count": count, "area": masks.mean(), "fall": fall, "random": chance}


@torch.no_grad()
def craft(model, fitted, ranked, target):
    """Its regions in `fitted`, ordered by their importance in `ranked`.

    The components come from 16 enlarged crops of each picture, pooled at the last stage. The head is linear, so a
    concept's total Sobol index for the logit is the square of its contribution, as a share of their sum.
    """

    def last_stage(x):
        return torch.cat([model.resnet(part).last_hidden_state for part in x.split(4)])

    stride, pooled = int(0.8 * CROP), []
    for picture in fitted:
        crops = picture.unfold(1, CROP, stride).unfold(2, CROP, stride).flatten(1, 2).transpose(0, 1)
        pooled.append(last_stage(torch.nn.functional.interpolate(crops, 224, mode="bilinear")).mean((2, 3)))
    components = NMF(6, init="nndsvda", max_iter=500, random_state=0).fit(torch.cat(pooled).double()).components_
    components /= np.linalg.norm(components, axis=1, keepdims=True)

    def amounts(x):
        rows = last_stage(x).permute(0, 2, 3, 1).double().numpy()
        return np.apply_along_axis(lambda row: nnls(components.T, row)[0], 3, rows)

    squares = (amounts(ranked).mean((1, 2)) * (components @ model.classifier[1].weight[target].numpy())) ** 2
    order = np.argsort(-(squares / squares.sum(1, keepdims=True)).mean(0))
    strongest = amounts(fitted).argmax(3).repeat(32, 1).repeat(32, 2)
    return np.stack([strongest == component for component in order])


def one_class(model, processor, folder):
    """Concepts are ranked on one half of the pictures, so the falls are measured on the other."""
    files, target = sorted(folder.glob("*.*")), int(folder.name[:3])
    found = ics.discover(model, files, target=target, preprocess=processor, progress=False)
    x = processor(images=[Image.open(file).convert("RGB") for file in files], return_tensors="pt").pixel_values
    rest = np.flatnonzero(~found.examples.held_out)
    regions = {"discover": np.array([[found.region(index, name) for index in rest] for name in found])}
    if hasattr(model, "resnet"):
        regions["CRAFT"] = craft(model, x[rest], x[found.examples.held_out.to_numpy()], target)
    before = probability(model, x[rest], target)
    return found, [
        {"recipe": name, **row} for name, one in regions.items() for row in falls(model, x[rest], target, one, before)
    ]


def main():
    if not (folder := data_folder("imagenette")):
        print("The Imagenette experiment is skipped: ICSWIDGET_DATA does not hold the imagenette folder.")
        return {}
    lines, rows, every = [], [], {}
    for short, name in MODELS.items():
        model, processor = zebra_data.pretrained(name)
        for kind in CLASSES:
            found, measured = one_class(model, processor, folder / kind)
            every[short, kind], names, summary = found, found.suggest_names(progress=False), found.summary
            rows += [{"model": short, **row} for row in measured]
            relied_on = summary[summary.verdict == "raises"]
            lines.append({
                "model": short, "class": kind[4:].replace("_", " "),
                "stability: lowest, median": f"{summary.stability.min():.2f}, {summary.stability.median():.2f}",
                "relied on, with its effect": ", ".join(f"{names[k]} {v:.2f}" for k, v in relied_on.effect.items()),
                "the others": ", ".join(names[concept] for concept in summary.index.drop(relied_on.index)),
            })  # fmt: skip
    publish("validity.md", "imagenette", table(lines))
    lines = []
    for (short, recipe), part in pd.DataFrame(rows).groupby(["model", "recipe"], sort=False):
        means = part.groupby("count")[["area", "fall", "random"]].mean()
        cells = {f"top {k}": f"**{m.fall:.2f}** ({m.random:.2f}; {m.area:.0%})" for k, m in means.iterrows()}
        lines.append({"model": short, "recipe": recipe, **cells})
    publish("validity.md", "deletion", table(lines))
    return every
