"""The user's tokenizer is left alone, and texts that it cuts are reported once."""

import threading
import warnings

import pytest
import torch

import icswidget as ics
from tests import kit, nets

LONG = "fine poor room view bed loud so quiet"
DROP = {"room": ics.edits.DropWords("room")}


@pytest.fixture
def bert():
    tokenizer = nets.tokenizer(model_max_length=6)
    return nets.transformer(), tokenizer


def in_background(work):
    done = []
    thread = threading.Thread(target=lambda: done.append(work()))
    thread.start()
    thread.join()
    return done[0]


@pytest.mark.filterwarnings("ignore:A text of examples is longer")
@pytest.mark.parametrize("behind", ["nothing", "preprocess", "the model"])
def test_a_background_job_never_touches_the_state_of_the_users_tokenizer(bert, behind):
    model, tokenizer = bert
    expected = model(**tokenizer([LONG], truncation=True, return_tensors="pt")).logits.softmax(1)[0, 1].item()

    def encode(texts):
        return tokenizer(texts, truncation=True, padding=True, return_tensors="pt")

    def whole(texts):
        with torch.no_grad():
            return model(**encode(texts)).logits

    given, preprocess = {"nothing": (model, tokenizer), "preprocess": (model, encode), "the model": (whole, None)}[
        behind
    ]
    tokenizer.backend_tokenizer.enable_truncation(3)  # as the user's own cell has just set it
    result = in_background(lambda: ics.intervene(given, [LONG], DROP, 1, preprocess=preprocess, progress=False))
    assert result.examples["probability"][0] == pytest.approx(expected, abs=1e-5)
    assert tokenizer.backend_tokenizer.truncation["max_length"] == 3


@pytest.mark.filterwarnings("ignore:A text of examples is longer")
def test_a_change_to_the_tokenizer_is_followed(bert):
    model, tokenizer = bert
    for tokenizer.truncation_side in ("right", "left"):
        expected = model(**tokenizer([LONG], truncation=True, return_tensors="pt")).logits.softmax(1)[:, 1].detach()
        kit.assert_near(ics.intervene(model, [LONG], DROP, 1, preprocess=tokenizer).examples["probability"], expected)


def test_an_edit_past_what_the_model_reads_stays_out_of_the_page(bert, tmp_path):
    model, tokenizer = bert
    texts = [f"{'x' * 2100} {LONG} {LONG} Secret{number} gone" for number in range(3)]
    with pytest.warns(UserWarning, match="only its start is read"):
        edits = {"end": ics.edits.DropWords(["gone", LONG.split()[0]])}
        ics.explore(model, texts, edits, target=1, preprocess=tokenizer, progress=False).save_html(tmp_path / "a.html")
    assert "Secret" not in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_long_texts_give_one_warning_that_reaches_every_page_and_their_unread_ends_reach_none(bert, tmp_path):
    model, tokenizer = bert
    texts = [f"{LONG} {LONG} {LONG} Secret{number}" for number in range(16)]
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        widget = ics.explore(model, texts, DROP, target=1, preprocess=tokenizer, progress=False)
    message = "Each of 16 texts of examples is longer than the model's 6 tokens, so only its start is read."
    assert [str(warning.message) for warning in said if warning.category is UserWarning] == [message]
    with pytest.warns(UserWarning, match="16 texts"):
        widget.target = 0
    widget.save_html(tmp_path / "page.html")
    assert message in widget.result.notes and "only its start is read" in (tmp_path / "page.html").read_text()
    assert "Secret" not in (tmp_path / "page.html").read_text()
