"""Every Python block of the manual runs, on a small model and folders with the names that the manual uses.

The tutorial is given nothing, as its reader has nothing, and its story must come out as the page tells it.
"""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from torch import nn

import icswidget as ics
from scripts import reference
from tests import kit, nets
from tests.discovery import marks
from tests.effects.test_intervene import census
from tests.models import test_text
from tests.quiz import people

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
MOST_WORDS = 23_000


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)


def run(page, names):
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), names)
    return names


def case(page):
    """A page is slow if it downloads a text model or starts a cluster."""
    is_slow = re.search(r"tokenizer\)|Client\(", "".join(blocks(page)))
    return pytest.param(page, id=page.name, marks=pytest.mark.slow if is_slow else ())


@pytest.mark.slow
@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page) and page != TUTORIAL])
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = {
        "concepts/striped": (14, 0),
        "concepts/dotted": (14, 1),
        "more/plain": (12, 2),
        "random": (30, None),
        "photos/zebra": (4, 0),
        "photos/wolf": (20, 1),
        "photos/husky": (8, 2),
        "more/wolf": (10, 1),
        "val/horse": (8, 1),
        "val/zebra": (8, 0),
    }
    for seed, (name, (n, channel)) in enumerate(folders.items()):
        kit.save_folder(tmp_path / name, kit.pictures(n, seed, channel))
    kit.pictures(1, 9, 0)[0].save("photos/zebra/01.jpg")
    kit.save_folder(tmp_path / "annotated", kit.pictures(20, 5, 0) + kit.pictures(20, 6))
    rows = [f"{i:02}.png,{i < 20},{i % 2},{'zebra' if i % 3 else 'horse'}" for i in range(40)]
    Path("attributes.csv").write_text("\n".join(["file,red,outdoors,animal", *rows]))
    if "score_quiz(" in "".join(blocks(page)):
        people.save_answers(tmp_path / "answers")
    model = nn.Sequential(kit.skip())
    model.classes_ = ["horse", "zebra", "tiger"]
    names = {"ics": ics, "model": model, "processor": kit.to_tensor, "picture_and_row_model": kit.seeded(nets.Clinic)}
    names["retrained"] = nn.Sequential(kit.skip(seed=1))
    if "tokenizer)" in "".join(blocks(page)):
        names["text_model"], names["tokenizer"] = test_text.load_distilbert()
        names |= {"praising_sentences": test_text.PRAISE, "neutral_sentences": test_text.NEUTRAL}
    if re.search("pipeline, rows", "".join(blocks(page))):
        names["pipeline"], names["rows"] = census()
        names["outcomes"] = names["rows"].pay > 0.5
    given = set(names)
    with marks.encoder(marks.FirstThird()):
        assert set(run(page, names)) - given - {"__builtins__"}


@pytest.mark.slow
def test_the_tutorial_reaches_its_conclusion(tmp_path, monkeypatch):
    """The bounds are loose, because another processor trains the models to other weights."""
    monkeypatch.chdir(tmp_path)
    story = SimpleNamespace(**run(TUTORIAL, {}))
    assert story.accuracy(story.old, story.val) > 0.8

    flag = story.audit.result.findings.iloc[0]
    assert (flag.shortcut, flag.kind, flag.target) == (True, "mark", 0)
    assert list(story.shortcuts) == [flag.concept]

    effects = story.confirmed.result.summary.effect
    assert effects["the stamp"] > 0.4 > 0.05 > abs(effects["another corner"])

    assert story.mended.helped
    assert story.accuracy(story.old, story.misleading) < 0.4 < 0.6 < story.accuracy(story.new, story.misleading)
    assert story.before.summary.tested.all()
    assert (story.before.passed, story.after.passed) == (False, True)


def test_the_reference_is_that_of_the_docstrings():
    """Words are compared, because Python 3.13 dedents docstrings, which moves the line breaks."""
    is_fresh = read(reference.PAGE).split() == reference.generated().split()  # pytest is slow to compare such texts
    assert is_fresh, "Run `make reference`."


def test_the_written_pages_are_short_enough_to_read():
    """The reference and the benchmarks' tables are generated, and do not count."""
    measured = re.compile(r"<!-- ([\w-]+) -->.*?<!-- /\1 -->", re.DOTALL)
    words = {page.name: len(measured.sub("", read(page)).split()) for page in PAGES[1:] if page != reference.PAGE}
    assert sum(words.values()) <= MOST_WORDS, words


def test_the_glossary_is_in_alphabetical_order():
    terms = re.findall(r"^## (.*)", read(ROOT / "docs/glossary.md"), re.MULTILINE)
    assert terms == sorted(terms, key=str.lower)


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in read(PAGES[0])] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_no_table_is_empty(page):
    text = read(page)
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    assert not re.search(r"<!-- [\w-]+ -->\s*<!--", text)
