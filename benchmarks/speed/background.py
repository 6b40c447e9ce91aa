"""fill="background" on Adult (Kohavi and Becker), beside shap's KernelExplainer and its TreeSHAP."""

import numpy as np
import pandas as pd
import shap
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.report import data_folder, hardware, publish, table
from benchmarks.speed.timing import in_turns
from benchmarks.validity.adult import COLUMNS
from icswidget import revel

EXAMPLES = 4


def compared(model, rows, background, methods, evaluations):
    def ours():
        options = {"fill": "background", "background": background, "evaluations": evaluations, "progress": False}
        return revel.evaluate(model, rows, methods, **options)

    def kernel():
        explainer = shap.KernelExplainer(model.decision_function, background)
        return explainer.shap_values(rows, nsamples=evaluations or 200, l1_reg=False, silent=True)

    (seconds, theirs), (result, _) = in_turns(2, ours, kernel)
    truth = shap.TreeExplainer(model, background, feature_perturbation="interventional").shap_values(rows)
    return {
        "methods": " and ".join(result.summary.index),
        "evaluations": f"{result.cost['evaluations'].iat[0]:,}",
        "icswidget: five repeats of each, with the metrics": f"{seconds / len(rows):.2f} s",
        "`KernelExplainer`: one explanation": f"{theirs / len(rows):.2f} s",
        "SHAP's largest gap to TreeSHAP": f"{np.abs(result.attributions('SHAP') - truth).max(axis=None):.0e}",
    }


def main():
    if not (folder := data_folder("tables")):
        return print("background: skipped, as $ICSWIDGET_DATA has no tables/")
    rows = pd.read_csv(folder / "adult-train.csv.gz", names=COLUMNS.split(), skipinitialspace=True)
    rich = rows.pop("income").str.startswith(">")
    codes = rows.assign(**{name: pd.factorize(rows[name])[0] for name in rows.select_dtypes(exclude="number")})
    codes = codes.astype(float)
    model = HistGradientBoostingClassifier(random_state=0).fit(codes, rich)
    shared = model, codes[:EXAMPLES], codes.sample(100, random_state=0)
    found = [compared(*shared, None, None), compared(*shared, [revel.Shap()], 2**14)]
    publish("performance.md", "background", f"{table(found)}\n\nHardware: {hardware()}.")
