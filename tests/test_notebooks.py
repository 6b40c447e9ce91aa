import nbformat
import pytest

from scripts import notebooks


@pytest.mark.parametrize(
    "name", ["quick_start", "bars", "zebra", "lime_against_shap", "find_the_shortcut", "text", "tables", "signals"]
)
def test_saved_run_with_pictures_and_no_widget_state(name):
    path = notebooks.FOLDER / f"{name}.ipynb"
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", ()) for cell in cells for output in cell.outputs)
    assert "jupyter.widget" not in path.read_text()
    assert path.stat().st_size < 1_000_000


def test_the_demo_prints_its_tables_and_writes_a_page(tmp_path, capsys):
    notebooks.demo(tmp_path / "page.html")
    verdicts = {words[0]: words[-1] for words in map(str.split, capsys.readouterr().out.splitlines()) if words}
    assert verdicts["eyes"] == verdicts["nose"] == "raises"
    assert {"concept", "colour", "brick", "LIME", "SHAP"} <= set(verdicts)
    assert (tmp_path / "page.html").read_text().count("data:image/png") >= 3
