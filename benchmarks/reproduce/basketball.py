"""Figure 5 of the ICS paper, on the pictures in $ICSWIDGET_DATA/basketball. SigLIP chooses each concept's items.

There are 100 examples, scored at the last layer from a white baseline. Each concept has up to 40 items, chosen among
772 random crops of 193 other pictures.
"""

import numpy as np
from PIL import Image

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import DOCS, data_folder, publish, table
from benchmarks.reproduce.zebra import MARKS

PHRASES = {
    "ball": "a basketball ball, close up",
    "jersey": "a basketball jersey",
    "floor": "a wooden court floor",
    "hoop": "a basketball hoop with its net",
}
EXPLAINED, CROPS, MOST = 100, 4, 40


def crops(files, rng):
    for picture in (Image.open(file).convert("RGB") for file in files):
        for side in rng.uniform(0.3, 0.7, CROPS) * min(picture.size):
            corner = rng.uniform(0, np.array(picture.size) - side)
            yield picture.crop((*corner.astype(int), *(corner + side).astype(int)))


def main():
    if not (folder := data_folder("basketball")) or not (zebra := data_folder("zebra")):
        print("The basketball experiment is skipped: ICSWIDGET_DATA does not hold the basketball and zebra folders.")
        return {}
    files = zebra_data.shuffled(folder)
    examples, pool = files[:EXPLAINED], list(crops(files[EXPLAINED:], np.random.default_rng(0)))
    phrases = {name: ics.Phrase(text, pool, most=MOST) for name, text in PHRASES.items()}
    matches = {name: phrase.matches(progress=False) for name, phrase in phrases.items()}
    items = {name: [pool[int(i)] for i in found.index[found.role == "item"]] for name, found in matches.items()}
    negatives, rows = zebra_data.shuffled(zebra / "random")[:150], []
    for short, name in (("ResNet-50", "microsoft/resnet-50"), ("ViT", zebra_data.VIT)):
        model, processor = zebra_data.pretrained(name)
        for against, concepts in (("assorted photographs", items), ("the other crops", phrases)):
            explainer = ics.ConceptExplainer(model, concepts, negatives=negatives, preprocess=processor, progress=False)
            result = explainer.explain(examples, target="basketball", baseline="white")
            cells = {name: MARKS[row.verdict].format(f"{row.ics:+.3f}") for name, row in result.summary.iterrows()}
            ranking = ", ".join(result.summary.sort_values("ics", ascending=False).index)
            rows.append({"model": short, "told from": against, **cells, "ranking": ranking})
            if len(rows) == 1:
                result.plot(score="ics").savefig(DOCS / "images/basketball.png", dpi=90)
    publish("reproduction.md", "basketball", table(rows))
    return items
