"""What another scraper or export does to a text, leaving its wording alone. Each takes a text and a generator."""

import html
import json
import re
import textwrap


def changed(change):
    return lambda text, rng: change(text)


def replaced(pattern, new):
    return lambda text, rng: re.sub(pattern, new, text)


def curled(text, rng):
    return re.sub(r'"(?=\w)', "\u201c", text).replace('"', "\u201d").replace("'", "\u2019")


def misdecoded(text, rng):
    """UTF-8 that was read as Windows-1252."""
    return curled(text, rng).encode().decode("cp1252", "replace")


def cut_short(text, rng):
    """A preview, which stops before the last few words."""
    words = text.split(" ")
    return " ".join(words[: max(3, len(words) - rng.integers(1, 4))]).rstrip(".,!") + "\u2026"


lower_case = changed(str.lower)
upper_case = changed(str.upper)
title_case = changed(str.title)
tokenised = replaced(r"(?<=\w)([.,!?;:])", r" \1")
double_spaced = replaced(r"([.!?]) +", r"\1  ")
run_together = replaced(r"([.,!?]) +", r"\1")
unpunctuated = replaced(r"[^\w\s]", "")
wrapped = changed(lambda text: textwrap.fill(text, 72, break_long_words=False, break_on_hyphens=False))
escaped = changed(html.escape)
paragraphs = changed(lambda text: "<p>" + re.sub(r"(?<=[.!?]) +", "</p> <p>", text) + "</p>")
quoted = changed(lambda text: json.dumps(text, ensure_ascii=False))
line_end = changed(lambda text: text + "\r\n")
hard_spaces = replaced(r"(?<=\b\w\w) ", "\u00a0")
