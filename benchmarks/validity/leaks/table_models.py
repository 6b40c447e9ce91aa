"""Classifiers of rows. Each trainer takes a DataFrame and labels."""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.validity.leaks.text_models import Trained, lightgbm, trainer, xgboost


def encoder():
    """A missing number is filled in and marked, and a missing category is one more category."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (categories, make_column_selector(dtype_exclude="number")),
    )


def bare(build):
    """Make a trainer of an estimator that reads the columns itself, and needs its categories typed as such."""

    def fitted(rows, labels):
        model = build().fit(rows, labels)
        return Trained(model, model.predict)

    return fitted


def with_categories(rows):
    return rows.astype(dict.fromkeys(rows.select_dtypes(exclude=["number", "bool"]), "category"))


linear = trainer(lambda: (encoder(), LogisticRegression(max_iter=500)))
forest = trainer(lambda: (encoder(), RandomForestClassifier(60, min_samples_leaf=2, random_state=0)))
extreme = trainer(lambda: (encoder(), xgboost()))
light = bare(lightgbm)
histogram = bare(lambda: HistGradientBoostingClassifier(max_iter=60, max_leaf_nodes=15, random_state=0))
extreme_bare = bare(lambda: xgboost(enable_categorical=True))
BARE = light, histogram, extreme_bare
