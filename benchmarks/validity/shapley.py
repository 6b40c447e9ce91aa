"""The error of each estimator of Shapley values, on models whose values are known."""

from benchmarks.report import publish, table
from icswidget import revel
from tests.revel.test_methods import brute_force_shapley, curved_game, game_of_terms, mean_error


def shapley_errors():
    rows = []
    for features, each in [(10, 6), (10, 20), (10, 80), (14, 6), (32, 6), (64, 6), (64, 20)]:
        f = curved_game(features)
        games = {"products": game_of_terms(features)}
        games |= {"tanh network": (f, brute_force_shapley(f, features))} if features <= 14 else {}
        for name, (f, truth) in games.items():
            methods = revel.RevelShap(), revel.Shap(), revel.LeverageShap()
            errors = {f"`{type(m).__name__}`": mean_error(m, f, truth, each * features, 30) for m in methods}
            ratio = errors["`LeverageShap`"] / errors["`Shap`"]
            setting = {"model": name, "features": features, "evaluations a feature": each}
            rows.append(setting | {key: f"{error:.1%}" for key, error in errors.items()} | {"ratio": f"{ratio:.2f}"})
    return sorted(rows, key=lambda row: row["model"])


def main():
    publish("methods.md", "shapley", table(shapley_errors()))
