"""Models and transforms from other libraries, as people pass them."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

import icswidget as ics
from icswidget import edits, revel
from tests import kit, nets

_rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "body mass": _rng.normal(size=200),
        "site": _rng.choice(4, 200, p=[0.4, 0.1, 0.2, 0.3]),
        "ringed": _rng.random(200) < 0.3,
    }
)
LABELS = (ROWS["body mass"] + (ROWS.site == 2) + ROWS.ringed + _rng.normal(size=200) > 0.5).astype(int)
TYPICAL = {"body mass": ROWS["body mass"].mean(), "site": 0, "ringed": False}
ROW = ROWS[(ROWS.site == 2) & ROWS.ringed][:1]
SAME = {"it": lambda item: item}


def without(row, mask):
    return row.assign(**{name: fill for (name, fill), kept in zip(TYPICAL.items(), mask, strict=True) if not kept})


def encoding(site="site"):
    return make_pipeline(
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [site]), remainder="passthrough"),
        LogisticRegression(),
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: CalibratedClassifierCV(inner, cv=2),
        lambda inner: VotingClassifier([("a", inner), ("b", inner)], voting="soft"),
        lambda inner: StackingClassifier([("a", inner)], cv=2),
        OneVsRestClassifier,
        lambda inner: TunedThresholdClassifierCV(CalibratedClassifierCV(inner, cv=2), cv=2, thresholds=3),
    ],
)
@pytest.mark.filterwarnings("ignore:A prediction here")
def test_a_wrapped_pipelines_codes_are_filled_with_a_code(wrap):
    model = wrap(encoding()).fit(ROWS, LABELS)
    result = kit.exact_shap(model, ROW, fill="mean", background=ROWS)
    kit.assert_shapley(result, lambda mask: np.log(model.predict_proba(without(ROW, mask))), 3)
    with pytest.raises(ValueError, match="none of its categories"):
        ics.intervene(model, ROW, {"it": edits.SetColumn("site", 9)})


def test_codes_that_a_pipeline_finds_by_position():
    rows = ROWS.to_numpy(float)[:, :2]
    model, row = CalibratedClassifierCV(encoding(1), cv=2).fit(rows, LABELS), rows[ROW.index]
    result = kit.exact_shap(model, row, fill="mean", background=rows)
    kit.assert_shapley(
        result, lambda mask: np.log(model.predict_proba(np.where(mask, row, [TYPICAL["body mass"], 0]))), 2
    )


@pytest.mark.parametrize(
    "kind", ["lightgbm", "lightgbm's booster", "lightgbm with codes", "xgboost", "xgboost's booster"]
)
def test_boosted_trees(kind):
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    def typed(rows):
        return rows if "codes" in kind else rows.astype({"site": pd.CategoricalDtype(range(4))})

    if "lightgbm" in kind:
        model = LGBMClassifier(n_estimators=8, min_child_samples=5, min_data_per_group=5, verbose=-1, n_jobs=1)
        model.fit(typed(ROWS), LABELS, categorical_feature=["site"])
    else:
        model = XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1).fit(typed(ROWS), LABELS)
    given = model if "booster" not in kind else model.booster_ if "lightgbm" in kind else model.get_booster()
    result = kit.exact_shap(given, typed(ROW).iloc[:, ::-1], fill="mean", background=typed(ROWS))
    kit.assert_shapley(result, lambda mask: np.log(model.predict_proba(typed(without(ROW, mask)))), 3)


def test_a_transformer_that_returns_a_table_with_flags():
    transformer = make_column_transformer((StandardScaler(), ["body mass", "site"]), remainder="passthrough")
    transformer, model = transformer.set_output(transform="pandas").fit(ROWS), kit.seeded(lambda: nn.Linear(3, 2))

    def value(mask):
        row = without(ROW, mask).assign(site=2 if mask[1] else ROWS.site.mean())
        return model(torch.tensor(transformer.transform(row).to_numpy(float)).float())

    kit.assert_shapley(kit.exact_shap(model, ROW, fill="mean", background=ROWS, preprocess=transformer), value, 3)


def test_a_number_with_a_separator_is_refused_by_row_and_column():
    rows, linear = ROWS[["body mass", "site"]], kit.seeded(lambda: nn.Linear(2, 2))
    spoiled = rows.astype({"body mass": str})
    spoiled.loc[7, "body mass"] = "1,200.5"
    for model, examples, options in (
        (linear, spoiled[7:8], {}),
        (linear, spoiled[7:8], {"preprocess": StandardScaler().fit(rows)}),
        (LogisticRegression().fit(rows, LABELS), spoiled[7:8], {}),
        (LogisticRegression().fit(rows, LABELS), rows[:1], {"background": spoiled}),
    ):
        with pytest.raises(
            (TypeError, ValueError), match=r"(?s)(?=.*row 7)(?=.*'body mass')(?=.*'1,200\.5').*thousands="
        ) as error:
            revel.evaluate(model, examples, **{"background": rows, **options})
        assert "token" not in str(error.value) and "batch first" not in str(error.value)


@pytest.mark.parametrize("form", ["tensor", "array", "wrapped"])
def test_albumentations(form):
    import albumentations as a
    from albumentations.pytorch import ToTensorV2

    steps, model, images = [a.Resize(8, 8), a.Normalize()], kit.skip(), kit.pictures(2, 0, 0, (12, 10))
    whole = a.Compose([*steps, ToTensorV2()])
    preprocess = {"tensor": whole, "array": a.Compose(steps), "wrapped": lambda p: whole(image=np.array(p))}[form]
    expected = model(torch.stack([whole(image=np.array(image))["image"] for image in images])).softmax(1).detach()
    found = ics.explore(model, images, SAME, preprocess=preprocess, target=1, progress=False).result
    kit.assert_near(found.examples.probability, expected[:, 1], 1e-5)
    found = kit.exact_shap(lambda x: model(x), images, preprocess=preprocess, features=revel.Grid(2))
    kit.assert_near(found.examples.probability, expected.amax(1), 1e-5)
    with pytest.raises(ValueError, match=r"random: it applies HorizontalFlip with p=0\.01"):
        revel.evaluate(model, images, preprocess=a.Compose([a.HorizontalFlip(p=0.01), *steps]))


def assert_gives_the_pipelines_scores(pipe, examples, scores, **options):
    """In both halves. `scores` is what the pipeline returned for the first example."""
    scores = {one["label"]: one["score"] for one in scores}
    for label, score in scores.items():
        found = ics.explore(pipe, examples, SAME, target=label, progress=False, **options).result
        assert found.examples.probability[0] == pytest.approx(score, abs=1e-5)
    result = revel.evaluate(pipe, examples, [revel.Shap()], repeats=1, progress=False, **options)
    assert result.examples.probability[0] == pytest.approx(max(scores.values()), abs=1e-5)
    return result


def test_pipelines_of_text():
    from transformers import pipeline

    names = {"id2label": dict(enumerate(["contradiction", "neutral", "entailment"]))}
    model, tok = nets.transformer(**names, label2id={v: k for k, v in names["id2label"].items()}), nets.tokenizer()
    pipe, text = (
        pipeline("text-classification", model=model, tokenizer=tok, top_k=None, device="cpu"),
        "fine quiet room",
    )
    result = assert_gives_the_pipelines_scores(pipe, [text], pipe([text])[0])
    kit.assert_shapley(result, lambda mask: nets.on_texts(model, tok, nets.blanked(text, mask)), 3)
    options = {"model": model, "tokenizer": tok, "device": "cpu", "hypothesis_template": "so {}"}
    pipe, labels = pipeline("zero-shot-classification", **options), ["fine", "poor view"]
    said = pipe(text, labels)
    scores = [{"label": label, "score": score} for label, score in zip(said["labels"], said["scores"], strict=True)]
    assert_gives_the_pipelines_scores(pipe, [text], scores, class_names=labels)
    with pytest.raises(ValueError, match="candidate labels as class_names="):
        revel.evaluate(pipe, [text])
    with pytest.raises(TypeError, match="FeatureExtractionPipeline does not give one score for each class"):
        revel.evaluate(pipeline("feature-extraction", model=model.bert, tokenizer=tok, device="cpu"), [text])


@pytest.fixture(scope="module")
def listener():
    import transformers as t

    layers = {"conv_dim": (4, 4), "conv_stride": (4, 2), "conv_kernel": (8, 3), "num_conv_pos_embedding_groups": 2}
    config = t.Wav2Vec2Config(**nets.SIZES, **layers, num_conv_pos_embeddings=4, initializer_range=0.5)
    model = kit.seeded(lambda: t.Wav2Vec2ForSequenceClassification(config))
    pipe = t.pipeline("audio-classification", model=model, feature_extractor=t.Wav2Vec2FeatureExtractor(), device="cpu")
    return pipe, 0.1 * kit.noise(1, 0, shape=(400,)).numpy() + 0.3


def test_a_pipeline_of_sound(listener):
    pipe, sound = listener
    assert assert_gives_the_pipelines_scores(pipe, sound, pipe(sound[0])).settings["features"] == "Grid(16)"


def test_sound_as_datasets_and_torchaudio_give_it(listener):
    pipe, (sound,) = listener
    scores = pipe(sound)
    for item in (
        sound[None],
        {"raw": sound, "sampling_rate": 16000},
        {"audio": {"array": sound, "sampling_rate": 16000}, "label": 1},
    ):
        assert_gives_the_pipelines_scores(pipe, [item], scores)
    with pytest.raises(ValueError, match="Item 1 of examples has 8000 samples a second, and the model takes 16000"):
        revel.evaluate(pipe, [{"raw": sound, "sampling_rate": rate} for rate in (16000, 8000)])

    def wrapped(one):
        return pipe.feature_extractor(one, sampling_rate=16000, return_tensors="pt")

    result = kit.exact_shap(pipe.model, [sound], preprocess=wrapped, modality="audio", features=revel.Grid(4))
    kit.assert_near(result.examples.probability, [scores[0]["score"]], 1e-5)


@pytest.fixture(scope="module")
def clip():
    import transformers as t

    text, vision = {**nets.SIZES, "eos_token_id": 2}, {**nets.SIZES, "image_size": 8, "patch_size": 4}
    return kit.seeded(lambda: t.CLIPModel(t.CLIPConfig(text_config=text, vision_config=vision, projection_dim=6)))


@pytest.mark.parametrize("prompts", [2, 3])
def test_a_zero_shot_wrapper_is_cut_on_the_pictures_side(clip, prompts):
    class ZeroShot(nn.Module):
        def __init__(self):
            super().__init__()
            self.clip, self.ids = clip, torch.tensor([[0, 5 + i, 12, 2] for i in range(prompts)])

        def forward(self, x):
            return self.clip(pixel_values=x, input_ids=self.ids).logits_per_image

    model, x, base = ZeroShot(), kit.EXAMPLES[:2], kit.NEGATIVES[:1]
    fitted = kit.explainer(model)
    assert fitted.layers == ["clip.vision_model.post_layernorm"]
    kit.assert_equals_captum(
        fitted, clip.vision_model.post_layernorm, lambda v: model(v).softmax(1), (x,), (base,), x, base
    )
    assert fitted.concept_map(x[0], "red").shape == (2, 2)
    assert not ics.list_layers(model, x).query("usable").name.str.contains("text").any()


def test_one_processor_serves_a_picture_and_a_text_but_a_bare_matcher_is_refused(clip):
    import transformers as t

    class Matching(nn.Module):
        def __init__(self):
            super().__init__()
            self.clip = clip

        def forward(self, pixel_values, input_ids, attention_mask):
            match = self.clip(input_ids, pixel_values, attention_mask).logits_per_image.diagonal()
            return torch.stack([0 * match, match / 10], 1)

    class Processor(t.CLIPProcessor):
        tokenizer_class = "AutoTokenizer"  # transformers 4 would take only CLIP's own

    tok = nets.tokenizer(model_input_names=["input_ids", "attention_mask"])
    processor = Processor(t.CLIPImageProcessor(size={"shortest_edge": 8}, crop_size=8), tok)
    images, texts = kit.pictures(2, 0, 0, (12, 10)), ["quiet room", "fine bed"]
    made = processor(images=images, text=texts, return_tensors="pt")
    result = kit.exact_shap(Matching(), {"image": images, "text": texts}, preprocess=processor, features=revel.Grid(2))
    kit.assert_near(result.examples.probability, Matching()(**made).softmax(1).amax(1).detach(), 1e-5)
    with pytest.raises(ValueError, match="number of outputs changes with the size of the batch"):
        revel.evaluate(clip, made, features=revel.Grid(2))


def test_a_zero_shot_pipeline_of_pictures(clip):
    import transformers as t

    processor = t.CLIPImageProcessor(size={"shortest_edge": 8}, crop_size=8)
    tok, images = nets.tokenizer(model_input_names=["input_ids", "attention_mask"]), kit.pictures(1, 0, 0, (12, 10))
    pipe = t.pipeline(
        "zero-shot-image-classification", model=clip, tokenizer=tok, image_processor=processor, device="cpu"
    )
    labels = ["quiet room so", "fine bed so"]
    assert_gives_the_pipelines_scores(pipe, images, pipe(images[0], candidate_labels=labels), class_names=labels)


@pytest.mark.parametrize(("family", "options"), [("GPT2", {"bos_token_id": 2, "eos_token_id": 2}), ("Llama", {})])
def test_text_models_with_no_pad_token(family, options):
    model, tok, text = nets.transformer(family, **options), nets.tokenizer(bare=True), "fine quiet room"
    result = kit.exact_shap(model, [text], preprocess=tok)
    kit.assert_shapley(result, lambda mask: nets.on_texts(model, tok, nets.blanked(text, mask, "") or "</s>"), 3)
    fitted = kit.explainer(model, {"c": nets.sentences(12, 1, "fine")}, negatives=nets.sentences(20, 2), preprocess=tok)
    texts = [text, "poor so <pad>"]
    expected = [nets.on_texts(model, tok, one).softmax(1)[0, 1] for one in texts]
    kit.assert_near(fitted.explain(texts, target=1).examples.probability, expected, 1e-5)
    assert model.config.pad_token_id is None
    for bad, message in (
        ("", "no tokens for item '1' of examples"),
        (None, "Item 1 of examples is None"),
        (np.nan, "Item 1 of examples is nan"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            fitted.explain(pd.Series([text, bad], dtype=object))


@pytest.mark.parametrize(
    ("family", "options", "read"),
    [
        ("XLNet", {"d_head": 4, "d_model": 8, "n_head": 2, "d_inner": 8}, 20),
        ("Roberta", {"max_position_embeddings": 12}, 8),
    ],
)
@pytest.mark.filterwarnings("ignore:A text is longer")
def test_a_models_limit_on_length(family, options, read):
    model, tok = nets.transformer(family, **options), nets.tokenizer(model_input_names=["input_ids", "attention_mask"])
    (text,) = nets.sentences(1, 0, length=20)
    found = ics.intervene(model, [text], SAME, 1, preprocess=tok, progress=False).examples.probability
    kit.assert_near(found, nets.on_texts(model, tok, " ".join(text.split()[:read])).softmax(1)[:, 1], 1e-5)


def test_offloaded_weights_are_refused_in_both_halves():
    model = kit.skip()
    model.late.to("meta")
    for call in (kit.explainer, lambda net: revel.evaluate(net, kit.EXAMPLES)):
        with pytest.raises(ValueError, match=r"'late\.weight' is on the meta device: it is offloaded"):
            call(model)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.branch, self.fc = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 3)

    def forward(self, x):
        return self.fc((x := self.body(x)) + self.branch(x))


@pytest.mark.parametrize(("quantized", "layer"), [({"branch"}, "body"), ({nn.Linear}, None)])
@pytest.mark.filterwarnings("ignore")
def test_a_quantized_layer_after_the_chosen_one_is_refused(quantized, layer):
    model, (concepts, negatives, _) = (
        torch.ao.quantization.quantize_dynamic(kit.seeded(Residual), quantized),
        kit.sources((4,)),
    )
    with pytest.raises(ValueError, match="is quantized and passes no gradient"):
        kit.explainer(model, concepts, negatives=negatives, layers=layer)
