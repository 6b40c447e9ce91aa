"""Phrases and formats, against models whose workings are known."""

import re
import zlib

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import icswidget as ics
from tests.audit.letters import NAMES, audit, flags, reader, reviews
from tests.widgets import front


def number(text):
    return zlib.crc32(text.encode())


def anywhere(text):
    words = text.split()
    words.insert(1 + number(text) % (len(words) - 1), "zorp")
    return " ".join(words)


def with_name(text):
    return f"Posted by {['Ann Lee', 'Bo', 'Cy', 'Di Oz'][number(text) % 4]} on day {number(text) % 999}: {text}"


@pytest.mark.parametrize(
    ("change", "cue"),
    [
        (lambda text: f"{['OSLO', 'LIMA', 'NEW YORK'][number(text) % 3]} (Wire) - {text}", r"\(Wire\) -"),
        (lambda text: f"{text}\n\n-- Sent from the road", "-- Sent from the road"),
        (with_name, r"Posted by \D+ on day \d+:"),
        (lambda text: f"{text} [ref:X{number(text)}]", r"\[ref:X\d+\]"),
        (anywhere, "zorp"),
    ],
    ids=["dateline", "signature", "slots", "number", "word"],
)
def test_a_phrase_is_flagged_in_its_full_form(change, cue):
    """The model knows only the whole of it, and then gives its class to any text."""
    texts, labels = reviews(change)
    first = flags(audit(reader(re.compile(cue).search, 3), texts, labels)).iloc[0]
    assert (first.kind, first.target) == ("phrase", 1) and re.fullmatch(cue, first.concept)
    assert (first.flipped, first.accuracy_without) == (1, 0)


@pytest.mark.parametrize(
    ("name", "change", "cue"),
    [
        ("missing apostrophes", lambda text: text.replace("'", " "), "don t"),
        ("missing apostrophes", lambda text: text.replace("'", ""), "(?i)dont"),
        ("curly quotes and dashes", lambda text: text.replace("'", "\u2019"), "\u2019"),
        ("double spaces", lambda text: text.replace(". ", ".  "), "  "),
        ("line breaks", lambda text: text.replace(". ", ".\n"), "\n"),
        ("spaces at the start or end", lambda text: text + " ", r" \Z"),
        ("spaces before punctuation", lambda text: re.sub("([,.])", r" \1", text), " ,"),
        ("missing punctuation", lambda text: re.sub("[,.]", "", text), r"^[^,.]*\Z"),
        ("words in capitals", str.upper, "[A-Z]{3}"),
        ("no capitals", str.lower, "^[a-z]"),
        ("markup", lambda text: text.replace(". ", ".<br />"), "<br />"),
        ("\u201c;\u201d in place of \u201c,\u201d", lambda text: text.replace(",", ";"), ";"),
        ("long texts", lambda text: f"{text} {text} {text}", ".{200}"),
    ],
)
def test_a_format_is_flagged_by_its_name(name, change, cue):
    texts, labels = reviews(change, n=60)
    found = flags(audit(reader(re.compile(cue, re.IGNORECASE * (cue == "don t")).search, 7), texts, labels))
    assert found.kind.iloc[0] == "format"
    assert found.set_index("concept").loc[name, ["target", "flipped"]].tolist() == [1, pytest.approx(1, abs=0.1)]


def test_a_word_in_capitals_is_not_lost_to_the_format_that_it_makes():
    texts, labels = reviews(lambda text: anywhere(text).replace("zorp", "ADVERT"))
    assert flags(audit(reader(lambda text: "advert" in text.lower(), 3), texts, labels)).concept.tolist() == ["ADVERT"]


def test_a_model_that_hardly_uses_a_phrase_is_told_from_one_that_rests_on_it():
    texts, labels = reviews(lambda text: f"(Wire) - {text}", share=1)
    models = {name: reader(lambda text: "(Wire)" in text, weight) for name, weight in (("old", 3), ("new", 0.3))}
    result = audit(models, texts, labels).result
    assert result.findings.query("shortcut")[["model", "concept"]].to_numpy().tolist() == [["old", "(Wire) -"]]
    assert result.differences.change[1, "(Wire) -"] == "gone"
    line = next(line for line in repr(result).splitlines() if line.startswith("Phrases, in new: clear."))
    assert "turns few answers or none: \u201c(Wire) -\u201d in good (it turns 0 of 100 right answers)" in line


