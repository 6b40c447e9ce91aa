"""Regions on each kind of input, and their effects against the same change made by hand."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget.data.identity import digest
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.alignment import centres_of
from icswidget.discovery.segmenters.base import Patch
from icswidget.discovery.segmenters.columns import ColumnSegmenter
from icswidget.discovery.segmenters.grids import GridSegmenter
from icswidget.discovery.segmenters.words import WordSegmenter
from icswidget.models.reading import as_dataset
from icswidget.models.setup import set_up
from tests import kit, nets
from tests.discovery import marks
from tests.discovery.marks import WORDS, covered, ids_of, probability
from tests.widgets.front import rows_of

pytestmark = pytest.mark.filterwarnings("ignore:These examples hold only")


def assert_effects(found, fall):
    """`fall(index, region)` is by hand."""
    for name, effect in found.summary.effect.items():
        regions = {index: found.region(index, name) for index in np.flatnonzero(found.examples.held_out)}
        falls = [fall(index, region) if region.any() else 0 for index, region in regions.items()]
        assert effect == pytest.approx(np.mean(falls), abs=1e-5)
    assert found.summary.effect.abs().max() > 1e-4


def assert_shown(found, folder):
    found.save(folder / "found.ics")
    loaded = ics.load(folder / "found.ics")
    assert all((loaded.region(i, name) == found.region(i, name)).all() for i in range(9) for name in found)
    rows = rows_of(ics.ConceptWidget(loaded))
    assert rows == rows_of(ics.ConceptWidget(found))
    labels = [text.get_text().split("\n") for text in loaded.plot().axes[0].get_yticklabels()]
    assert labels == [[row["title"], name] for row, name in zip(rows, found, strict=True)]


@pytest.mark.parametrize("shape", [(2, 64), (1, 8, 12, 12), (3, 18, 30)])
def test_signals_volumes_and_oblong_pictures(shape, tmp_path):
    net, x = kit.seeded(lambda: nets.convolving(len(shape) - 1, shape[0])), 4 * kit.noise(20, 0, shape=shape)
    found = ics.discover(net, x, 3, target=0, progress=False)
    counts = sum(found.region(0, name).astype(int) for name in found)
    assert counts.shape == shape[1:] and counts.max() == 1
    assert_effects(found, lambda i, region: probability(net, x[i]) - probability(net, covered(x[i], region)))
    assert_shown(found, tmp_path)


def test_a_picture_beside_a_row():
    from tests.browser.cells import visits

    net, examples = kit.seeded(nets.Clinic), visits(20, 0)
    found = ics.discover(net, examples, 3, target=0, preprocess=kit.to_tensor, progress=False)

    def fall(index, region):
        x, row = kit.to_tensor(examples["image"][index]), torch.tensor(examples["row"].to_numpy()[[index, index]])
        return -net(torch.stack([x, covered(x, region)]), row).softmax(1)[:, 0].diff().item()

    assert_effects(found, fall)


@pytest.mark.slow
def test_a_vision_transformers_regions_lie_on_its_patches():
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 32, "num_hidden_layers": 5, "num_attention_heads": 2, "intermediate_size": 16}
    net = kit.seeded(lambda: ViTForImageClassification(ViTConfig(**sizes, image_size=(8, 12), patch_size=2)))
    x = kit.noise(20, 0, shape=(3, 8, 12)) / 3
    for index in range(20):
        x[index, :, :, index % 4 * 2 :][:, :, :6] += 3
    found = ics.discover(net, x, 2, progress=False)
    assert found.settings["layer"].endswith(".2")
    assert marks.named(found, (x[:, 0] > 1.5).numpy())


@pytest.mark.parametrize(
    "layers",
    [
        [nn.Conv2d(1, 1, 7, 2, 3), nn.AvgPool2d(3, 2, 1), nn.Conv2d(1, 1, 3, 1, 1), nn.Conv2d(1, 1, 1, 2)],
        [nn.Conv2d(1, 1, 3, padding="same"), nn.AvgPool2d(2), nn.Conv2d(1, 1, (3, 2), (2, 1), (2, 0), dilation=2)],
        [
            nn.Conv2d(1, 1, 5),
            kit.Then(nn.Identity(), partial(nn.functional.avg_pool2d, kernel_size=2)),
            nn.Conv2d(1, 1, 5),
        ],
        [nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(1, 1, 3, 2), nn.ZeroPad2d(1), nn.Conv2d(1, 1, 3, 2)],
    ],
)
def test_cells_are_displaced_to_the_middle_of_what_they_read(layers):
    for parameter in (body := nn.Sequential(*layers)).parameters():
        parameter.data.fill_(1)
    x = torch.rand(2, 1, 48, 48, requires_grad=True)
    cells = body(x)[0, 0]
    reads = torch.autograd.grad(cells[len(cells) // 2, cells.shape[1] // 2], x)[0][0, 0]
    centre = [(torch.arange(48.0) @ reads.sum(1 - axis) / reads.sum()).item() for axis in (0, 1)]
    setup = set_up(nn.Sequential(body, nn.Flatten(), nn.Linear(cells.numel(), 2)))
    model = setup.bind(as_dataset(x.detach(), "examples", setup.preprocessor))
    start, step = centres_of(model.network, model.site("0"), (48, 48), cells.shape)
    np.testing.assert_allclose(start + step * [side // 2 for side in cells.shape], centre, atol=0.01)


def test_regions_do_not_depend_on_the_size_of_the_first_picture():
    layers = [nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1), nn.ReLU(), *list(marks.model())[2:4]]
    net, x = kit.seeded(lambda: nn.Sequential(*layers, nn.Linear(8, 2))), list(kit.noise(20, 0, shape=(3, 32, 32)))
    small = torch.randn(3, 8, 8)
    first, last = (ics.discover(net, some, 3, "3", 0, progress=False) for some in ([small, *x], [*x, small]))
    assert all((first.region(i + 1, name) == last.region(i, name)).all() for i in range(20) for name in first)


def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    inner = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<pad>"))
    inner.pre_tokenizer = pre_tokenizers.Whitespace()
    inner.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B </s>", [("<s>", 1), ("</s>", 2)]
    )
    names = {"bos_token": "<s>", "eos_token": "</s>", "mask_token": "<pad>", "model_input_names": ["input_ids"]}
    return PreTrainedTokenizerFast(tokenizer_object=inner, **names)


PREPROCESS = {
    "a token a word": lambda: ids_of,
    "padded on the right": lambda: lambda text: [*ids_of(text), 2, *[0] * 9][:10],
    "padded on the left": lambda: lambda text: [*[0] * 9, *ids_of(text)][-10:],
    "between markers": lambda: lambda text: [1, *ids_of(text), 2],
    "a tokenizer": tokenizer,
}


@pytest.mark.slow
@pytest.mark.parametrize("way", [*PREPROCESS, "pairs", "token ids"])
def test_praise_is_found_in_text(way, tmp_path):
    net, texts, preprocess = marks.Reader(), marks.texts(40), PREPROCESS.get(way, tokenizer)()
    examples, others = texts, marks.texts(10, 1, praise=False)
    if way == "pairs":
        examples, others = (ics.Texts(("the film", text) for text in some) for some in (examples, others))
    elif way == "token ids":
        examples, others = (dict(preprocess(list(some), return_tensors="pt")) for some in (examples, others))
    found = ics.discover(net, examples, 3, target=0, paste_onto=others, preprocess=preprocess, progress=False)
    first = found.summary.iloc[0]
    # One word of praise takes the logit from -2 to 2, and no other word moves it.
    np.testing.assert_allclose(first[["effect", "control", "pasted"]].astype(float), np.tanh([1, 0, 1]), atol=1e-5)
    assert first.verdict == "raises" and "\u201cgood\u201d" in first.reading and "film" not in first.reading
    ids = preprocess(*(examples[3] if way == "pairs" else [texts[3]]))
    ids = np.array(ids if isinstance(ids, list) else ids["input_ids"])
    assert [WORDS[token] for token in ids[found.region(3, 0)] if token > 2] in (["good"], ["fine"])
    assert_shown(found, tmp_path)


@pytest.mark.parametrize("keep", [slice(None, 6), slice(-6, None)])
@pytest.mark.parametrize("side", ["left", "right", "neither"])
def test_words_are_matched_with_tokens_that_are_split_dropped_cut_and_padded(keep, side):
    def tokens(text):
        return [token for token in text.replace(",", " a").split() if token != "um"][keep]

    def preprocess(text):
        ids = ids_of(" ".join(tokens(text)))
        padding = [0] * (6 - len(ids))
        return {"left": padding + ids, "right": ids + padding, "neither": ids}[side]

    texts = [
        "film, good the plot fine the",
        "um the um good",
        "good",
        "plot fine",
        "the film um, good plot the fine film",
    ]
    setup = set_up(marks.Reader(), preprocess)
    segmenter = WordSegmenter(as_dataset(ics.Texts(texts), "examples", setup.preprocessor), setup.preprocessor)
    for index, text in enumerate(texts):
        ids = preprocess(text)
        units = segmenter.units(index, np.zeros((len(ids), 1)), None)
        read = [(WORDS[token], owner) for token, owner in zip(ids, units.owners, strict=True) if token]
        assert all(owner >= 0 and token in tokens(units.words[owner]) for token, owner in read), text


class Counting:
    """A `preprocess` that counts the characters that it is handed."""

    def __init__(self, tokenize):
        self.tokenize = tokenize
        self.characters = 0

    def __call__(self, text):
        self.characters += len(text)
        return np.array(self.tokenize([int(word) for word in text.split()]))


def numbered_words(count, preprocess):
    """One text, whose words are the numbers from 10,000 on."""
    text = " ".join(map(str, range(10_000, 10_000 + count)))
    return WordSegmenter(as_dataset(ics.Texts([text]), "examples"), Preprocessor(preprocess)), len(text)


@pytest.mark.parametrize(
    "tokenize",
    [
        pytest.param(lambda words: words, id="a token a word"),
        pytest.param(lambda words: [token for word in words for token in (word, -word)], id="two tokens a word"),
        pytest.param(lambda words: [1, *(word for word in words if word % 10 > 3), 2], id="dropping words"),
        pytest.param(lambda words: [1, *words[:510], 2, *[0] * 512][:512], id="keeping the start, padded"),
        pytest.param(lambda words: [1, *words[-510:], 2], id="keeping the end"),
    ],
)
def test_a_long_text_is_matched_at_a_cost_in_line_with_its_length(tokenize):
    preprocess = Counting(tokenize)
    segmenter, length = numbered_words(1500, preprocess)
    ids = np.abs(tokenize(list(range(10_000, 11_500))))
    units = segmenter.units(0, np.zeros((len(ids), 1)), None)
    assert [int(units.words[owner]) for owner in np.array(units.owners)[ids > 2]] == ids[ids > 2].tolist()
    assert preprocess.characters < 60 * length  # every prefix would come to 750 times the length


def test_tokens_that_depend_on_a_words_position_are_matched_up_to_a_limit():
    def tokenize(words):
        return [word + place for place, word in enumerate(words)]

    segmenter, _ = numbered_words(150, Counting(tokenize))
    assert segmenter.units(0, np.zeros((150, 1)), None).owners == list(range(150))
    preprocess = Counting(tokenize)
    segmenter, length = numbered_words(5000, preprocess)
    with pytest.raises(ValueError, match=r"5,000 words .* at most 1,000 words"):
        segmenter.words(0)
    assert preprocess.characters < 10 * length


@pytest.mark.parametrize("kind", ["cells", "words", "columns"])
def test_a_patched_items_key_is_known_without_making_it_and_follows_its_content(kind):
    prepared = []

    def preprocess(item):
        prepared.append(item)
        return ids_of(item) if kind == "words" else kit.to_tensor(item)

    segmenter_type, examples = {
        "cells": (GridSegmenter, kit.pictures(3, 0, 0)),
        "words": (WordSegmenter, ics.Texts(["good the film a", "fine a plot the", "the plot good film"])),
        "columns": (ColumnSegmenter, marks.rows(3)[1]),
    }[kind]
    segmenter = segmenter_type(as_dataset(examples, "examples"), Preprocessor(preprocess))
    first, second = np.eye(4, dtype=bool)[:2].reshape((2, 2, 2) if kind == "cells" else (2, 4))
    patches = [Patch(0, first, 1), Patch(0, first, 1), Patch(0, second, 1), Patch(1, first, 2), Patch(0, first, 2)]
    datasets = [segmenter.covered(patches), segmenter.pasted(patches, segmenter)]
    keys = [dataset.known_key(index) for dataset in datasets for index in range(5)]
    assert not prepared and None not in keys and keys[0] == keys[1] and keys[5] == keys[6]
    contents = [digest(dataset.load(index)) for dataset in datasets for index in range(5)]
    assert len(set(zip(keys, contents, strict=True))) == len(set(keys))
    part = datasets[0].part([3, 0])
    assert [part.known_key(0), part.key(1)] == [keys[3], keys[0]]
    assert (part.table is not None) == (kind == "columns")


def test_columns_are_pasted_by_name():
    table = marks.rows(3)[1]
    ours, theirs = (ColumnSegmenter(as_dataset(rows, "rows"), Preprocessor()) for rows in (table, table.iloc[:, ::-1]))
    pasted = ours.pasted([Patch(0, table.columns == "debt", 1)], theirs).load(0)
    assert pasted.iloc[0].to_dict() == {**table.iloc[1], "debt": table.debt[0]}


def test_a_model_with_no_known_arithmetic_is_read_in_the_middle():
    from transformers import GPT2Config, GPT2ForSequenceClassification

    net = GPT2ForSequenceClassification(GPT2Config(vocab_size=9, n_embd=8, n_layer=6, n_head=2, pad_token_id=0))
    assert (
        ics.discover(net, marks.texts(20), 2, preprocess=tokenizer(), progress=False).settings["layer"]
        == "transformer.h.2"
    )


def test_words_past_the_limit_do_not_slide_into_view():
    texts = ics.Texts(f"{text} good" for text in marks.texts(40))
    found = ics.discover(marks.Reader(), texts, 3, target=0, preprocess=lambda text: ids_of(text)[:6], progress=False)
    assert found.summary.effect.iloc[0] == pytest.approx(np.tanh(1), abs=1e-5)


@pytest.mark.parametrize("form", ["DataFrame", "tensor"])
def test_a_table_falls_into_groups_whose_columns_are_checked(form, tmp_path):
    net, table = marks.rows()
    examples = table if form == "DataFrame" else torch.tensor(table.to_numpy()).float()
    found = ics.discover(net, examples, 3, target=0, paste_onto=True, progress=False)
    first, debt = found.summary.iloc[0], (table.debt > 0.5).to_numpy()
    assert marks.named(found, debt[:, None] & (table.columns == "debt")) == first.name
    assert list(found.summary.verdict == "raises") == [True, False, False] and first.area == pytest.approx(1 / 3)
    assert f"{'debt' if form == 'DataFrame' else 'column 1'} is over" in first.reading
    p, held = found.examples.probability.to_numpy(), found.examples.held_out.to_numpy()
    gap = p[debt & held].mean() - p[~debt].mean()  # the donors are drawn at random from the rows with no debt
    assert first.effect == pytest.approx(debt[held].mean() * gap, abs=0.015) and first.control == 0
    assert first.pasted == pytest.approx(gap, abs=0.04)
    assert_shown(found, tmp_path)


def test_a_group_can_be_of_missing_values_and_its_region_follows_the_columns_as_given():
    net, table = marks.rows()
    table = table.assign(debt=table.debt.where(table.debt < 0.5))
    names = list(table)
    options = {"preprocess": lambda row: torch.tensor(row[names].fillna(1).to_numpy(float)), "progress": False}
    found = ics.discover(net, table, 3, target=0, **options)
    assert "debt is missing" in found.summary.reading.iloc[0]
    explainer = ics.ConceptExplainer(net, found, **options)
    explainer.explain(table)
    turned = ics.ConceptWidget(explainer, table[names[::-1]], target=0).found
    assert list(turned.region(0, 0)) == [False, False, True, False]
    np.testing.assert_allclose(turned.summary.effect, found.summary.effect, atol=1e-6)


def test_rows_of_one_class_and_a_region_with_no_room_for_a_control_are_remarked_on():
    net, table = marks.rows()
    assert "Add rows of the other classes" in " ".join(ics.discover(net, table[::3], 2, progress=False).notes)
    alone = nn.Sequential(nn.Linear(1, 4), net[1])
    alone[0].weight.data, alone[0].bias.data = torch.ones(4, 1), torch.full((4,), -0.5)
    readings = ics.discover(alone, table[["debt"]], 2, progress=False).summary.reading
    assert readings.str.contains("no room for a control").all()
