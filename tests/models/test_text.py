import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import icswidget as ics
from icswidget import revel
from tests import kit
from tests.models import zoo
from tests.widgets.front import ask

pytestmark = pytest.mark.slow
NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
THINGS = ["film", "plot", "acting of the lead", "music", "ending", "script", "cast", "very long opening scene"]
PRAISE = [f"The {thing} is {word}." for thing in THINGS for word in ("wonderful", "a real delight")]
NEUTRAL = [f"The {thing} {rest}." for thing in THINGS for rest in ("was made in May", "exists", "is on the list")]
EXAMPLES = ["Superb.", "An unforgettably charming story, told with a light hand.", "It was dull."]


def load_distilbert():
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    return AutoModelForSequenceClassification.from_pretrained(NAME).eval(), AutoTokenizer.from_pretrained(NAME)


@pytest.fixture(scope="module")
def distilbert():
    return load_distilbert()


@pytest.fixture(scope="module")
def fitted(distilbert):
    return kit.explainer(distilbert[0], {"praise": PRAISE}, negatives=NEUTRAL, preprocess=distilbert[1])


def on_sentences(model, tokenizer):
    layer = "distilbert.transformer.layer.4"
    return zoo.check(
        model, PRAISE, NEUTRAL, ["a warm and funny film"], ["a long and boring film"], layer, 2, preprocess=tokenizer
    )


def test_equals_captum(distilbert):
    assert on_sentences(*distilbert)["its map"] == "7"


@pytest.mark.parametrize("layer", [None, "distilbert.transformer.layer.4"])
def test_padding_and_company_never_affect_a_score(distilbert, fitted, layer):
    options = {"target": "positive", "layer": layer, "steps": 8}
    together = fitted.explain(EXAMPLES, **options)
    kit.assert_near(
        kit.local(together, "praise"), [kit.local(fitted.explain([text], **options), "praise")[0] for text in EXAMPLES]
    )
    padded = distilbert[1](EXAMPLES, padding="max_length", max_length=40, return_tensors="pt")
    kit.assert_same(fitted.explain(padded, **options), together)
    kit.assert_near(together.examples["probability"], distilbert[0](**padded).logits.softmax(1)[:, 1].detach())


def test_a_text_too_long_is_cut_with_a_warning(fitted):
    with pytest.warns(UserWarning, match="512 tokens"):
        assert fitted.explain(["very good " * 400]).examples["predicted"][0] == 1


def test_the_widget_highlights_whole_words(fitted):
    widget = ics.ConceptWidget(fitted, EXAMPLES, target="POSITIVE")
    assert ask(widget, "maps", of=1)["value"]["words"][:4] == ["[CLS]", "An", "unforgettably", "charming"]
    assert "black" not in [option["value"] for option in widget._state["baselines"]]
    with pytest.raises(ValueError, match="no meaning for tokens"):
        fitted.explain(EXAMPLES, baseline="black")


def test_removed_words_become_the_mask_token(distilbert):
    model, tokenizer = distilbert
    result = revel.evaluate(model, ["a truly dreadful film"], preprocess=tokenizer, repeats=2, progress=False)
    shap = result.explanation(0, "SHAP")
    assert shap.importance[:, 0].argmax() == result.explanation(0, "LIME").importance[:, 0].argmax() == 2
    with torch.no_grad():
        empty = model(**tokenizer("[MASK] [MASK] [MASK] [MASK]", return_tensors="pt")).logits[0]
    np.testing.assert_allclose(shap.intercept, empty - empty.mean(), atol=1e-4)


def test_datasets_of_tokens_and_of_rows_equal_the_sentences(distilbert, fitted):
    expected, labels = fitted.explain(EXAMPLES), torch.tensor([1, 1, 0])
    padded = distilbert[1](EXAMPLES, padding="max_length", max_length=40, return_tensors="pt")
    tokens = TensorDataset(padded["input_ids"], padded["attention_mask"], labels)
    rows = [{"sentence": text, "label": labels[i], "idx": i} for i, text in enumerate(EXAMPLES)]
    for source in (tokens, rows, DataLoader(tokens, 2), DataLoader(rows, 2)):
        result = fitted.explain(source)
        kit.assert_same(result, expected)
        assert result.examples["label"].tolist() == [1, 1, 0]
    with pytest.raises(TypeError, match="which is which cannot be told"):
        fitted.explain(TensorDataset(padded["input_ids"], 0 * padded["input_ids"], padded["attention_mask"]))
    with pytest.raises(TypeError, match="premise"):
        fitted.explain([{"premise": "A film.", "hypothesis": "A book."}])
