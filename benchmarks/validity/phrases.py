"""Phrases on the zebra data: which pictures are chosen, which phrases are refused, and how often ICS is fooled."""

import copy
from unittest import mock

import numpy as np
import pandas as pd
import torch

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, publish, table
from icswidget.cav.siglip import Siglip

PHRASES = {"striped": "stripes", "horse": "a horse", "dotted": "polka dots", "zigzagged": "a zigzag pattern"}
LACKING = (
    "a lighthouse, a giraffe, a tennis court, a bowl of ramen, a waterfall, a chess board, a helicopter, a cactus, "
    "a rainbow, a traffic jam, a campfire, a tattoo, a birthday party, a pyramid, an x-ray, a windmill, a sunflower, "
    "graffiti, a treadmill, lightning"
)
EACH, ASSORTED, TRIALS = 15, 60, 200


def pool_of(folder):
    """The thresholds were set on the other end of each folder."""
    kinds = {name: zebra_data.shuffled(folder / "concepts" / name)[:EACH] for name in PHRASES}
    kinds["assorted"] = zebra_data.shuffled(folder / "random")[:ASSORTED]
    return kinds, [file for files in kinds.values() for file in files]


def choices(kinds, pool):
    lines = []
    for name, text in PHRASES.items():
        matches = ics.Phrase(text, pool).matches(progress=False)
        right = pd.Series(
            [any(str(file).endswith(one) for file in kinds[name]) for one in matches.index], matches.index
        )
        chosen = matches.role == "item"
        lines.append({
            "phrase": text, "chosen": chosen.sum(), "precision": f"{right[chosen].mean():.2f}",
            f"of the {EACH} found": right[chosen].sum(), f"precision of the best {EACH}": f"{right[:EACH].mean():.2f}",
            "true ones among the negatives": right[matches.role == "negative"].sum(),
        })  # fmt: skip
    lacking, accepted = LACKING.split(", "), []
    for text in lacking:
        try:
            ics.Phrase(text, pool).matches(progress=False)
            accepted.append(f'"{text}"')
        except ValueError as error:
            assert "The pool lacks" in str(error)
    sentence = (
        f'Of {len(lacking)} phrases that the pool lacks, such as "{lacking[0]}", {len(lacking) - len(accepted)} are '
        f"refused. Accepted: {', '.join(accepted) or 'none'}."
    )
    publish("validity.md", "phrases", f"{table(lines)}\n\n{sentence}")


def false_alarms(kinds, pool, examples):
    model, processor = zebra_data.pretrained()
    options, rng = {"preprocess": processor, "progress": False}, np.random.default_rng(0)
    phrases = {text: ics.Phrase(text, pool) for text in PHRASES.values()}

    def line(name, summaries):
        verdicts = pd.concat(summaries).verdict
        return {"concepts": name, "tests": len(verdicts), "significant": verdicts.isin(["raises", "lowers"]).sum()}

    def at_random(self, pictures, texts, progress):
        return np.where(rng.permutation(len(pictures)) < EACH, 0.0, -20.0)[:, None]

    explainer, summaries = ics.ConceptExplainer(model, {"stripes": phrases["stripes"]}, **options), []
    with mock.patch.object(Siglip, "log_odds", at_random):
        for _ in range(TRIALS):
            explainer.add_concept("made up", phrases["stripes"])
            summaries.append(explainer.explain(examples, target="zebra", correction=None).summary.loc[["made up"]])
            explainer.remove_concept("made up")
    lines = [line("a phrase whose scores are shuffled, for zebra", summaries)]
    unrelated, count = copy.deepcopy(model), TRIALS // len(PHRASES)
    unrelated.classifier[1] = torch.nn.Linear(2048, count, bias=False)
    unrelated.classifier[1].weight.data = torch.tensor(rng.normal(0, 0.02, (count, 2048)), dtype=torch.float32)
    folders = {name: ics.Concept(kinds[name], [file for file in pool if file not in kinds[name]]) for name in PHRASES}
    for name, concepts, negatives in (("the four phrases", phrases, None), ("the four folders", folders, pool)):
        explainer = ics.ConceptExplainer(
            unrelated, concepts, negatives=negatives, class_names=list(map(str, range(count))), output="raw", **options
        )
        summaries = [explainer.explain(examples, target=target, correction=None).summary for target in range(count)]
        lines.append(line(f"{name}, for {count} outputs with random weights", summaries))
    publish("validity.md", "phrase-alarms", table(lines))


def main():
    if not (folder := data_folder("zebra")):
        print("The experiment on phrases is skipped: ICSWIDGET_DATA does not hold the zebra folder.")
        return
    kinds, pool = pool_of(folder)
    choices(kinds, pool)
    false_alarms(kinds, pool, zebra_data.analysis(folder)[2])
