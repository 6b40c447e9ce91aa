"""Masked inputs have the example's types, and with nothing removed the model answers as it does for the example."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from icswidget import revel
from tests import kit, nets

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"deck": RNG.choice([1, 2, 3], 40, p=[0.2, 0.2, 0.6]), "fare": RNG.normal(size=40)})
ROW = TABLE[TABLE.deck == 2][:1]


def dummies(rows):
    return pd.get_dummies(rows, columns=["deck"]).reindex(columns=["fare", "deck_2", "deck_3"], fill_value=0)


FITTED = LogisticRegression().fit(dummies(TABLE), TABLE.deck == 2)
MODELS = {
    "get_dummies": lambda rows: FITTED.decision_function(dummies(rows)),
    "astype(str)": lambda rows: (rows.deck.astype(str).map({"2": 3, "3": -2}).fillna(0) + rows.fare).to_numpy(),
    "indexing": lambda rows: np.array([0, 0, 3, -2])[rows.deck.to_numpy()] + rows.fare.to_numpy(),
}


def by_hand(model, row, background):
    def value(mask):
        kept = {name: row[name].iat[0] for name, keep in zip(row, mask, strict=True) if keep}
        return model(background.assign(**kept)).mean() * np.array([-0.5, 0.5])

    return value


@pytest.mark.parametrize("name", MODELS)
def test_integers_that_are_codes_stay_integers(name):
    model, options = MODELS[name], {"background": TABLE, "output": "logits"}
    for example in (ROW, ROW.iloc[0]):
        kit.assert_shapley(kit.exact_shap(model, example, **options), by_hand(model, ROW, TABLE), 2)
    typical = pd.DataFrame({"deck": [3], "fare": [TABLE.fare.mean()]})
    first = TABLE[TABLE.deck == 1][:1]  # the level that the encodings leave out
    for row in (ROW, first):
        kit.assert_shapley(kit.exact_shap(model, row, fill="mean", **options), by_hand(model, row, typical), 2)
    with pytest.raises(ValueError, match="does not fit the type of the column 'deck'"):
        kit.exact_shap(model, ROW, fill=0.5, output="logits")


@pytest.mark.parametrize("fill", [None, "row"])
def test_every_type_of_column_reaches_the_model_as_it_was(fill):
    table = pd.DataFrame(
        {
            "small": np.array([1, 2, 3], dtype=np.int8),
            "large": [2**60 + 1, 2, 3],
            "nullable": pd.array([1, None, 3], dtype="Int64"),
            "flag": [True, False, True],
            "unsure": pd.array([True, None, False], dtype="boolean"),
            "ordered": pd.Categorical(["low", "high", "low"], ["low", "high"], ordered=True),
            "text": pd.array(["a", None, "c"], dtype="string"),
            "object": pd.Series(["a", "b", "c"], dtype=object),
        }
    )

    def model(rows):
        pd.testing.assert_series_equal(rows.dtypes, table.dtypes)
        return (rows.large == 2**60 + 1).to_numpy(float)

    filling = {"fill": table[1:2]} if fill else {"background": table[1:]}
    result = kit.exact_shap(model, table[:1], output="logits", **filling)
    kit.assert_near(result.attributions("SHAP").iloc[0], np.eye(8)[1], 1e-9)


@pytest.mark.parametrize(("fill", "expected"), [(None, [4, -1.5]), ("mean", [5, -2])])
def test_an_array_of_integers_stays_one(fill, expected):
    def model(x):
        return np.array([0.0, 1, 3, -2])[x].sum(1)

    background = np.array([[3, 2], [3, 2], [0, 2], [0, 1], [3, 2], [0, 1], [3, 2], [0, 2]])
    background = background[:7] if fill else background
    result = kit.exact_shap(model, np.array([[2, 1]]), fill=fill, background=background, output="logits")
    kit.assert_near(result.attributions("SHAP").iloc[0], expected, 1e-9)


def test_a_model_that_reads_the_index_is_refused():
    with pytest.raises(ValueError, match=r"nothing removed.*reads the table's index"):
        kit.exact_shap(lambda rows: rows.index.to_numpy(float), TABLE[3:4], background=TABLE, output="logits")


@pytest.mark.filterwarnings("ignore:A text is longer", "ignore:The model reads only")
@pytest.mark.parametrize("side", ["right", "left"])
def test_the_part_of_a_word_before_the_token_limit_is_kept(side):
    tokenizer, text = nets.tokenizer(model_max_length=6, truncation_side=side), "fine,poor,room view,bed"
    ids = tokenizer(text, truncation=True)["input_ids"]

    def model(input_ids, **_):
        return input_ids.sum(1) / 20

    result = revel.evaluate(model, [text], preprocess=tokenizer, output="logits", repeats=1, progress=False)
    assert result.examples.probability[0] == pytest.approx(1 / (1 + np.exp(-sum(ids) / 20)))
