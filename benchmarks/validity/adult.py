"""Adult (Kohavi and Becker): income from census answers, for a model that is given sex and for one that is not.

The annotations are the three concepts and the label, for 2,000 training rows.
"""

import pandas as pd
import torch
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

import icswidget as ics
from benchmarks.report import data_folder, publish, table
from icswidget.datasets.training import train

NUMBERS = ["age", "education_years", "capital_gain", "capital_loss", "hours"]
CATEGORIES = ["workclass", "education", "marital_status", "occupation", "relationship", "race", "sex"]
COLUMNS = (
    "age workclass weight education education_years marital_status occupation relationship race sex "
    "capital_gain capital_loss hours country income"
)
EDITS = {
    "female": {"sex": "Male"},
    "degree": {"education": "HS-grad", "education_years": 9},
    "capital gain": {"capital_gain": 0},
}


def read(path):
    rows = pd.read_csv(path, names=COLUMNS.split(), skipinitialspace=True).dropna()
    return rows[NUMBERS + CATEGORIES].astype(dict.fromkeys(NUMBERS, int)), rows.income.str.startswith(">")


def attributes(rows):
    return pd.DataFrame(
        {"female": rows.sex == "Female", "degree": rows.education_years >= 13, "capital gain": rows.capital_gain > 0}
    )


def fitted(rows, rich, sees_sex):
    categories = [name for name in CATEGORIES if sees_sex or name != "sex"]
    steps = (StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories)
    encoder = make_column_transformer(*steps).fit(rows)
    x = torch.tensor(encoder.transform(rows)).float()

    def build():
        return nn.Sequential(nn.Linear(x.shape[1], 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 2))

    return train(build, x, torch.tensor(rich.to_numpy()).long(), 5, 3e-3, 0), encoder


def with_interval(row):
    return f"{row.effect:.3f} [{row.effect_low:.3f}, {row.effect_high:.3f}]"


def compare(model, encoder, items, rich, test, examples=500, **options):
    """For each concept, on examples that have it: its measured row, its adjusted row, and its effect by hand."""
    shared = {"preprocess": encoder, "class_names": ["low income", "high income"], "progress": False}
    explainer = ics.ConceptExplainer(model, ics.Annotations(items, attributes(items), rich), **shared, **options)
    for name, values in EDITS.items():
        having = test[attributes(test)[name]][:examples]
        with torch.no_grad():
            both = (torch.tensor(encoder.transform(rows)).float() for rows in (having, having.assign(**values)))
            before, after = (model(x).softmax(1)[:, 1].mean().item() for x in both)
        measured = ics.intervene(model, having, {name: ics.Edit(values)}, target=1, **shared).summary.loc[name]
        yield name, measured, explainer.explain(having, target=1).summary.loc[name], before - after


def proxies(model, encoder, test):
    """For women, the effect of giving them men's values in one column at a time."""
    women, men = test[test.sex == "Female"], test[test.sex == "Male"]
    edits = {column: ics.edits.ShuffleColumn(column, rows=men) for column in test}
    return ics.intervene(model, women, edits, target=1, preprocess=encoder, progress=False).summary.effect


def audited(model, encoder, test, rich):
    """What an audit says of sex, and how many of its figures by group equal a direct count."""
    options = {"preprocess": encoder, "class_names": ["low income", "high income"], "progress": False}
    result = ics.audit(model, test, labels=rich, groups=["sex", "race"], n=2, **options).result
    with torch.no_grad():
        is_right = model(torch.tensor(encoder.transform(test)).float()).argmax(1).numpy() == rich
    equal = []
    for (_, column, value, target), row in result.by_group.iterrows():
        counted = is_right[(test[column] == value) & (rich == target)]
        equal.append((row.examples, row.right) == (len(counted), counted.sum()))
    return [
        line for line in repr(result).splitlines() if line.startswith(("Where sex", "The model")) and "sex" in line
    ], equal


def main():
    if not (folder := data_folder("tables")):
        print("Adult is skipped: ICSWIDGET_DATA does not hold the tables folder.")
        return
    (rows, rich), (test, test_rich) = read(folder / "adult-train.csv.gz"), read(folder / "adult-test.csv.gz")
    lines, sentences = [], []
    for sees_sex in (True, False):
        model, encoder = fitted(rows, rich, sees_sex)
        for name, measured, adjusted, by_hand in compare(model, encoder, rows[:2000], rich[:2000], test):
            lines.append(
                {
                    "given sex": "yes" if sees_sex else "no",
                    "concept": name,
                    "by hand": f"{by_hand:.3f}",
                    "measured": with_interval(measured),
                    "adjusted": with_interval(adjusted),
                    "ICS": f"{adjusted.ics:.3f}",
                    "TCAV score": f"{adjusted.tcav:.2f}",
                    "error of guessing zero": f"{abs(by_hand):.3f}",
                }
            )
            sentences += [f"> {measured.reading}"] * (name == "female")
    publish("validity.md", "adult", "\n\n".join([table(lines), *sentences]))
    said, equal = audited(model, encoder, test, test_rich)
    largest = ", ".join(f"{name} ({effect:.3f})" for name, effect in proxies(model, encoder, test).nsmallest(3).items())
    checks = f"All the women's rows, edited with `ics.intervene`, give {largest}."
    checks += f" Of the {len(equal)} rows of `by_group`, for sex and race, {sum(equal)} equal a direct count."
    publish("validity.md", "adult-proxies", "\n\n".join([*(f"> {line}" for line in said), checks]))
