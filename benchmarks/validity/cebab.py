"""CEBaB (Abraham et al., 2022): restaurant reviews that people rewrote to change one aspect, on DistilBERT.

The annotations are the 1,755 reviews of `train_exclusive`, with no labels. The truth is the probability for a review in
which an aspect is good, minus that for its version in which it is bad. The estimate sees only the first of the two.
"""

import json
import zipfile

import numpy as np
import pandas as pd
import torch

import icswidget as ics
from benchmarks.report import data_folder, publish, table

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ASPECTS = ["food", "service", "ambiance", "noise"]


def pretrained():
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    return AutoModelForSequenceClassification.from_pretrained(NAME).eval(), AutoTokenizer.from_pretrained(NAME)


def split(folder, name):
    with zipfile.ZipFile(folder / "CEBaB-v1.1.zip") as archive:
        return pd.DataFrame(json.loads(archive.read(f"CEBaB-v1.1/{name}.json")))


def annotations(reviews, with_stars=False):
    """An aspect is 1 where it was judged good, 0 where bad, and blank otherwise."""
    aspects = {name: reviews[f"{name}_aspect_majority"].map({"Positive": 1, "Negative": 0}) for name in ASPECTS}
    return ics.Annotations(list(reviews.description), aspects, labels=reviews.review_majority if with_stars else None)


def pairs(reviews, aspect):
    """Versions of one review in which this aspect is good and bad, and nothing else was edited."""
    versions = reviews[reviews.is_original | (reviews.edit_type == aspect)]
    good, bad = (versions[versions[f"{aspect}_aspect_majority"] == side] for side in ("Positive", "Negative"))
    both = good.merge(bad, on="original_id")
    return list(both.description_x), list(both.description_y)


@torch.no_grad()
def positive(model, tokenizer, texts):
    batches = (tokenizer(texts[i : i + 32], padding=True, return_tensors="pt") for i in range(0, len(texts), 32))
    return torch.cat([model(**batch).logits.softmax(1)[:, 1] for batch in batches]).numpy()


def estimates(explainer, aspect, good):
    """By estimate, a value for each example. Also the aspect's row of the summary."""
    result = explainer.explain(good, target="POSITIVE")
    local, row = result.local.xs(aspect, level="concept"), result.summary.loc[aspect]
    found = {"adjusted": local.effect, "ICS": local.ics, "TCAV score": np.sign(local.cs), "zero": 0 * local.ics}
    return {name: values.to_numpy() for name, values in found.items()}, row


def main():
    if not (folder := data_folder("cebab")):
        print("CEBaB is skipped: ICSWIDGET_DATA does not hold the cebab folder.")
        return
    (model, tokenizer), train = pretrained(), split(folder, "train_exclusive")
    options = {"preprocess": tokenizer, "progress": False}
    explainer = ics.ConceptExplainer(model, annotations(train), **options)
    starred = ics.ConceptExplainer(model, annotations(train, True), permutations=1, **options)
    errors, lines = {}, []
    for name in ("dev", "test"):
        for aspect in ASPECTS:
            good, bad = pairs(split(folder, name), aspect)
            truth = positive(model, tokenizer, good) - positive(model, tokenizer, bad)
            found, row = estimates(explainer, aspect, good)
            found["adjusted, with the stars as labels"] = estimates(starred, aspect, good)[0]["adjusted"]
            for estimate, values in found.items():
                pair = abs(values.mean() - truth.mean()), np.abs(values - truth).mean()
                errors.setdefault(estimate, {}).setdefault(name, []).append(pair)
            if name == "test":
                measured = ics.intervene(model, good, {aspect: ics.Edit(bad)}, target="POSITIVE", **options)
                lines.append(
                    {
                        "aspect": aspect,
                        "pairs": len(good),
                        "by hand": f"{truth.mean():.3f}",
                        "measured": f"{measured.summary.effect.iat[0]:.3f}",
                        "adjusted": f"{row.effect:.2f} [{row.effect_low:.2f}, {row.effect_high:.2f}]",
                        "ICS": f"{row.ics:.3f}",
                        "TCAV score": f"{row.tcav:.2f}",
                    }
                )
    publish("validity.md", "cebab-aspects", table(lines))
    rows = [
        {"estimate": estimate}
        | {
            f"{name}, {of}": f"{np.mean(by_split[name], 0)[i]:.3f}"
            for i, of in enumerate(("class", "single examples"))
            for name in by_split
        }
        for estimate, by_split in errors.items()
    ]
    publish("validity.md", "cebab-errors", table(rows))
