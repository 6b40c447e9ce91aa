"""Models with several inputs: every one is a feature, is shown, and can be edited."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import icswidget as ics
from icswidget import edits, revel
from tests import kit, nets
from tests.discovery import marks
from tests.widgets.front import ask


def after(model, examples, edit, **options):
    result = ics.intervene(model, examples, {"it": edit}, target=1, progress=False, **options)
    return result.local.probability_edited.to_numpy()


def probability(logits):
    return logits.softmax(1)[:, 1].detach()


def shown(widget):
    return {drawing["name"]: drawing for drawing in widget._state["explained"]["inputs"]}


def test_codes_amounts_and_a_lone_number_are_all_features(tmp_path):
    model, x, background = kit.seeded(nets.Ledger), nets.ledger(1, 3), nets.ledger(41, 4)
    fills = [background["codes"].mode(0).values, background["amounts"].mean(0), background["age"].float().mean()]

    def value(mask):
        parts = zip(mask.split([2, 3, 1]), x.values(), fills, strict=True)
        return model(*(torch.where(kept, given, fill) for kept, given, fill in parts))

    kit.assert_shapley(result := kit.exact_shap(model, x, fill="mean", background=background), value, 6)
    kit.assert_shapley(kit.exact_shap(model, x, fill=dict(zip(x, fills, strict=True))), value, 6)
    on_arrays = kit.exact_shap(
        lambda codes, amounts, age: model(codes, amounts, age), x, fill="mean", background=background
    )
    kit.assert_shapley(on_arrays, value, 6)
    result.save(tmp_path / "r")
    inputs = shown(ics.RevelWidget(ics.load(tmp_path / "r")))
    assert [column[0] for drawing in inputs.values() for column in drawing["columns"]] == [
        *("codes[0]", "codes[1]", "amounts[0]", "amounts[1]", "amounts[2]", "age")
    ]
    assert [axes.get_title() for axes in result.plot().axes[1:-1]] == ["SHAP: codes", "SHAP: amounts", "SHAP: age"]
    with pytest.raises(ValueError, match="fill names 'amount', which is no input"):
        kit.exact_shap(model, x, fill={"amount": 0})


def test_lengths_stay_as_they_are_with_a_note_unless_the_user_makes_them_a_feature():
    model, x = kit.seeded(nets.Padded), nets.padded(1, 0)

    def value(mask):
        kept = mask[:4].repeat_interleave(3)[:, None]
        return model(x["x"] * kept, x["lengths"] if mask[4:].all() else torch.tensor([12]))

    with pytest.warns(UserWarning, match="'lengths' is taken to describe another"):
        kit.assert_shapley(kit.exact_shap(model, x, features=revel.Grid(4), fill=0), value, 4)
    options = {"fill": {"x": 0, "lengths": 12}, "modality": {"lengths": "table"}}
    kit.assert_shapley(kit.exact_shap(model, x, features=revel.Grid(4), **options), value, 5)


def test_edits_of_named_and_positional_inputs():
    model, x = kit.seeded(nets.Ledger), nets.ledger(4, 3)
    codes, amounts, age = x.values()
    for edit, expected in (
        (ics.Edit({"age": 30}), model(codes, amounts, 0 * age + 30)),
        (ics.Edit({"amounts": 0}), model(codes, 0 * amounts, age)),
        (edits.SetColumn("codes[1]", 2), model(torch.stack([codes[:, 0], 0 * age + 2], 1), amounts, age)),
        (lambda item: {**item, "amounts": -item["amounts"]}, model(codes, -amounts, age)),
        (ics.Edit({**x, "age": age + 9}), model(codes, amounts, age + 9)),
    ):
        kit.assert_near(after(model, x, edit), probability(expected), 1e-5)
    found = after(model, {**x, "age": age.float()}, lambda item: {**item, "age": 30})
    kit.assert_near(found, probability(model(codes, amounts, 0 * age + 30)), 1e-5)
    pairs = TensorDataset(codes, amounts)
    kit.assert_near(
        after(model, pairs, lambda item: (item[0], 0 * item[1])), probability(model(codes, 0 * amounts)), 1e-5
    )
    with pytest.raises(ValueError, match=r"into one with the parts \['codes'\]"):
        after(model, x, lambda item: {"codes": item["codes"]})


def test_items_that_share_one_input_are_no_near_copies():
    items = {"image": kit.noise(4, 0).repeat(4, 1, 1, 1), "row": kit.noise(16, 1, 0, shape=(2,))}
    negatives = {"image": kit.noise(30, 2), "row": kit.noise(30, 3, shape=(2,))}
    fitted = kit.explainer(kit.seeded(nets.Clinic), {"c": items}, negatives=negatives)
    assert len(set(kit.engine(fitted).bank.concepts["c"].items.families)) == 16


def visits(n, seed, channel=None):
    rng = np.random.default_rng(seed)
    return {
        "image": kit.pictures(n, seed, channel),
        "row": pd.DataFrame({"age": rng.normal(50, 9, n), "ward": rng.choice(list("abc"), n)}),
    }


@pytest.fixture(scope="module")
def clinic():
    encoder = make_column_transformer((StandardScaler(), ["age"]), (OrdinalEncoder(), ["ward"])).fit(
        visits(30, 0)["row"]
    )

    def tensors(given):
        return torch.stack(list(map(kit.to_tensor, given["image"]))), torch.tensor(
            encoder.transform(given["row"])
        ).float()

    return kit.seeded(nets.Clinic), {"image": kit.to_tensor, "row": encoder}, tensors


def test_a_picture_with_a_row_for_lime_and_shap(clinic, tmp_path):
    (model, preprocess, tensors), x, background = clinic, visits(1, 5, 0), visits(9, 6)
    typical = {"age": background["row"].age.mean(), "ward": background["row"].ward.mode()[0]}

    def value(mask):
        row = x["row"].assign(
            **{name: fill for (name, fill), kept in zip(typical.items(), mask[4:], strict=True) if not kept}
        )
        image, row = tensors({**x, "row": row})
        return model(torch.where(mask[:4].reshape(2, 2).kron(torch.ones(4, 4, dtype=torch.bool)), image, -1), row)

    files = {**x, "image": [str(kit.save_folder(tmp_path / "x", x["image"]) / "00.png")]}
    options = {
        "preprocess": preprocess,
        "features": revel.Grid(2),
        "fill": {"image": 0, "row": "mean"},
        "background": background,
    }
    kit.assert_shapley(kit.exact_shap(model, files, **options), value, 6)
    inputs = shown(ics.compare(model, x, repeats=1, progress=False, **options))
    assert len(inputs["image"]["regions"]) == 4 and inputs["row"]["first"] == 4
    assert inputs["row"]["columns"][1] == ["ward", x["row"].ward[0], typical["ward"]]


def test_a_picture_with_a_row_for_concepts(clinic, tmp_path):
    (model, preprocess, tensors), x, base = clinic, visits(3, 5, 0), visits(1, 6)
    fitted = kit.explainer(model, {"red": visits(14, 1, 0)}, negatives=visits(20, 2), preprocess=preprocess)
    fitted.save(tmp_path / "e")
    loaded = ics.ConceptExplainer.load(tmp_path / "e", model, preprocess)
    kit.assert_equals_captum(loaded, model.hidden, lambda *v: model(*v).softmax(1), tensors(x), tensors(base), x, base)
    with pytest.raises(ValueError, match="another preprocess"):
        ics.ConceptExplainer.load(
            tmp_path / "e", model, {**preprocess, "image": lambda picture: kit.to_tensor(picture) / 2}
        )
    widget = ics.ConceptWidget(fitted, x, target=1)
    preview, maps = widget._state["items"][0]["preview"], ask(widget, "maps", of=0)["value"]
    assert (preview["name"], preview["others"][0]["row"][1]) == ("image", ["ward", x["row"].ward[0]])
    assert (maps["input"], maps["shape"]) == ("image", [8, 8])
    ask(widget, "measure", name="colour", ready="colour")
    ask(widget, "measure", name="ward", column=1, value="c")
    ask(widget, "measure", name="box", box=[0, 0, 0.5, 1])
    image, row = tensors(x)
    covered = torch.stack([marks.covered(one, np.indices((8, 8))[1] < 4) for one in image])
    grey = [picture.convert("L").convert("RGB") for picture in x["image"]]
    for name, inputs in (
        ("colour", tensors({**x, "image": grey})),
        ("ward", tensors({**x, "row": x["row"].assign(ward="c")})),
        ("box", (covered, row)),
    ):
        expected = probability(model(image, row)) - probability(model(*inputs))
        kit.assert_near(kit.local(widget.result, name, "effect"), expected, 1e-3)


def test_other_ways_to_give_a_picture_with_a_row():
    model, images, rows = kit.seeded(nets.Clinic), kit.pictures(3, 0, 1), kit.noise(3, 0, shape=(2,))
    expected = probability(model(torch.stack(list(map(kit.to_tensor, images))), rows))

    def whole(item):
        return {"image": kit.to_tensor(item["photo"]), "row": item["numbers"]}

    for examples, preprocess in (
        (list(zip(images, rows, [0, 1, 2], strict=True)), kit.to_tensor),
        ({"photo": images, "row": rows}, kit.to_tensor),
        ({"photo": images, "numbers": rows}, whole),
    ):
        kit.assert_near(after(model, examples, lambda item: item, preprocess=preprocess), expected, 1e-5)
        result = kit.exact_shap(model, examples, preprocess=preprocess, features=revel.Grid(2), fill=0)
        assert len(result.explanation(0, "SHAP").weights) == 6


class Review(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.fc = nn.Embedding(13, 4), nn.Linear(5, 3)

    def forward(self, input_ids, attention_mask, stars):
        return self.fc(torch.cat([self.words(input_ids).sum(1).tanh(), stars[:, None] / 2], 1))


@pytest.mark.parametrize("item", [{"text": "fine quiet room", "stars": 4.0, "label": 1}, ("fine quiet room", 4.0, 1)])
def test_a_text_with_a_number(item):
    model, tok = kit.seeded(Review), nets.tokenizer(model_input_names=["input_ids", "attention_mask"])

    def value(mask):
        return model(**tok(nets.blanked("fine quiet room", mask[:3]), return_tensors="pt"), stars=4.0 * mask[3:])

    kit.assert_shapley(kit.exact_shap(model, [item], preprocess=tok, fill={"stars": 0}), value, 4)
    expected = model(**tok("quiet room", return_tensors="pt"), stars=torch.tensor([4.0]))
    kit.assert_near(after(model, [item], edits.DropWords("fine"), preprocess=tok), probability(expected), 1e-5)


@pytest.fixture(scope="module")
def bert():
    return nets.transformer(), nets.tokenizer()


PAIR = ("fine quiet room", "poor view")


@pytest.mark.parametrize("form", ["tuples", "labelled", "nested", "named", "frame", "loader", "encoded"])
def test_both_sentences_of_a_pair_are_features(bert, form):
    model, tok = bert
    examples = {
        "tuples": [PAIR],
        "labelled": [(*PAIR, 2)],
        "nested": [(PAIR, 2)],
        "named": [{"text": PAIR[0], "text_pair": PAIR[1]}],
        "frame": pd.DataFrame([PAIR], columns=["text", "text_pair"]),
        "loader": DataLoader([PAIR], 2),
        "encoded": tok([PAIR], padding="max_length", max_length=12, return_tensors="pt"),
    }[form]

    def value(mask):
        return nets.on_texts(model, tok, nets.blanked(PAIR[0], mask[:3]), nets.blanked(PAIR[1], mask[3:]))

    kit.assert_shapley(kit.exact_shap(model, examples, preprocess=tok), value, 5)


def test_pairs_for_concepts_and_edits(bert):
    model, tok = bert

    def pairs(n, seed, word=None):
        return list(zip(nets.sentences(n, seed), nets.sentences(n, seed + 9, word), strict=True))

    def encoded(given):
        return tuple(tok(given, return_tensors="pt")[key] for key in ("input_ids", "token_type_ids"))

    def chances(ids, types):
        return model(input_ids=ids, token_type_ids=types).logits.softmax(1)

    fitted = kit.explainer(
        model, {"praise": pairs(14, 1, "fine")}, negatives=pairs(20, 2), preprocess=tok, layers="bert.pooler"
    )
    x, base = pairs(2, 3, "fine"), pairs(1, 4)
    kit.assert_equals_captum(fitted, model.bert.pooler, chances, encoded(x), encoded(base), x, base)
    assert (
        ask(ics.ConceptWidget(fitted, [PAIR]), "maps", of=0)["value"]["words"]
        == f"<s> {' </s> '.join(PAIR)} </s>".split()
    )
    for edit, edited in (
        (edits.DropWords(["poor", "fine"]), ("quiet room", "view")),
        (lambda pair: pair[::-1], PAIR[::-1]),
    ):
        kit.assert_near(
            after(model, [PAIR], edit, preprocess=tok), probability(nets.on_texts(model, tok, *edited)), 1e-5
        )


def test_a_class_name_beside_a_text_is_its_label(bert):
    model, tok = bert
    options = {"preprocess": tok, "target": 1, "progress": False}
    result = ics.intervene(model, [("fine room", "b")], {"it": str.strip}, class_names=list("abc"), **options)
    kit.assert_near(result.examples.probability, probability(nets.on_texts(model, tok, "fine room")), 1e-5)
    assert result.examples.label.tolist() == [1]
    with pytest.raises(ValueError, match="such as 'bed', could be a label or a text"):
        after(model, [("fine room", "bed")], str.strip, preprocess=tok)
    found = after(model, ics.Texts([("fine room", "bed")]), lambda pair: pair, preprocess=tok)
    kit.assert_near(found, probability(nets.on_texts(model, tok, "fine room", "bed")), 1e-5)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.filterwarnings("ignore:A text is longer")
def test_only_the_words_that_the_model_reads_are_explained(bert, side):
    model, tok, text = bert[0], nets.tokenizer(model_max_length=6, truncation_side=side), "fine poor room view bed loud"
    read = " ".join(text.split()[-4:] if side == "left" else text.split()[:4])
    with pytest.warns(UserWarning, match=f"only the {'last' if side == 'left' else 'first'} 4 of its 6 words"):
        result = kit.exact_shap(model, [text], preprocess=tok, fill="")
    kit.assert_shapley(result, lambda mask: nets.on_texts(model, tok, nets.blanked(read, mask, "")), 4)
    for given in ([text], [(text, "so quiet")]):
        with pytest.warns(UserWarning, match="reads only"):
            found = kit.exact_shap(model, given, preprocess=tok).examples.probability
        kit.assert_near(
            found, [model(**tok(given, truncation=True, return_tensors="pt")).logits.softmax(1).max().item()], 1e-5
        )


@pytest.mark.parametrize(
    ("text", "features"),
    [("น้ำเย็นดี", ["น้ำ", "เย็", "น", "ดี"]), ("ខ្មែរ ok", ["ខ្មែ", "រ", "ok"]), ("ລາວ好", ["ລາ", "ວ", "好"])],
)
def test_scripts_without_spaces_split_into_letters_that_keep_their_marks(text, features):
    def model(texts):
        return np.array([[0, 2.0 * (features[1] in text)] for text in texts])

    widget = ics.RevelWidget(result := kit.exact_shap(model, ics.Texts([text]), output="logits"))
    assert shown(widget)[None]["words"] == features
    np.testing.assert_allclose(result.explanation(0, "SHAP").weights[:, 1], np.eye(len(features))[1], atol=1e-9)
