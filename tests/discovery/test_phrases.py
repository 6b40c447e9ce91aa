import subprocess
import sys

import numpy as np
import pytest

import icswidget as ics
from tests import kit
from tests.discovery import marks

POOL, FITTING = marks.pool(), {"preprocess": ics.datasets.to_tensor, **kit.FEW}
SIGLIP = "google/siglip-base-patch16-224"
MISSING = 'Phrases and suggested names need transformers. Install it with: pip install "icswidget[phrases]"'


@pytest.fixture
def colours():
    with marks.colour_encoder():
        yield


def test_a_phrase_equals_the_same_pictures_given_by_hand(colours):
    net, examples = marks.model((0, 0, 5)), marks.pictures(6)[0]
    phrase = ics.Phrase("blue", POOL, without=["3"])
    roles = phrase.matches().role
    assert list(roles[list(map(str, range(32)))]) == [*["item"] * 3, "unused", *["item"] * 8, *["negative"] * 20]
    by_hand = {"blue": POOL[:3] + POOL[4:12]}
    ours, theirs = (
        ics.ConceptExplainer(net, concepts, negatives=negatives, **FITTING).explain(examples, target=0)
        for concepts, negatives in (({"blue": phrase}, None), (by_hand, POOL[12:]))
    )
    assert ours.summary.ics["blue"] == pytest.approx(theirs.summary.ics["blue"], abs=1e-6)
    assert ours.summary.ics["blue"] > 0.5 and "is model-labelled" in " ".join(ours.notes)


def test_phrases_that_cannot_be_used_are_refused(colours):
    def fit(phrase, **options):
        return ics.ConceptExplainer(marks.model(), {"it": phrase}, **FITTING, **options)

    for phrase, message in (
        (ics.Phrase("red", POOL), "The pool lacks 'red': none of its 32"),
        (ics.Phrase("blue", POOL[9:]), "3 of its 23 pictures match it, and 5 are needed"),
        (ics.Phrase("green", POOL), "nothing to tell it apart from"),
        (ics.Phrase("blue", POOL, without=["99"]), "'99', which is not in the pool"),
        (ics.Phrase("blue", kit.NEGATIVES), "among raw pictures"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            fit(phrase)
    assert fit(ics.Phrase("green", POOL), negatives=marks.pictures(20, 3, [marks.RED])[0]).cav("it").argmax() == 1
    own = ics.Concept(ics.Phrase("green", iter(POOL)), negatives=marks.pictures(20, 3, [marks.RED])[0])
    assert fit(own).cav("it").argmax() == 1
    with pytest.raises(ValueError, match="a few words"):
        ics.Phrase(" ", POOL)


def test_names_are_suggested_for_pictures_only(colours):
    found = marks.discover()
    names = found.suggest_names(["blue", "green", "red"])
    assert [names[marks.named(found, masks)] for masks in marks.pictures(40)[1]] == ["red", "green", "blue"]
    with pytest.raises(ValueError, match="pictures only"):
        ics.discover(*marks.rows(), 3, progress=False).suggest_names()


@pytest.mark.slow
def test_nothing_needs_transformers_until_a_phrase_is_used():
    code = """
import sys
sys.modules["transformers"] = None
import icswidget as ics
from tests.discovery import marks
from tests.widgets.front import state_of
phrase, widget = ics.Phrase("snow", marks.pool()), marks.widget()
print(state_of(widget)["phrases"]["missing"])
phrase.matches()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert MISSING in done.stdout and f"ImportError: {MISSING}" in done.stderr


@pytest.mark.slow
def test_siglip_equals_its_own_forward_pass_and_tells_a_cat_from_a_wall(tmp_path):
    import torch
    from transformers import AutoModel, AutoProcessor

    cat = ics.datasets.cat()
    pool = cat.examples[:5] + cat.concepts["brick"][:5]
    matches = ics.Phrase("a cat", pool).matches(progress=False).sort_index()
    assert list(matches.role) == ["item"] * 5 + ["negative"] * 5
    with pytest.raises(ValueError, match="The pool lacks 'a submarine'"):
        ics.Phrase("a submarine", pool).matches(progress=False)
    marks.release_encoder()
    inputs = AutoProcessor.from_pretrained(SIGLIP)(
        text=["a photo of a cat."], images=pool[4:6], padding="max_length", return_tensors="pt"
    )
    with torch.no_grad():
        expected = AutoModel.from_pretrained(SIGLIP)(**inputs).logits_per_image.sigmoid()[:, 0]
    np.testing.assert_allclose(matches.probability[4:6], expected, rtol=1e-3)
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(TypeError, match="is no SigLIP model"):
        ics.Phrase("a cat", pool, tmp_path).matches()
