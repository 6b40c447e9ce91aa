"""Discovery on real photographs: a stamp on clothing, and the snow behind wolves. A head is trained on ResNet-50.

The head learns from 20 pictures of each class. The stamp takes up about 4% of what the model sees, in a random corner.
"""

import copy

import numpy as np
import torch
from PIL import Image, ImageDraw
from sklearn.linear_model import LogisticRegression

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, publish, table
from benchmarks.validity.shortcuts import the_mark

STAMPED, SIDE = "shirt", 40


@torch.no_grad()
def through(part, processor, pictures):
    batches = (processor(images=pictures[i : i + 8], return_tensors="pt") for i in range(0, len(pictures), 8))
    return [part(**batch) for batch in batches]


def features(model, processor, pictures):
    return torch.cat([out.pooler_output.flatten(1) for out in through(model.resnet, processor, pictures)]).numpy()


def probability(model, processor, pictures, target):
    return torch.cat([out.logits.softmax(1)[:, target] for out in through(model, processor, pictures)]).numpy()


def with_head(model, x, labels):
    """The model with a logistic regression in the place of its classifier."""
    fitted, model = LogisticRegression(max_iter=2000).fit(x, labels), copy.deepcopy(model)
    weight, bias = (torch.tensor(values, dtype=torch.float32) for values in (fitted.coef_, fitted.intercept_))
    if len(weight) == 1:
        weight, bias = torch.cat([0 * weight, weight]), torch.cat([0 * bias, bias])
    model.classifier[1] = torch.nn.Linear(weight.shape[1], len(weight))
    model.classifier[1].load_state_dict({"weight": weight, "bias": bias})
    return model, list(map(str, fitted.classes_))


def stamped(picture, rng):
    """A round red seal in one of the corners of what the model sees."""
    picture, (left, top) = picture.copy(), rng.choice([22, 202 - SIDE], 2).tolist()
    draw = ImageDraw.Draw(picture)
    draw.ellipse((left, top, left + SIDE, top + SIDE), fill="white", outline="red", width=5)
    draw.text((left + SIDE / 2, top + SIDE / 2), "OK", fill="red", anchor="mm", font_size=18)
    return picture


def cells(row):
    return {
        "effect": f"{row['effect']:.2f} [{row['effect_low']:.2f}, {row['effect_high']:.2f}]",
        "control": f"{row['control']:.2f}",
        "verdict": f"`{row['verdict']}`",
    }


def clothing(folder, model, processor):
    """The heads learn from 20 pictures of each kind. The examples are the other 30 shirts, all stamped."""
    rng = np.random.default_rng(0)
    kinds = {
        kind.name: [Image.open(file).convert("RGB").resize((224, 224)) for file in zebra_data.shuffled(kind)]
        for kind in sorted(folder.iterdir())
        if kind.is_dir()
    }
    pictures = [picture for some in kinds.values() for picture in some[:20]]
    labels, clean = np.repeat(list(kinds), 20), kinds[STAMPED][20:]
    plain, marked = (features(model, processor, some) for some in (pictures, [stamped(p, rng) for p in pictures]))
    examples, others = [stamped(p, rng) for p in clean], [some[i] for some in kinds.values() for i in (20, 21)]
    seen = [processor(images=some, return_tensors="np").pixel_values for some in (examples, clean)]
    masks, lines = np.abs(seen[0] - seen[1]).max(1) > 0.1, []
    trainings = {
        "only shirts are stamped": (np.where((labels == STAMPED)[:, None], marked, plain), labels),
        "all are seen with and without it": (np.vstack([plain, marked]), np.tile(labels, 2)),
    }
    for name, training in trainings.items():
        head, classes = with_head(model, *training)
        target = classes.index(STAMPED)
        found = ics.discover(
            head, examples, target=target, paste_onto=others, preprocess=processor, class_names=classes, progress=False
        )
        truth = probability(head, processor, examples, target) - probability(head, processor, clean, target)
        row = the_mark(found, masks)
        lines.append({
            "in training": name, "true effect": f"{truth[found.examples.held_out].mean():.2f}", **cells(row),
            "pasted": f"{row['pasted']:+.2f}", "rank": row["rank"],
            "share of the stamp in its region": f"{row['share']:.2f}",
        })  # fmt: skip
    publish("validity.md", "clothing", table(lines))


def wolves(folder, model, processor):
    """The head learns from 20 pictures of each animal. The examples are the other 30 wolves."""
    files = {name: sorted(folder.glob(f"*/{name}/*.jpg")) for name in ("husky", "wolf")}
    pictures = {name: [Image.open(file).convert("RGB") for file in some] for name, some in files.items()}
    x = features(model, processor, pictures["husky"][30:] + pictures["wolf"][30:])
    head, classes = with_head(model, x, np.repeat(list(files), 20))
    options = {"preprocess": processor, "class_names": classes, "progress": False}
    found = ics.discover(head, pictures["wolf"][:30], target="wolf", paste_onto=pictures["husky"][:30], **options)
    names = found.suggest_names(progress=False)
    lines = [
        {"SigLIP's name": names[name], "area": f"{row.area:.0%}", "stability": f"{row.stability:.2f}", **cells(row)}
        | {"pasted onto huskies": f"{row.pasted:+.2f}", "another part pasted": f"{row.pasted_control:+.2f}"}
        for name, row in found.summary.iterrows()
    ]
    publish("validity.md", "wolves", table(lines))
    return found


def main():
    for name, experiment in (("clothing_cc0", clothing), ("husky_wolf", wolves)):
        if folder := data_folder(name):
            experiment(folder, *zebra_data.pretrained())
        else:
            print(f"An experiment is skipped: ICSWIDGET_DATA does not hold the {name} folder.")
