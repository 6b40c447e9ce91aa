"""The concept engine beside plain forward passes, Captum and scikit-learn."""

import tempfile

import numpy as np
import torch
from captum.attr import LayerIntegratedGradients
from captum.concept import TCAV, Concept
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch.utils.data import DataLoader

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, hardware, publish, table
from benchmarks.speed import photographs
from benchmarks.speed.timing import alone, best_batch, in_turns, row, timed
from benchmarks.zebra_data import POOLED, STAGE_3, STAGE_4
from icswidget.concepts.probes import fit_cavs
from icswidget.concepts.resampling import resample
from tests import kit


def whole_analysis(model, processor):
    concepts, negatives, examples, target = photographs.analysis()
    explainer = ics.ConceptExplainer(model, concepts, negatives=negatives, preprocess=processor, progress=False)
    return explainer.explain(examples, target=target)


def job():
    model, processor = zebra_data.pretrained()
    return timed(lambda: whole_analysis(model, processor))[0]


def cold(model, processor):
    concepts, negatives, examples, target = photographs.analysis()
    plain = kit.Then(model, lambda output: output.logits)

    def read(file):
        return processor(Image.open(file).convert("RGB"), return_tensors="pt")["pixel_values"][0]

    def loader(files, size):
        return DataLoader(files, size, collate_fn=lambda part: torch.stack([read(file) for file in part]))

    @torch.inference_mode()
    def forward(files, size):
        return torch.cat([plain(batch) for batch in loader(files, size)])

    size = best_batch(lambda size: forward(negatives[:16], size), [1, 2, 4, 8, 16])

    def captum():
        others = Concept(0, "random", loader(negatives, size))
        pairs = [
            [Concept(i + 1, name, loader(files, size)), others] for i, (name, files) in enumerate(concepts.items())
        ]
        with tempfile.TemporaryDirectory() as folder:
            tcav = TCAV(plain, [f"net.{POOLED}"], save_path=folder)
            parts = [tcav.interpret(batch, pairs, target=target) for batch in loader(examples, size)]
        return [np.mean([float(part[key][f"net.{POOLED}"]["sign_count"][0]) for part in parts]) for key in parts[0]]

    files = [*examples, *negatives, *(file for files in concepts.values() for file in files)]
    seconds, (ours, logits, scores) = in_turns(
        3, lambda: whole_analysis(model, processor), lambda: forward(files, size), captum
    )
    gap = np.abs(ours.examples.probability - logits[:20].softmax(1)[:, target].numpy()).max()
    assert gap < 1e-4
    work = (
        f"cold analysis of 300 {'zebra pictures' if data_folder('zebra') else 'crops'}: local, global, 4 x 1,100 CAVs"
    )
    tcav = f"TCAV scores {', '.join(f'{a:.2f} / {b:.2f}' for a, b in zip(ours.summary.tcav, scores, strict=True))}"
    return [
        row(work, f"forward passes, batch {size}", seconds[0], seconds[1], 1, f"probabilities within {gap:.0e}"),
        row("the same", "`captum.concept.TCAV`: global, one CAV, no null", seconds[0], seconds[2], 1.2, tcav),
    ]


def one_more(model, processor):
    concepts, negatives, examples, target = photographs.analysis()
    explainer = ics.ConceptExplainer(
        model, concepts, negatives=negatives, layers=[STAGE_3, STAGE_4], preprocess=processor, progress=False
    )
    x = processor([Image.open(file) for file in examples], return_tensors="pt")["pixel_values"]
    start, name, rounds, rows = 0 * x[:1], next(iter(concepts)), 5, []
    for layer, label, least, first in ((STAGE_4, "the last stage", 25, 1), (STAGE_3, "stage 3", 3, 8)):
        module, options = (
            model.get_submodule(layer),
            {"target": target, "layer": layer, "baseline": "black", "steps": 50},
        )
        attribute = LayerIntegratedGradients(
            lambda x: model(x).logits.softmax(1), module, multiply_by_inputs=False
        ).attribute
        size = best_batch(
            lambda size, f=attribute: f(x[:1], start, target, n_steps=16, internal_batch_size=size), [1, 2, 4, 8]
        )
        explainer.explain(x[:1], **options)
        ours, theirs = iter(range(first, 20)), iter(range(first, 20))  # each round takes an example not seen before
        seconds, (result, gradient) = in_turns(
            rounds,
            lambda i=ours, options=options: explainer.explain(x[[next(i)]], **options),
            lambda i=theirs, f=attribute, size=size: f(
                x[[next(i)]], start, target, n_steps=50, internal_batch_size=size
            ),
        )
        move = kit.activation(model, module, x[[first + rounds - 1]]) - kit.activation(model, module, start)
        expected = kit.two_projections(explainer, name, layer, move, gradient.detach())[0]
        gap = np.abs(result.draws.loc[name] - expected).max() / np.abs(expected).max()
        assert gap < 1e-3
        rows.append(
            row(
                f"one more example at {label}, 50 steps, all nulls",
                f"`LayerIntegratedGradients`, batch {size}",
                *seconds,
                least,
                f"ICS within {gap:.0e}",
            )
        )
    return rows


def probes(model, processor):
    concepts, *_ = photographs.analysis()
    with torch.no_grad():
        files = [file for files in concepts.values() for file in files]
        a = torch.cat(
            [model.resnet(**processor(Image.open(file), return_tensors="pt")).last_hidden_state for file in files]
        )
    labels, rows = np.arange(200) < 100, []
    for features, least in ((a.mean((2, 3)), 50), (a.flatten(1), 1000)):
        draws, chosen = resample(labels, np.arange(200), 100, 10, 0), [0, *range(100, 1100, 100)]
        x = (features - features.mean(0)).double().numpy()
        x /= np.sqrt((x**2).sum(1).mean())

        # At its default tolerance scikit-learn stops short of the optimum.
        def reference(x=x, draws=draws, chosen=chosen):
            bags = [(draws.counts[k] > 0, k) for k in chosen]
            return [
                LogisticRegression(C=100, tol=1e-6, max_iter=1000)
                .fit(x[bag], draws.labels[k, bag], draws.counts[k, bag])
                .coef_[0]
                for bag, k in bags
            ]

        def ours(features=features):
            return fit_cavs(features, resample(labels, np.arange(200), 100, 10, 0), None, 0, False)

        seconds, (cavs, weights) = in_turns(2, ours, reference)
        cosine = min(
            cavs.vectors(torch.cat(cavs.weights)[k : k + 1])[0].numpy() @ w / np.linalg.norm(w)
            for k, w in zip(chosen, weights, strict=True)
        )
        assert cosine > 0.999, cosine
        rows.append(
            row(
                f"1,100 probes, 200 items, d = {x.shape[1]:,}",
                "scikit-learn, extrapolated from 11 fits",
                seconds[0],
                100 * seconds[1],
                least,
                f"cosine {cosine:.5f} or more",
            )
        )
    return rows


def main():
    model, processor = zebra_data.pretrained()
    rows = []
    for part in (probes, one_more, cold):
        rows = part(model, processor) + rows
        print(table(rows), flush=True)
    seconds, peak = alone(__name__)
    memory = (
        "In a new process, where it also imports Captum, "
        f"the cold analysis takes {seconds:.0f} s and peaks at {peak:.2f} GB."
    )
    publish("performance.md", "concepts", f"{table(rows)}\n\n{memory} Hardware: {hardware()}.")
