"""Objects in scenes: the ICS paper's BAM experiments, on BAM-style data."""

import numpy as np

import icswidget as ics
from benchmarks.report import interval, publish, table
from benchmarks.reproduce.contrast import by_class, scored_only
from icswidget import datasets

OTHER = {"object": "scene", "scene": "object"}
LAYERS = ["block2", "block3", "pool"]
FORGETTING = ics.ConceptForgetting(100)


class Experiment:
    def __init__(self, models=None, examples=20):
        self.models = models or {kind: datasets.scenes_model(kind) for kind in OTHER}
        self.data, self.test = datasets.objects_in_scenes(1500, seed=1), datasets.objects_in_scenes(400, seed=2)
        self.examples = examples

    def explainers(self, items=100, **options):
        """The first three objects and the first three scenes, each against pictures without it."""
        concepts, data = {}, self.data
        for kind in OTHER:
            for k, name in enumerate(getattr(data, f"{kind}_names")[:3]):
                has = getattr(data, f"{kind}s") == k
                concepts[name] = scored_only(data.images[has][:items], data.images[~has][:items])
        options |= {"preprocess": datasets.to_tensor, "permutations": 1, "progress": False}
        return {kind: ics.ConceptExplainer(model, concepts, **options) for kind, model in self.models.items()}

    def contrasts(self, explainers, **options):
        test = self.test
        results = {
            kind: by_class(explainer, test.images, getattr(test, f"{kind}s"), range(6), self.examples, **options)
            for kind, explainer in explainers.items()
        }
        return {
            name: ics.model_contrast(results[kind][k], results[OTHER[kind]], name)
            for kind in OTHER
            for k, name in enumerate(getattr(test, f"{kind}_names")[:3])
        }

    def means(self, explainers, **options):
        """The mean over the six concepts of the median MCS."""
        black, forgetting = (self.contrasts(explainers, baseline=b, **options).values() for b in ("black", FORGETTING))
        cells = {"ICS, black": (black, "ics"), "ICS, forgetting": (forgetting, "ics"), "TCAV score": (black, "tcav")}
        return {name: f"{np.mean([c.mcs[score] for c in found]):.3f}" for name, (found, score) in cells.items()}


def peaks(model, pasted):
    """For each object, the share of its maps that peak inside its box. `pasted` puts other objects in the negatives."""
    data, test = datasets.objects_in_scenes(600, seed=1), datasets.objects_in_scenes(200, seed=2)
    concepts = {name: data.images[data.objects == k][:50] for k, name in enumerate(data.object_names)}
    negatives = datasets.objects_in_scenes(100, seed=3, pasted=pasted).images
    options = {"preprocess": datasets.to_tensor, "layers": "block4", "permutations": 1, "progress": False}
    explainer, hits = (
        ics.ConceptExplainer(model, concepts, negatives=negatives, **options),
        {name: [] for name in concepts},
    )
    for image, k, (left, top, right, bottom) in zip(test.images, test.objects, test.boxes, strict=True):
        found = explainer.concept_map(image, test.object_names[k], target=k)
        y, x = (np.array(np.unravel_index(found.argmax(), found.shape)) + 0.5) * len(image) / len(found)
        hits[test.object_names[k]].append(left <= x <= right and top <= y <= bottom)
    return {name: np.mean(inside) for name, inside in hits.items()}


def main():
    run = Experiment()
    rows = [
        {"negatives": label, **{name: f"{share:.0%}" for name, share in peaks(run.models["object"], pasted).items()}}
        for label, pasted in (("bare scenes", False), ("scenes with other digits", True))
    ]
    publish("reproduction.md", "scenes-maps", table(rows))
    explainers = run.explainers(layers=LAYERS)
    black, forgetting = (run.contrasts(explainers, baseline=baseline) for baseline in ("black", FORGETTING))
    rows = [
        {
            "concept": name, "ICS, black": interval(black[name].loc["ics"]),
            "paper": "0.15 to 0.18" if i < 3 else "0.19 to 0.21",
            "ICS, forgetting": interval(forgetting[name].loc["ics"]),
            "paper ": "0.73 to 0.75" if i < 3 else "0.83 to 0.92",
            "TCAV score": interval(black[name].loc["tcav"]),
        }
        for i, name in enumerate(black)
    ]  # fmt: skip
    publish("reproduction.md", "scenes-last", table(rows))
    paper = ["conv4: 0.01 and 0.25", "conv5: 0.06 and 0.61", "last: 0.18 and 0.81"]
    rows = [
        {"layer": layer, **run.means(explainers, layer=layer), "paper, black and forgetting": theirs}
        for layer, theirs in zip(LAYERS, paper, strict=True)
    ]
    publish("reproduction.md", "scenes-depth", table(rows))
    rows = [
        {
            "items a side": items,
            "copies of each": copies,
            "rows / dimensions": f"{2 * items * (1 + copies) / 64:.2f}",
            **run.means(run.explainers(items, augment=copies)),
        }
        for items, copies in [(4, 0), (10, 0), (30, 0), (100, 0), (200, 0), (10, 2), (10, 9)]
    ]
    publish("reproduction.md", "scenes-items", table(rows))
