"""This checkout beside the first release, which is taken from git. They take turns, each in its own process."""

import io
import json
import subprocess
import sys
import tarfile
import tempfile
import warnings
from contextlib import ExitStack
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from statistics import median

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import hardware, publish, table
from benchmarks.speed import photographs
from benchmarks.speed.timing import row, timed
from benchmarks.zebra_data import VIT, distilbert

ROOT, FIRST_RELEASE = Path(__file__).parents[2], "192034f"


def another_class():
    (model, processor), (concepts, negatives, examples, target) = zebra_data.pretrained(), photographs.analysis()
    explainer = ics.ConceptExplainer(model, concepts, negatives=negatives, preprocess=processor, progress=False)
    examples, classes = [*examples, *negatives], cycle([target, 1, 281, 292, 339])
    return lambda: explainer.explain(examples, target=next(classes)).summary.ics.tolist()


def analysis(model, preprocess, concepts, negatives, examples):
    def work():
        explainer = ics.ConceptExplainer(model, concepts, negatives=negatives, preprocess=preprocess, progress=False)
        return explainer.explain(examples).summary.ics.tolist()

    return work


def vit_concepts():
    concepts, negatives, examples, _ = photographs.analysis()
    concepts = {name: files[:15] for name, files in list(concepts.items())[:2]}
    return analysis(*zebra_data.pretrained(VIT), concepts, negatives[:25], examples[:5])


def reviews(*words):
    parts = ("plot", "acting", "score", "ending", "camera work", "script", "pace of it all", "cast", "humour", "set")
    return ics.Texts([f"The {a} was {word}, and so was the {b}." for word in words for a in parts for b in parts[:4]])


def text_concepts():
    concepts = {"praise": reviews("wonderful", "superb"), "blame": reviews("dreadful", "dull")}
    return analysis(*distilbert(), concepts, reviews("long", "French", "new"), reviews("lovely"))


def comparison(model, example, **options):
    options |= {"fill": "mean", "repeats": 2, "progress": False}
    return lambda: ics.revel.evaluate(model, example, **options).explanation(0, "SHAP").weights.ravel().tolist()


def text_masks():
    model, tokenizer = distilbert()
    return comparison(
        model, ics.Texts(["The plot wanders, but two fine actors save the evening."]), preprocess=tokenizer
    )


def picture_masks(hub, **options):
    (model, processor), example = zebra_data.pretrained(hub), photographs.analysis()[2][:1]
    return comparison(model, example, preprocess=processor, **options)


JOBS = {
    "another class for 100 cached examples": (another_class, 15),
    "ResNet-50: LIME and SHAP, 2 x 100 masks each": (partial(picture_masks, "microsoft/resnet-50"), 3),
    "ViT-B/16: a cold analysis of 60 pictures": (vit_concepts, 5),
    "ViT-B/16: LIME and SHAP, 2 x 24 masks each": (partial(picture_masks, VIT, evaluations=24), 5),
    "DistilBERT: a cold analysis of 320 texts": (text_concepts, 5),
    "DistilBERT: LIME and SHAP, 2 x 100 masks each": (text_masks, 5),
}


def serve():
    """Does each job that is named on a line of its input."""
    warnings.simplefilter("ignore")
    prepared = cache(lambda name: JOBS[name][0]())
    for line in sys.stdin:
        print(json.dumps(timed(prepared(line.strip()))), flush=True)


def ask(process, name):
    print(name, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def main():
    archive = subprocess.run(["git", "archive", FIRST_RELEASE, "icswidget"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return print("The first release is not in this copy's git history, so its table stays as it is.")
    rows = []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stack.enter_context(tarfile.open(fileobj=io.BytesIO(archive.stdout))).extractall(folder, filter="data")
        # A process finds the icswidget of the folder that it starts in.
        code = f"import sys; sys.path.append({str(ROOT)!r}); import {__name__} as m; m.serve()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        both = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", code], cwd=at, **pipes))
            for at in (ROOT, folder)
        ]
        for name, (_, rounds) in JOBS.items():
            runs = [[ask(process, name) for process in both] for _ in range(1 + rounds)][1:]
            seconds = [median(seconds for seconds, _ in column) for column in zip(*runs, strict=True)]
            gap = max(abs(a - b) for (_, ours), (_, theirs) in runs for a, b in zip(ours, theirs, strict=True))
            assert gap < 1e-4, (name, gap)
            rows.append(row(name, "the first release", *seconds, f"within {gap:.0e}"))
            print(table(rows[-1:]), flush=True)
    publish("performance.md", "release", f"{table(rows)}\n\nHardware: {hardware()}.")
