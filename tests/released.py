"""Seeded cases of both halves, whose numbers and saved files are recorded in tests/data.

`python -m tests.released <folder>` saves a file of each kind with the code as it is, and writes what each file gives to
numbers.json beside them. What is already there stands for what users have seen and saved, so it is left as it is.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

import icswidget as ics
from icswidget import revel
from tests import kit, nets
from tests.audit import letters, ponds
from tests.discovery import marks
from tests.quiz import people

FITTING = {"bootstraps": 5, "permutations": 10, "seed": 3, "progress": False}
WORDS = ["a", "film", "plot", "very", "long", "good", "bad"]


def with_weights(model):
    """Weights from NumPy's generator, whose stream does not change with the version of torch."""
    rng = np.random.default_rng(0)
    for parameter in model.parameters():
        parameter.data = torch.tensor(rng.normal(0, 0.4, parameter.shape), dtype=torch.float32)
    return model.eval()


def pictures():
    layers = [nn.Conv2d(3, 5, 3), nn.Tanh(), nn.Conv2d(5, 6, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    own = ics.Concept(kit.pictures(11, 2, 1), negatives=kit.pictures(11, 5, 2))
    return {
        "model": with_weights(nn.Sequential(*layers, nn.Linear(6, 3))),
        "preprocess": kit.to_tensor,
        "concepts": {"red": kit.pictures(12, 1, 0), "green": own},
        "fitting": {"negatives": kit.pictures(20, 3), "layers": ["1", "4"], "augment": 1},
        "examples": [*kit.pictures(2, 4, 0), *kit.pictures(1, 6, 1)],
        "baselines": [
            *("average_activation", "mean", "median", "black", "white", "noise", "max_entropy"),
            *("concept_occluding", "concept_forgetting", ics.ConceptForgetting(0.5), kit.pictures(2, 7)),
        ],
        "masking": [
            {"features": revel.Grid(3), "fill": "mean"},
            {"features": revel.Grid(4), "fill": "blur", "leaf_k": 3},
        ],
    }


def token_ids(text):
    return [WORDS.index(word) for word in text.split()] or [0]


def text():
    rng = np.random.default_rng(1)

    def sentences(n, word):
        return ics.Texts([" ".join([*rng.choice(WORDS[:5], 4 + i % 3), word]) for i in range(n)])

    pooled = kit.Then(nn.Linear(5, 5), lambda y: y.tanh().mean(1))
    return {
        "model": with_weights(nn.Sequential(nn.Embedding(len(WORDS), 5), pooled, nn.Linear(5, 2))),
        "preprocess": token_ids,
        "concepts": {"praise": sentences(12, "good"), "blame": sentences(12, "bad")},
        "fitting": {"negatives": sentences(20, "a"), "layers": ["0", "1"]},
        "examples": ics.Texts(["a very good film a very long plot", "bad plot", "a good long bad film"]),
        "baselines": ["average_activation", "max_entropy", "concept_occluding", ics.Texts(["a film"])],
        "masking": [{}, {"fill": "a", "norm": 1}],
    }


def table():
    rng = np.random.default_rng(2)
    rows = pd.DataFrame(rng.normal(10, 3, (70, 7)), columns=list("abcdefg")).assign(town=rng.choice(list("xyz"), 70))
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder=StandardScaler()).fit(rows)
    classifier = make_pipeline(encoder, LogisticRegression(tol=1e-10)).fit(rows, rows.a + rows.b > 20)
    return {
        "model": with_weights(nn.Sequential(nn.Linear(10, 6), nn.Tanh(), nn.Linear(6, 2))),
        "preprocess": encoder,
        "concepts": {"high a": rows[3:][rows.a[3:] > 12]},
        "fitting": {"negatives": rows[3:][rows.a[3:] < 11], "pool": "none"},
        "examples": rows[:3],
        "baselines": ["average_activation", "median", "black", "concept_forgetting", rows[5:7]],
        "masking": [
            {"fill": "mean", "background": rows},
            {"fill": "mean", "background": rows, "model": classifier, "preprocess": None},
        ],
    }


CASES = {"pictures": pictures, "text": text, "table": table}


def first_examples(case, n):
    chosen = case["examples"][:n]
    return ics.Texts(chosen) if isinstance(case["examples"], ics.Texts) else chosen


def explainer_of(case):
    return ics.ConceptExplainer(
        case["model"], case["concepts"], preprocess=case["preprocess"], **case["fitting"], **FITTING
    )


def comparison_of(case, masking):
    methods = [revel.Lime(), revel.Shap(), revel.RevelLime(2), revel.RevelShap()]
    options = {"model": case["model"], "preprocess": case["preprocess"], "evaluations": 60, "repeats": 2, **masking}
    return revel.evaluate(examples=first_examples(case, 2), methods=methods, seed=3, progress=False, **options)


def sweep():
    case = pictures()
    options = {"features": [revel.Grid(2), revel.Grid(3)], "sigma": [1, 3], "evaluations": [30], "repeats": 2}
    return revel.sweep(
        case["model"], case["examples"][:1], fill="mean", preprocess=kit.to_tensor, progress=False, **options
    )


def columns(frame):
    """As they read from JSON, where a tuple is a list."""
    return json.loads(json.dumps({str(name): column.tolist() for name, column in frame.reset_index().items()}))


TABLES = {
    ics.ConceptResult: "summary local examples similarity",
    ics.InterventionResult: "summary local examples",
    ics.Discovery: "summary strength examples",
    ics.AuditResult: "findings overview accuracy confusion mistakes groups differences accuracy_differences examples",
    ics.CheckResult: "summary",
    ics.RepairResult: "summary",
    ics.QuizResult: "summary tests participants examples agreement",
    revel.RevelResult: "scores null_scores summary agreement missing tests cost examples",
}


def numbers_of(result):
    """The public tables of any kind of result, without times, and without readings, which may be reworded."""
    if isinstance(result, ics.Shortcuts):
        pictures, labels, _ = ponds.pictures(32)
        return numbers_of(ics.check(ponds.old(), pictures, result, labels=labels, **ponds.OPTIONS))
    tables = {name: getattr(result, name) for name in TABLES[type(result)].split()}
    found = {name: columns(one.drop(columns=["seconds", "reading"], errors="ignore")) for name, one in tables.items()}
    if isinstance(result, ics.ConceptResult):
        found["target"] = result.settings["target"]
    if isinstance(result, ics.Discovery):
        examples = result.examples.index
        found["regions"] = {
            one: [np.packbits(result.region(i, one)).tobytes().hex() for i in examples] for one in result
        }
    if isinstance(result, revel.RevelResult) and "features" not in result.scores:
        methods = result.summary.index
        found["weights"] = {name: result.explanation(1, name, 1).weights.ravel().tolist() for name in methods}
        found["attributions"] = result.attributions("SHAP").to_numpy().ravel().tolist()
        found["preferred"] = list(result.preferred)
    return found


def concept_numbers(case, explainer):
    examples, first = case["examples"], explainer.layers[0]
    found = {
        f"baseline {i}": numbers_of(explainer.explain(examples, baseline=baseline, labels=[0, 1, 0]))
        for i, baseline in enumerate(case["baselines"])
    }
    found["first layer"] = numbers_of(explainer.explain(examples, layer=first, target=0, steps=16))
    found["layers"] = columns(explainer.explain_layers(examples, target=1, correction="bh"))
    name = explainer.concepts[0]
    found["cav"] = explainer.cav(name, first, 2).ravel().tolist()
    if not isinstance(examples, pd.DataFrame):
        found["map"] = explainer.concept_map(first_examples(case, 1), name).ravel().tolist()
    return found


def revel_numbers(case):
    """The recorded numbers give one reason for every prescriptivity that the metric's own removals leave undefined."""
    found = {str(i): numbers_of(comparison_of(case, masking)) for i, masking in enumerate(case["masking"])}
    for numbers in found.values():
        reasons = numbers["missing"]["reason"]
        reasons[:] = ["the explanation never changes class" if "another order" in why else why for why in reasons]
    return found


def with_effects():
    """An explainer with every kind of evidence, and a result of `intervene`."""
    case = table()
    rows = case["masking"][0]["background"]
    flags = pd.DataFrame({"high a": rows.a > 10, "town": rows.town})
    edits = {"b": ics.Edit({"b": 0}), "c": ics.edits.ShuffleColumn("c")}
    concepts = {**ics.Annotations(rows, flags, rows.b > 10), **edits, "high d": rows[rows.d > 11]}
    shared = {"preprocess": case["preprocess"], "seed": 3, "progress": False}
    explainer = ics.ConceptExplainer(case["model"], concepts, bootstraps=5, permutations=2, **shared)
    return explainer, ics.intervene(case["model"], rows[:9], edits, labels=[0, 1, 0] * 3, **shared)


def noise(n, lift, shape):
    return torch.tensor(np.random.default_rng(n).normal(lift, 1, (n, *shape)), dtype=torch.float32)


def visits(n, lift):
    rows = pd.DataFrame(noise(n, lift, [2]).numpy(), columns=["age", "weight"])
    return {"image": kit.pictures(n, n, 0 if lift else None), "row": rows}


def case_of(model, draw, preprocess=None):
    return {
        "model": with_weights(model),
        "preprocess": preprocess,
        "concepts": {"high": draw(12, 1)},
        "fitting": {"negatives": draw(20, 0)},
        "examples": draw(3, 1),
    }


SINCE_FORMAT_4 = {
    "signal": lambda: case_of(nets.convolving(1, 2), lambda n, lift: noise(n, lift, (2, 32))),
    "volume": lambda: case_of(nets.convolving(3, 1), lambda n, lift: noise(n, lift, (1, 4, 6, 6))),
    "several": lambda: case_of(kit.seeded(nets.Clinic), visits, {"image": kit.to_tensor}),
}


def results_of(case):
    """An explainer, and a result of each half."""
    options = {"features": revel.Grid(2), "fill": 0, "evaluations": 40, "repeats": 2, "seed": 3, "progress": False}
    compared = revel.evaluate(case["model"], case["examples"], preprocess=case["preprocess"], **options)
    explainer = explainer_of(case)
    return {"explainer": explainer, "concepts": explainer.explain(case["examples"]), "revel": compared}


def discoveries():
    """By the kind of input: a model, its examples and its `preprocess`."""
    return {
        "pictures": (marks.model(), marks.pictures(20)[0], ics.datasets.to_tensor),
        "text": (marks.Reader(), marks.texts(20), marks.ids_of),
        "table": (*marks.rows(60), None),
    }


def audits():
    few = {"bootstraps": 2, "permutations": 2, "progress": False}
    (rows, accepted), judges = ponds.applicants(20), {"old": ponds.judge(6.0), "new": ponds.judge(0.0)}
    concepts = {**ics.Annotations(rows, rows[["form"]]), "score": ics.Edit({"score": 0})}
    texts, praised = ponds.reviews(20)
    return {
        "pictures": ponds.audit(n=10, on_whales=3),
        "two_models": ponds.audit({"old": ponds.old(), "new": ponds.new()}, n=12, on_whales=3, **few),
        "text": ics.audit(ponds.reader(3), texts, labels=praised, n=3, preprocess=marks.ids_of, **few),
        "table": ics.audit(judges, rows, concepts, accepted, **few),
    }


def quiz_scores():
    return ics.score_quiz(people.study(people.result(), (3, 2, 3))[0])


def to_save():
    """Everything that is kept as a file, with the file's name: its case, and its kind."""
    yield "sweep", sweep()
    explainer, measured = with_effects()
    yield "effects-explainer", explainer
    yield "effects-concepts", explainer.explain(table()["examples"])
    yield "effects-intervention", measured
    for name, build in CASES.items():
        case = build()
        explainer = explainer_of(case)
        yield f"{name}-explainer", explainer
        yield f"{name}-concepts", explainer.explain(case["examples"], labels=[0, 1, 0])
        yield f"{name}-revel", comparison_of(case, case["masking"][0])
    for name, build in SINCE_FORMAT_4.items():
        for kind, made in results_of(build()).items():
            yield f"{name}-{kind}", made
    for name, (model, examples, preprocess) in discoveries().items():
        found = ics.discover(model, examples, 3, target=0, paste_onto=True, preprocess=preprocess, progress=False)
        yield f"found_{name}-discovery", found
        explainer = ics.ConceptExplainer(model, found, preprocess=preprocess, progress=False)
        explainer.explain(examples)
        yield f"found_{name}-explainer", explainer
    for name, widget in audits().items():
        yield f"audited_{name}-audit", widget.result
    yield "quiz-scores", quiz_scores()
    yield from since_format_10()


def since_format_10():
    """Cues of each medium, what is made of them, and a comparison of two classes."""
    pictures, labels, _ = ponds.pictures(32)
    marked = ponds.audit(n=32).result
    options = {"labels": labels, **ponds.OPTIONS}
    yield "marked-audit", marked
    yield "marked-shortcuts", marked.shortcuts
    yield "marked-check", ics.check(ponds.old(), pictures, marked.shortcuts, **options)
    yield "marked-repair", ics.repair(ponds.old(), pictures, marked.shortcuts, **options)
    texts, praised = letters.reviews(lambda text: f"Sent by post {text}", n=30)
    yield "signed-audit", letters.audit(letters.reader(lambda text: "by post" in text, 3), texts, praised).result
    rows, repaid = letters.loans(60)
    lender, rows = letters.lender(lambda rows: 20 * rows.stamp - 10), rows.assign(stamp=repaid)
    yield "leaking-audit", letters.audit(lender, rows, repaid, groups=(rows.x0 > 0).rename("high")).result
    few = {"features": revel.Grid(3), "evaluations": 30, "repeats": 2, **ponds.OPTIONS}
    yield "versus-revel", revel.evaluate(ponds.old(), pictures[:2], versus="whale", **few)


def numbers_in(path):
    """What a saved file gives. An explainer, and found concepts, are put to work on their case's examples."""
    name, _, kind = path.stem.partition("-")
    if name.startswith("found_"):
        model, examples, preprocess = discoveries()[name.removeprefix("found_")]
        if kind == "explainer":
            found, explainer = {}, ics.ConceptExplainer.load(path, model, preprocess)
        else:
            found = numbers_of(discovery := ics.load(path))
            explainer = ics.ConceptExplainer(model, discovery, preprocess=preprocess, progress=False)
        return {**found, "checked again": numbers_of(ics.ConceptWidget(explainer, examples, target=0).found)}
    if kind == "explainer":
        case = (CASES | SINCE_FORMAT_4 | {"effects": table})[name]()
        explainer = ics.ConceptExplainer.load(path, case["model"], case["preprocess"])
        return numbers_of(explainer.explain(case["examples"]))
    return numbers_of(ics.load(path))


def record(folder):
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "numbers.json"
    numbers = json.loads(file.read_text()) if file.exists() else {}
    for name, made in to_save():
        path = folder / f"{name}.ics"
        if not path.exists():
            made.save(path)
        if path.name not in numbers:
            text = json.dumps(numbers_in(path))
            numbers[path.name] = json.loads(text, parse_float=lambda digits: float(f"{float(digits):.7g}"))
    lines = (f'"{name}":{json.dumps(numbers[name], separators=(",", ":"))}' for name in sorted(numbers))
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record(Path(sys.argv[1]))