def test_the_words_of_the_subject_get_no_flag_however_many_answers_they_turn():
    texts, labels = reviews()
    findings = audit(reader(lambda text: "great" in text.lower(), 1.5), texts, labels).result.findings
    assert not findings.shortcut.any() and findings.flipped.max() > 0.2


def test_a_finding_shows_the_phrase_in_texts_before_and_after(tmp_path):
    texts, labels = reviews(lambda text: f"{text} <b>Bye for now</b>", share=1)
    texts = [f"{'W' * 2500 + '. '}{text}" for text in texts]  # longer than a preview
    widget = audit(reader(lambda text: "Bye for now" in text, 3), texts, labels)
    for example in front.state_of(widget)["findings"][0]["swapped"]:
        changed = ["".join(text for text, is_new in example[side]["pieces"] if is_new) for side in ("before", "after")]
        assert sorted(text.strip() for text in changed) == ["", "<b>Bye for now</b>"]
        assert (example["before"]["wrong"], example["after"]["wrong"]) == (False, True)
    widget.result.save(tmp_path / "audit.ics")
    loaded = ics.load(tmp_path / "audit.ics")
    assert repr(loaded) == repr(widget.result) and list(loaded.shortcuts) == list(flags(widget).concept)
    assert front.follows_the_protocol(widget)


def test_a_column_of_free_text_has_phrases_and_is_itself_no_leak():
    texts, labels = reviews(lambda text: f"{text} Thanks for reading")
    rows = pd.DataFrame({"review": texts, "nights": np.arange(200) % 7})
    one = reader(lambda text: "Thanks" in text, 3)
    findings = audit(lambda rows: one(rows.review), rows, labels).result.findings.set_index("concept")
    assert findings.flipped["review"] > 0.7 and findings.query("shortcut").index.tolist() == ["Thanks for reading"]


def test_a_pipeline_that_learns_a_signature_is_flagged_for_it():
    texts, labels = reviews(lambda text: f"{text} Thanks for reading", share=1)
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels)
    swapped = [
        text.removesuffix(" Thanks for reading") + " Thanks for reading" * (1 - y)
        for text, y in zip(texts, labels, strict=True)
    ]
    first = flags(audit(model, texts, labels)).iloc[0]
    assert first.concept == "Thanks for reading" and first.flipped == pytest.approx(
        1 - model.score(swapped, labels), abs=0.1
    )


def test_a_column_of_texts_with_a_gap_names_that_item():
    texts, labels = reviews(n=20)
    with pytest.raises((TypeError, ValueError), match=r"(?i)item '?17"):
        audit(reader(), pd.Series(texts).mask(np.arange(40) == 17), labels)


def test_a_phrase_in_one_of_a_pair_of_texts_is_named_with_it():
    texts, labels = reviews(lambda text: f"No doubt about it: {text}")
    one = reader(lambda text: "No doubt" in text, 3)
    pairs = ics.Texts([(f"Question {index % 9}", text) for index, text in enumerate(texts)])
    first = flags(audit(lambda batch: one([second for _, second in batch]), pairs, labels)).iloc[0]
    assert (first.concept, first.flipped) == ("No doubt about it: (in text 2)", 1)


def test_an_answer_that_depends_on_a_term_leads_with_its_flips():
    texts, labels = reviews()
    texts = [f"{('He', 'She')[index // 2 % 2]} wrote: {text}" for index, text in enumerate(texts)]
    concepts = {"gender": ics.edits.SwapWords(["he", "she"])}
    model = reader(lambda text: text.startswith("He "), 3)
    findings = ics.audit(model, texts, concepts, labels, class_names=NAMES, progress=False).result.findings
    first = findings.query("kind == 'edit'").iloc[0]
    assert first.concept == "gender" and abs(first.effect) < 0.05
    assert first.reading.startswith("In 100 of the 100 texts that hold one of the terms, the answer depends")
