"""Figure 4 of the ICS paper, on the pictures in $ICSWIDGET_DATA/zebra."""

import re

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import DOCS, data_folder, publish, table

MARKS = {"raises": "**{}**", "lowers": "**{}**", "within_null": "{}", "not_encoded": "({})"}


def main():
    if not (folder := data_folder("zebra")):
        print("The zebra experiment is skipped: ICSWIDGET_DATA does not hold the zebra folder.")
        return
    concepts, negatives, examples = zebra_data.analysis(folder)
    striped = zebra_data.shuffled(folder / "concepts/striped")
    concepts = {
        "zebra": zebra_data.shuffled(folder / "examples/zebra")[-50:],
        **concepts,
        "striped, no hides": [f for f in striped if int(re.search(r"\d+", f.name)[0]) in zebra_data.PLAIN_STRIPES],
    }
    for name, short in (("microsoft/resnet-50", "resnet"), ("google/vit-base-patch16-224", "vit")):
        model, processor = zebra_data.pretrained(name)
        listed = ics.list_layers(model, examples[:2], processor)
        blocks = listed.name[listed.type == "ViTLayer"].tolist()
        layers = (
            [blocks[-2], "classifier:input"] if blocks else [zebra_data.STAGE_3, zebra_data.STAGE_4, zebra_data.POOLED]
        )
        explainer = ics.ConceptExplainer(
            model, concepts, negatives=negatives, layers=layers, preprocess=processor, progress=False
        )
        rows = []
        for baseline in ("average_activation", "white"):
            for layer in layers:
                result = explainer.explain(examples, target="zebra", layer=layer, baseline=baseline)
                cells = {
                    concept: MARKS[row.verdict].format(f"{row.ics:+.3f}")
                    + (" absent" if row.presence < 0 and row.verdict in ("raises", "lowers") else "")
                    for concept, row in result.summary.iterrows()
                }
                error = f"{result.examples.integration_error.max():.3f}"
                rows.append(
                    {
                        "baseline": baseline,
                        "layer": f"`{layer}`",
                        **cells,
                        "coverage": f"{result.coverage:.2f}",
                        "worst integration error": error,
                    }
                )
                if layer == zebra_data.POOLED and baseline != "white":
                    result.plot().savefig(DOCS / "images/zebra.png", dpi=90)
        publish("reproduction.md", f"zebra-{short}", table(rows))
