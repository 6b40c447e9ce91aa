import re

import nbformat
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


@pytest.mark.slow
def test_the_demo_prints_its_tables_and_writes_a_page(tmp_path, capsys, monkeypatch):
    for name in ("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"):  # the kernel then reuses its large blocks
        monkeypatch.setenv(name, str(2**30))
    notebooks.demo(tmp_path / "page.html")
    verdicts = {words[0]: words[-1] for words in map(str.split, capsys.readouterr().out.splitlines()) if words}
    assert verdicts["eyes"] == verdicts["nose"] == "raises"
    assert {"concept", "colour", "brick", "LIME", "SHAP"} <= set(verdicts)
    assert (tmp_path / "page.html").read_text().count("data:image/png") >= 3
