"""Ways in which people really write their models and data."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn
from torch.utils.data import DataLoader

import icswidget as ics
from icswidget import revel
from tests import kit
from tests.revel.test_evaluation import inputs_seen

TABLE = pd.DataFrame(kit.noise(60, 0, shape=(3,)).double().numpy() * [1, 20, 300] + 50, columns=list("abc"))
LABELS = TABLE.a + TABLE.b / 20 > 52.5
MEANS = TABLE.mean()


def shap(model, example, **options):
    return (
        revel.evaluate(model, example, [revel.Shap()], repeats=1, progress=False, **options)
        .explanation(0, "SHAP")
        .weights
    )


@pytest.mark.parametrize("example", [TABLE[:1], TABLE.iloc[0], TABLE[list("cab")][:1], TABLE.to_numpy()[:1]])
@pytest.mark.parametrize("filling", [{"background": TABLE.to_numpy()}, {"fill": MEANS}, {"fill": MEANS.to_numpy()}])
def test_a_fitted_scaler_as_preprocess(example, filling):
    scaler = StandardScaler().fit(TABLE)
    model = LogisticRegression().fit(scaler.transform(TABLE), LABELS)
    for preprocess in (scaler, scaler.transform):
        kit.assert_near(
            shap(model, example, preprocess=preprocess, **filling)[:, 1],
            model.coef_[0] * scaler.transform(TABLE)[0] / 2,
        )


def test_a_fitted_vectorizer_as_preprocess():
    texts, vectorizer = ["bad film", "good film"], CountVectorizer()
    model = LogisticRegression().fit(vectorizer.fit_transform(texts), [0, 1])
    kit.assert_near(shap(model, ics.Texts(texts[:1]), preprocess=vectorizer)[:, 1], model.coef_[0, :2] / 2)


def test_a_function_that_is_not_applied_is_refused():
    with pytest.raises(ValueError, match="preprocess would not be applied"):
        kit.explainer(preprocess=lambda x: 10 * x)


def test_labels_and_misordered_columns_never_pass_for_scores():
    model, row = LogisticRegression().fit(TABLE, LABELS), TABLE[list("cab")][:1]
    kit.assert_near(shap(model.predict_proba, row, fill=0), shap(model, TABLE[:1], fill=0))
    with pytest.raises(ValueError, match="feature names"):
        shap(lambda rows: model.predict_proba(rows), row, fill=0)
    for labels in (model.predict, lambda rows: model.predict(rows)):
        with pytest.raises(ValueError, match="labels"):
            shap(labels, TABLE[:1], fill=0)
    with pytest.raises(ValueError, match="fill holds 60 items"):
        shap(model, TABLE[:1], fill=TABLE)


@pytest.mark.parametrize(
    ("fill", "colour"), [(np.float32(0.5), (128, 128, 128)), ((10, 20, 30), (10, 20, 30)), ((1, 0.2, 0), (255, 51, 0))]
)
def test_colours_as_fills(fill, colour):
    seen = inputs_seen(kit.pictures(1, 0), features=revel.Grid(2), fill=fill, preprocess=ics.datasets.to_tensor)
    assert (255 * seen[0][:, 0, 0]).tolist() == pytest.approx(colour)


def test_a_model_that_calls_view():
    net = kit.seeded(lambda: nn.Sequential(kit.Then(nn.Conv2d(3, 2, 3), lambda y: y.view(-1, 72)), nn.Linear(72, 2)))
    picture, grid = kit.pictures(1, 0)[0], revel.Grid(2)
    kit.assert_near(
        shap(net, picture, features=grid, fill="mean", preprocess=kit.to_tensor),
        shap(net, kit.to_tensor(picture).contiguous()[None], features=grid, fill="mean"),
    )


def test_a_model_that_cannot_read_an_empty_text_is_told_of_fill():
    net = kit.seeded(
        lambda: nn.Sequential(nn.Embedding(9, 4), kit.Then(nn.GRU(4, 2, batch_first=True), lambda y: y[1][0]))
    )
    options = {
        "preprocess": lambda text: torch.tensor(list(map(int, text.split())), dtype=torch.long),
        "output": "logits",
    }
    with pytest.raises(ValueError, match='fill="<unk>"'):
        shap(net, ics.Texts(["3 4 5"]), **options)
    kit.assert_near(
        shap(net, ics.Texts(["3 4 5"]), fill="0", **options),
        shap(net, torch.tensor([[3, 4, 5]]), fill=0, output="logits"),
    )


def test_whole_numbers_reach_a_float_model_as_floats():
    net, x = kit.seeded(lambda: nn.Sequential(nn.Linear(3, 2))), np.array([[1, 2, 3]])
    kit.assert_near(shap(net, x, fill=0.5), shap(net, x.astype(float), fill=0.5))


def test_dict_items_and_pairs_bring_their_labels():
    x, y, fitted = kit.EXAMPLES, torch.tensor([0, 1, 2, 0, 1]), kit.explainer()
    items = [{"image": x[i], "target": y[i : i + 1], "path": "a.png", "index": i} for i in range(5)]
    for source in (items, DataLoader(items, batch_size=2), (x, y)):
        result = fitted.explain(source)
        kit.assert_same(result, fitted.explain(x))
        assert result.examples.label.tolist() == y.tolist()


def test_a_fill_with_names_is_matched_by_them():
    model = LogisticRegression().fit(TABLE, LABELS)
    kit.assert_near(shap(model, TABLE.to_numpy()[:1], fill=MEANS[::-1]), shap(model, TABLE[:1], fill=MEANS))


CODED = TABLE[["a"]].assign(deck=[1, 2, 7, 7, 7] * 12)


def test_codes_are_filled_with_the_commonest():
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["deck"]), remainder="passthrough")
    pipeline, row = make_pipeline(encoder, LogisticRegression()).fit(CODED, LABELS), CODED[:1]
    expected = shap(pipeline, row, fill=[CODED.a.mean(), 7])
    kit.assert_near(shap(pipeline, row, fill="mean", background=CODED), expected)
    kit.assert_near(shap(pipeline[-1], row, fill="mean", background=CODED, preprocess=encoder), expected)
    hidden = shap(
        lambda rows: pipeline.predict_proba(rows), row.astype({"deck": "category"}), fill="mean", background=CODED
    )
    kit.assert_near(hidden, expected)


@pytest.mark.parametrize("dtype", [int, "category"])
def test_a_table_of_codes_reaches_an_embedding(dtype):
    net = kit.seeded(lambda: nn.Sequential(nn.Embedding(9, 2), nn.Flatten(), nn.Linear(4, 2)))
    table = pd.DataFrame({"deck": CODED.deck, "port": [0, 3, 3] * 20}).astype(dtype)
    expected = shap(net, torch.tensor([[1, 0]]), fill=torch.tensor([7, 3]))
    kit.assert_near(shap(net, table[:1], fill="mean", background=table), expected)
    with pytest.raises(ValueError, match="takes whole numbers"):
        shap(net, table[:1], fill=[0.5, 3])
