"""A probability of exactly 0 is read as half of the smallest step that the model can take."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import icswidget as ics
from tests import kit
from tests.widgets.front import ask

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
LABELS = ROWS.a + ROWS.b / 2 > 0
ROW, BACKGROUND = ROWS.loc[[ROWS.a.idxmax()]], ROWS[:20]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def filled(mask):
    return BACKGROUND.assign(**{name: ROW[name].iat[0] for name, kept in zip(ROW, mask, strict=True) if kept})


def floored(predict, floor):
    return lambda mask: np.log(predict(filled(mask)).clip(floor)).mean(0)


@pytest.mark.parametrize(
    ("classifier", "votes"),
    [
        (RandomForestClassifier(20, random_state=0), 20),
        (ExtraTreesClassifier(10, random_state=0), 10),
        (BaggingClassifier(KNeighborsClassifier(3), 4, random_state=0), 12),
        (make_pipeline(StandardScaler(), KNeighborsClassifier(7)), 7),
        (DecisionTreeClassifier(max_depth=3, random_state=0), 200),
    ],
)
def test_zero_is_half_a_vote(classifier, votes):
    classifier.fit(ROWS, LABELS)
    for model in (classifier, lambda rows: classifier.predict_proba(rows)):
        result = kit.exact_shap(model, ROW, background=BACKGROUND)
        kit.assert_shapley(result, floored(classifier.predict_proba, 0.5 / votes), 3)
        assert result.examples.probability[0] == pytest.approx(classifier.predict_proba(ROW).max(), abs=1e-12)
        assert f"half a vote in {votes}," in result.notes[0]


def test_a_part_of_a_vote_never_counts_as_less_than_none():
    forest = RandomForestClassifier(4, max_depth=3, random_state=0).fit(ROWS, LABELS)
    seen = forest.predict_proba(BACKGROUND)
    assert (seen == 0).any() and ((seen > 0) & (seen < 0.5 / 4)).any()
    kit.assert_shapley(kit.exact_shap(forest, ROW, background=BACKGROUND), floored(forest.predict_proba, 0.5 / 4), 3)


@pytest.mark.parametrize("batch_size", [None, 3])
def test_a_functions_steps_are_found_from_its_probabilities_in_any_batches(batch_size):
    def voting(rows):
        share = ((10 + 6 * rows.a + 3 * rows.b).round().clip(0, 20) / 20).to_numpy()
        return np.column_stack([1 - share, share])

    result = kit.exact_shap(voting, ROW, background=BACKGROUND, batch_size=batch_size)
    kit.assert_shapley(result, floored(voting, 0.5 / 20), 3)


def test_what_if_gives_the_models_mean_probability():
    forest = RandomForestClassifier(20, random_state=0).fit(ROWS, LABELS)
    widget = ics.compare(forest, ROW, background=BACKGROUND, repeats=1, progress=False)
    line = ask(widget, "whatif", example=0, off=[0], target=1)["value"][0]
    assert line["model"] == pytest.approx(forest.predict_proba(filled([0, 1, 1]))[:, 1].mean(), abs=1e-5)
    low, high = floored(forest.predict_proba, 0.5 / 20)([0, 1, 1])
    assert line["fitted"] == pytest.approx(1 / (1 + np.exp(low - high)), abs=1e-5)
    assert line["before"][0] == forest.predict_proba(ROW)[0, 1]
