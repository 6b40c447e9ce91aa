"""Padding is cut away only if the model's output stays the same, and edits of a signal leave its padding alone."""

import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget import edits, revel
from tests import kit, nets
from tests.inputs.test_packing import seen
from tests.inputs.test_several import after, probability

KEPT = "output depends on the padding"
pytestmark = pytest.mark.filterwarnings(f"ignore:The model's {KEPT}", "ignore:.* is taken to describe another")


class Bag(nn.Module):
    """Token vectors, joined by `pool(vectors, mask)`."""

    def __init__(self, pool):
        super().__init__()
        self.words, self.pool, self.hidden, self.fc = nn.Embedding(13, 4), pool, nn.Tanh(), nn.Linear(4, 3)

    def forward(self, input_ids, attention_mask):
        return 4 * self.fc(self.hidden(self.pool(self.words(input_ids), attention_mask[..., None])))


POOLS = {
    "careful": lambda vectors, mask: (vectors * mask).sum(1) / mask.sum(1),
    "careless": lambda vectors, mask: vectors.mean(1),
    "of one length": lambda vectors, mask: torch.ones(8) @ (vectors * mask),
}


def encoded(texts, length=8, **options):
    tok = nets.tokenizer(model_input_names=["input_ids", "attention_mask"], **options)
    return dict(tok(texts, padding="max_length", max_length=length, return_tensors="pt"))


TEXTS = ["fine quiet room", "poor view", "so so loud bed"]


@pytest.mark.parametrize("pool", POOLS)
def test_both_halves_are_true_of_the_model_on_the_padded_input(pool, tmp_path):
    model, x, base = kit.seeded(lambda: Bag(POOLS[pool])), encoded(TEXTS), encoded(["bed"])
    concepts, negatives = {"c": encoded(nets.sentences(14, 1, "fine"))}, encoded(nets.sentences(20, 2))
    fitted = kit.explainer(model, concepts, negatives=negatives, layers="hidden")
    fitted.save(tmp_path / "e")
    loaded = ics.ConceptExplainer.load(tmp_path / "e", model)
    inputs = tuple(x.values()), tuple(base.values())
    kit.assert_equals_captum(loaded, model.hidden, lambda *v: model(*v).softmax(1), *inputs, x, base)
    widget = ics.ConceptWidget(fitted, x, target=1)
    for result in (widget.result, seen(model, x)):
        kit.assert_near(result.examples.probability, probability(model(**x)), 1e-5)
        assert any(KEPT in note for note in result.notes) == (pool != "careful")
    example = {key: value[:1] for key, value in x.items()}
    count = 5 if pool == "careful" else 8

    def value(mask):
        kept = torch.cat([mask, torch.ones(8 - count, dtype=torch.bool)])
        return model(torch.where(kept, example["input_ids"], 4), example["attention_mask"])

    kit.assert_shapley(kit.exact_shap(model, example, fill=4), value, count)
    found = ics.compare(model, example, fill=4, repeats=1, progress=False).result.examples.probability
    kit.assert_near(found, [model(**example).softmax(1).max().item()], 1e-5)


def test_padding_at_the_start_moves_the_positions_of_a_decoder():
    model = nets.transformer("GPT2", pad_token_id=1, bos_token_id=0, eos_token_id=2)
    for side in ("left", "right"):
        result = seen(model, x := encoded(TEXTS, padding_side=side))
        kit.assert_near(result.examples.probability, probability(model(**x).logits), 1e-4)
        assert any(KEPT in note for note in result.notes) == (side == "left")


def test_padding_is_tried_again_for_later_and_for_changed_data():
    def pool(vectors, mask):
        return POOLS["careful"](vectors, mask) + (mask.shape[1] > 8)

    def items(texts, length):
        x = encoded(texts, length)
        return [dict(zip(x, parts, strict=True)) for parts in zip(*x.values(), strict=True)]

    model, expected = kit.seeded(lambda: Bag(pool)), encoded(TEXTS, 12)
    for change in (False, True):
        concepts, negatives = {"c": encoded(nets.sentences(14, 1, "fine"))}, encoded(nets.sentences(20, 2))
        fitted = kit.explainer(model, concepts, negatives=negatives, layers="hidden")
        widget = ics.ConceptWidget(fitted, given := items(TEXTS, 8 if change else 12), target=1)
        if change:
            given[:] = items(TEXTS, 12)
            widget.refresh()
        kit.assert_near(widget.result.examples.probability, probability(model(**expected)), 1e-5)
        assert any(KEPT in note for note in widget.result.notes)


class Summing(nn.Module):
    """It projects before it packs, and counts on padding being zero."""

    def __init__(self):
        super().__init__()
        self.project, self.rest = nn.Linear(3, 3), nets.Padded()

    def forward(self, x, lengths):
        return self.rest(self.project(x), lengths) + x.sum(1) / lengths[:, None]


def test_edits_and_fills_of_a_signal_leave_its_padding_alone():
    model, real, lengths = kit.seeded(Summing), kit.noise(1, 0, shape=(8, 3)) + 1, torch.tensor([8])

    def padded(values):
        return {"x": torch.cat([values, torch.zeros(1, 4, 3)], 1), "lengths": lengths}

    flat = torch.cat([real[:, :6], real[:, :6].mean(1, keepdim=True).expand(1, 2, 3)], 1)
    for edit, edited in ((edits.DropStretch(6, 11), flat), (edits.DropBand(0, 0.01), real - real.mean(1))):
        kit.assert_near(after(model, padded(real), edit), probability(model(**padded(edited))), 1e-5)

    def value(mask):
        return model(**padded(torch.where(mask[:2].repeat_interleave(4)[:, None], real, real.mean(1))))

    kit.assert_shapley(kit.exact_shap(model, padded(real), features=revel.Grid(3), fill="mean"), value, 3)
