"""BARS: tables 1 to 3 of the ICS paper."""

import icswidget as ics
from benchmarks.report import DOCS, interval, publish, table
from benchmarks.reproduce.contrast import by_class
from icswidget import datasets

LAYERS = ["relu1", "relu2", "relu3"]
OTHER = {"orientation": "colour", "colour": "orientation"}
PAPER = {  # by layer: MCS of the TCAV score, of ICS with black, and of ICS with maximum entropy
    "orientation": [("0.00 [0, 1]", 0.36, 0.46), ("0.00 [0, 1]", 0.33, 0.47), ("1.00 [0, 1]", 0.42, 0.35)],
    "colour": [("0.93 [0, 1]", 0.41, 0.47), ("0.00 [0, 0]", 0.45, 0.36), ("1.00 [0, 1]", 0.56, 0.34)],
}
PAPER_BASELINES = {
    "noise": "0.60", "black": "0.62", "average_activation": "0.01, 0.01, 0.06", "mean": "0.66", "max_entropy": "0.50",
    "white": "1.00",
}  # fmt: skip


class Experiment:
    def __init__(self, size=100, items=500, examples=100, **options):
        self.size, self.examples = size, examples
        data, self.test = datasets.bars(2 * items, size=size, seed=1), datasets.bars(5 * examples, size=size, seed=2)
        concepts = {
            name: ics.Concept(data.images[getattr(data, name) == 1], negatives=data.images[getattr(data, name) == 0])
            for name in OTHER
        }
        options |= {"negatives": datasets.bars(500, size=size, seed=3).images, "layers": LAYERS, "progress": False}
        self.models = {name: datasets.bars_model(name, size=size) for name in OTHER}
        self.explainers = {
            name: ics.ConceptExplainer(model, concepts, **options) for name, model in self.models.items()
        }

    def results(self, model, **options):
        labels = getattr(self.test, model)
        return by_class(self.explainers[model], self.test.images, labels, (0, 1), self.examples, **options)

    def contrasts(self, layer, baseline):
        results = {name: self.results(name, layer=layer, baseline=baseline) for name in OTHER}
        return {name: ics.model_contrast(results[name][1], results[OTHER[name]], name) for name in OTHER}

    def effect(self, concept):
        """G in the orientation model."""
        versions = [datasets.bars(500, size=self.size, seed=2, **{concept: value}).images for value in (0, 1)]
        return ics.counterfactual_effect(self.models["orientation"], versions)


def main():
    run = Experiment()
    found = {(layer, b): run.contrasts(layer, b) for layer in LAYERS for b in ("black", "max_entropy")}
    rows = []
    for concept in OTHER:
        for layer, (tcav, black, entropy) in zip(LAYERS, PAPER[concept], strict=True):
            ours = [found[layer, baseline][concept] for baseline in ("black", "max_entropy")]
            rows.append({
                "concept": concept, "layer": layer,
                "ICS, black": interval(ours[0].loc["ics"]), "paper": black,
                "ICS, max entropy": interval(ours[1].loc["ics"]), "paper ": entropy,
                "TCAV score": interval(ours[0].loc["tcav"]), "paper  ": tcav,
            })  # fmt: skip
    publish("reproduction.md", "bars-mcs", table(rows))

    explainer, vertical = run.explainers["orientation"], run.test.images[run.test.orientation == 1][: run.examples]
    layers = explainer.explain_layers(vertical, target=1, baseline="black", correction="bonferroni")
    extreme = {layer: ((one.tcav_draws - 0.5).abs() > 0.4).mean(axis=1) for layer, one in layers.results.items()}
    rows = [
        {
            "layer": layer, "concept": concept, "AUC": f"{row.auc:.2f}", "ICS": f"{row.ics:+.4f}",
            "null": f"[{row.null_low:+.4f}, {row.null_high:+.4f}]",
            "verdict": row.verdict, "TCAV score": f"{row.tcav:.2f}",
            "CAVs with a TCAV score under 0.1 or over 0.9": f"{extreme[layer][concept]:.0%}",
        }
        for (layer, concept), row in layers.iterrows()
    ]  # fmt: skip
    publish("reproduction.md", "bars-colour", table(rows))
    layers.plot().savefig(DOCS / "images/bars.png", dpi=90)

    rows = []
    for baseline, paper in PAPER_BASELINES.items():
        results = {layer: explainer.explain(vertical, target=1, layer=layer, baseline=baseline) for layer in LAYERS}
        ours = {layer: f"{result.examples.baseline_probability.mean():.2f}" for layer, result in results.items()}
        rows.append({"baseline": baseline, **ours, "paper": paper})
    effects = (
        f"G in the orientation model: {run.effect('colour'):.4f} for colour (paper: 0.0011), "
        f"{run.effect('orientation'):.4f} for orientation."
    )
    publish("reproduction.md", "bars-baselines", f"{table(rows)}\n\n{effects}")
