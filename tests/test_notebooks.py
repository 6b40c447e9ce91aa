import json
import re

import nbformat
import numpy as np
import pytest
from nbclient.exceptions import CellExecutionError

from scripts import notebooks

NOTEBOOKS = sorted(path for path in notebooks.FOLDER.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_saved_run_with_pictures_and_no_widget_state(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", ()) for cell in cells for output in cell.outputs)
    assert not any({"skip-execution", "raises-exception"} & set(cell.metadata.get("tags", ())) for cell in cells)
    assert "jupyter.widget" not in path.read_text()
    assert path.stat().st_size < 1_000_000


@pytest.fixture
def make_test_notebooks(monkeypatch):
    """Does what that target does, but runs no notebook and may write none. It fills the list that it is given."""
    recipe = re.search(
        r"^test-notebooks:.*\n\t.* -m scripts\.notebooks (.*)", (notebooks.ROOT / "Makefile").read_text(), re.MULTILINE
    )
    monkeypatch.delattr(nbformat, "write")

    def make(ran, failing=None):
        def run(path):
            ran.append(path)
            if path == failing:
                raise CellExecutionError("a traceback", "ValueError", "it broke")

        monkeypatch.setattr(notebooks, "run", run)
        notebooks.main(recipe[1].replace("$(PARTS)", "").split())

    return make


def test_every_notebook_is_run_and_one_that_fails_fails_the_target(make_test_notebooks, monkeypatch, tmp_path):
    monkeypatch.setenv("ICSWIDGET_DATA", str(tmp_path))
    ran = []
    with pytest.raises(SystemExit, match=NOTEBOOKS[0].stem):
        make_test_notebooks(ran, failing=NOTEBOOKS[0])
    assert ran == NOTEBOOKS


def test_only_a_notebook_that_lacks_its_data_is_skipped_and_it_says_why(make_test_notebooks, monkeypatch, capsys):
    monkeypatch.delenv("ICSWIDGET_DATA", raising=False)
    ran = []
    make_test_notebooks(ran)
    assert [path.stem for path in NOTEBOOKS if path not in ran] == ["zebra"]
    assert "zebra: skipped, as ICSWIDGET_DATA" in capsys.readouterr().out


# A last cell for the quick start, which prints what its results hold.
FACTS = """
import json

findings, summary = audit.result.findings, explored.result.summary
maps = [compared.result.attributions(method, "cup").iloc[0] for method in ("LIME", "SHAP")]
facts = {
    "accuracy": audit.result.accuracy.accuracy.mean(),
    "flags": findings.kind[findings.shortcut].tolist(),
    "concepts": summary.to_dict("index"),
    "notes": explored.result.notes,
    "mistaken for": compared.result.examples.predicted.tolist(),
    "preferred": compared.result.preferred,
    "maps": [values.tolist() for values in maps],
    "helped": mended.helped,
    "tested": [bool(check.summary.tested.all()) for check in checks.values()],
}
print(json.dumps(facts))
"""


@pytest.mark.slow
def test_the_demo_tells_its_story_with_no_warning_and_writes_a_page(tmp_path, capsys, monkeypatch):
    for name in ("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"):  # the kernel then reuses its large blocks
        monkeypatch.setenv(name, str(2**30))
    monkeypatch.setenv("PYTHONWARNINGS", "error::UserWarning:__main__")
    notebook = nbformat.read(notebooks.FOLDER / "quick_start.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(FACTS))
    nbformat.write(notebook, tmp_path / "quick_start.ipynb")
    monkeypatch.setattr(notebooks, "FOLDER", tmp_path)
    notebooks.demo(tmp_path / "page.html")
    printed = capsys.readouterr().out
    facts = json.loads(re.search(r"^{.*", printed, re.MULTILINE)[0])

    assert facts["accuracy"] > 0.85
    assert set(facts["flags"]) == {"surroundings"}

    grass, flower, date = (facts["concepts"][name] for name in ("grass", "the flower", "the date stamp"))
    assert [row["verdict"] for row in (grass, flower, date)] == ["raises", "raises", "within_null"]
    assert grass["ics"] > flower["ics"] > 5 * flower["null_high"]
    assert date["null_low"] < date["ics"] < date["null_high"]
    assert grass["effect"] > 0.7 > 0.3 > flower["effect"] > 0.01 > abs(date["effect"])
    assert facts["notes"] == []

    assert facts["mistaken for"] == [0]
    assert len(facts["preferred"]) == 1
    for values in map(np.array, facts["maps"]):  # many patches of paving are for "cup", and the flower is against it
        assert np.mean(values > 0) > 0.5
        assert -values.min() > values.max()

    assert facts["helped"]
    assert facts["tested"] == [True, True]
    assert re.findall(r"The (\w+) model (\w+) the check", printed) == [("old", "fails"), ("mended", "passes")]
    old, mended = map(int, re.findall(r"With the flaw reversed, the \w+ model is right on (\d+)%", printed))
    assert old < 20 < 90 < mended

    assert all(words in printed for words in ("Surroundings: flagged", "the date stamp", "Prefer "))
    assert "<PIL" not in printed
    assert (tmp_path / "page.html").read_text().count("data:image/png") >= 4
