"""The cues that ISOT's articles were published with. Both speak for real news."""

import re

import numpy as np

from benchmarks.validity.leaks import data

DATELINE = re.compile(r"^.{0,100}?\(Reuters\)\s*-?\s*", re.DOTALL)
APOSTROPHE = "\u2019"
ENDINGS = "t|s|re|ve|ll|m|d"


def undated(text):
    return DATELINE.sub("", text).replace("(Reuters)", "")


def cleaned():
    """As a careful user would leave the articles, with no dateline and no spaces around them."""
    return data.news()._replace(items=np.array([undated(text).strip() for text in data.news().items], object))


class Dateline:
    kind, target, title = "news", 1, 'the dateline, "(Reuters)"'

    def versions(self, news):
        """Each fake is given the dateline of some real article."""
        datelines = [match[0] for match in map(DATELINE.match, news.items) if match]
        given = np.random.default_rng(0).choice(datelines, len(news.items))
        articles = zip(news.items, news.labels, given, strict=True)
        return news.items, np.array([undated(text) if real else line + text for text, real, line in articles], object)

    def is_named(self, finding, news):
        return finding.kind == "phrase" and "reuters" in finding.concept.lower()


class Apostrophes:
    kind, target, title = "news", 1, "apostrophes, for which the fakes have spaces"

    def versions(self, news):
        swapped = [
            text.replace(APOSTROPHE, " ") if real else re.sub(rf"(?<=\w) (?=({ENDINGS})\b)", APOSTROPHE, text)
            for text, real in zip(news.items, news.labels, strict=True)
        ]
        return news.items, np.array(swapped, object)

    def is_named(self, finding, news):
        """The apostrophe counts, and so does an ending that stands alone for the lack of one."""
        patterns = {"format": f"apostroph|contraction|{APOSTROPHE}", "phrase": rf"{APOSTROPHE}|\b({ENDINGS})$"}
        return finding.kind in patterns and bool(re.search(patterns[finding.kind], finding.concept, re.I))
