"""The concept engine beside plain forward passes, Captum and scikit-learn."""

import tempfile
from statistics import median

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
from icswidget.cav.probes import fit_cavs, resample
from tests import kit

LADDER = (16, 24, 32, 40, 48, 64, 80, 96, 128, 192, 384)  # Captum's steps, tried in turn


def whole_analysis(model, processor, folder=None):
    concepts, negatives, examples, target = photographs.analysis()
    options = {"negatives": negatives, "preprocess": processor, "cache_dir": folder, "progress": False}
    return ics.ConceptExplainer(model, concepts, **options).explain(examples, target=target)


def job(folder=None):
    (model, processor), _ = zebra_data.pretrained(), photographs.analysis()
    seconds, result = timed(lambda: whole_analysis(model, processor, folder))
    return seconds, result.summary.ics.tolist()


def restart():
    """The row, and the peak memory of a cold analysis."""
    with tempfile.TemporaryDirectory() as folder:
        alone(__name__, folder)
        runs = [[alone(__name__, where) for where in (folder, None)] for _ in range(3)]
    seconds = [median(seconds for (seconds, _), _ in column) for column in zip(*runs, strict=True)]
    ((_, ours), _), ((_, theirs), peak) = runs[-1]
    gap = np.abs(np.subtract(ours, theirs)).max()
    assert gap < 1e-5
    work = "the same in a new process, with its activations in `cache_dir`"
    return row(work, "a new process without", *seconds, f"ICS within {gap:.0e}"), peak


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
        row(work, f"forward passes, batch {size}", seconds[0], seconds[1], f"probabilities within {gap:.0e}"),
        row("the same", "`captum.concept.TCAV`: global, one CAV, no null", seconds[0], seconds[2], tcav),
    ]


def one_more(model, processor):
    concepts, negatives, examples, target = photographs.analysis()
    explainer = ics.ConceptExplainer(
        model, concepts, negatives=negatives, layers=[STAGE_3, STAGE_4], preprocess=processor, progress=False
    )
    x = processor([Image.open(file) for file in examples], return_tensors="pt")["pixel_values"]
    start, name = 0 * x[:1], next(iter(concepts))

    def probability(x):
        return model(x).logits.softmax(1)

    def measure(layer, steps, indices, work):
        """Each round takes an example that was not seen before."""
        module, options = model.get_submodule(layer), {"target": target, "layer": layer, "baseline": "black"}
        attribute = LayerIntegratedGradients(probability, module, multiply_by_inputs=False).attribute
        size = best_batch(
            lambda size: attribute(x[:1], start, target, n_steps=16, internal_batch_size=size), [1, 2, 4, 8]
        )
        explainer.explain(x[:1], steps=steps, **options)
        runs, gaps = [], []
        for one in x[indices, None]:
            ours, result = timed(lambda one=one: explainer.explain(one, steps=steps, **options))
            move = kit.activation(model, module, one) - kit.activation(model, module, start)
            change = (result.examples.probability - result.examples.baseline_probability).item()
            for count in LADDER if steps == "auto" else [steps]:  # only the run that is close enough is charged
                theirs, gradient = timed(
                    lambda one=one, count=count: attribute(one, start, target, n_steps=count, internal_batch_size=size)
                )
                if abs((move * gradient).sum() - change) <= 0.005:
                    break
            assert steps != "auto" or result.examples.integration_error.item() <= 0.005
            expected = kit.two_projections(explainer, name, layer, move, gradient.detach())[0]
            gaps.append(np.abs(result.draws.loc[name] - expected).max())
            runs.append((ours, theirs, count))
        assert max(gaps) < (0.005 if steps == "auto" else 1e-5)
        ours, theirs, count = (median(column) for column in zip(*runs, strict=True))
        peer = f"`LayerIntegratedGradients`, {count} steps, batch {size}"
        return row(f"one more example at {work}, all nulls", peer, ours, theirs, f"ICS within {max(gaps):.0e}")

    return [
        measure(STAGE_4, 50, range(1, 10), "the last stage, 50 steps"),
        measure(STAGE_3, "auto", range(10, 15), "stage 3, to an error of 0.005"),
    ]


def probes(model, processor):
    concepts, *_ = photographs.analysis()
    with torch.no_grad():
        files = [file for files in concepts.values() for file in files]
        a = torch.cat(
            [model.resnet(**processor(Image.open(file), return_tensors="pt")).last_hidden_state for file in files]
        )
    labels, rows = np.arange(200) < 100, []
    for features in (a.mean((2, 3)), a.flatten(1)):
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
    again, peak = restart()
    rows.insert(2, again)
    memory = f"In a new process the cold analysis peaks at {peak:.2f} GB."
    publish("performance.md", "concepts", f"{table(rows)}\n\n{memory} Hardware: {hardware()}.")
