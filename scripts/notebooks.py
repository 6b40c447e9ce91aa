"""Run the example notebooks, and fail if a cell fails.

`python -m scripts.notebooks [name ...]` saves each run, and with `--check` before the names it saves none.
`--demo PAGE` prints the quick start's conclusions and writes it as a page.
"""

import os
import sys
from pathlib import Path
from time import perf_counter

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "example_notebooks"
NEED_DATA = {"zebra"}  # their pictures are not ours to ship


def run(path):
    """The notebook with its pictures and tables, but with no widget state, progress bar or log."""
    notebook = nbformat.read(path, 4)
    NotebookClient(
        notebook,
        timeout=1800,
        store_widget_state=False,
        record_timing=False,
        resources={"metadata": {"path": path.parent}},
    ).execute()
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        for output in cell.outputs:
            if (
                output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
                and "image/png" not in output.data
            ):
                output.data.clear()
        cell.outputs = [output for output in cell.outputs if output.get("data") or output.get("name") == "stdout"]
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    return notebook


def words_of(output):
    """What a cell printed, or its widget's result. A bare picture has only a label in angle brackets, and no words."""
    text = output.get("text") or output.data.get("text/plain", "")
    return "" if text.startswith("<") else text.rstrip()


def demo(page):
    from nbconvert import HTMLExporter

    try:
        notebook = run(FOLDER / "quick_start.ipynb")
    except CellExecutionError as error:
        sys.exit(f"The quick start failed: {error.evalue}")
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if text := words_of(output):
            print(f"\n{text}")
    page.parent.mkdir(exist_ok=True)
    page.write_text(HTMLExporter().from_notebook_node(notebook)[0], encoding="utf-8")
    print(f"\nWrote {page}")


def run_all(names, save):
    """Run these notebooks, or else every one. A failure does not stop those after it."""
    failed = []
    for path in [FOLDER / f"{name}.ipynb" for name in names] or sorted(FOLDER.glob("*.ipynb")):
        if path.stem in NEED_DATA and "ICSWIDGET_DATA" not in os.environ:
            print(f"{path.stem}: skipped, as ICSWIDGET_DATA does not name a folder with its pictures", flush=True)
            continue
        began = perf_counter()
        try:
            notebook = run(path)
        except CellExecutionError as error:
            print(f"{path.stem}: failed\n{error}", flush=True)
            failed.append(path.stem)
            continue
        if save:
            nbformat.write(notebook, path)
        print(f"{path.stem}: {perf_counter() - began:.0f} s, {path.stat().st_size / 1000:.0f} kB", flush=True)
    if failed:
        sys.exit(f"A cell failed in: {', '.join(failed)}")


def main(arguments):
    match arguments:
        case ["--demo", page]:
            demo(Path(page))
        case ["--check", *names]:
            run_all(names, save=False)
        case names:
            run_all(names, save=True)


if __name__ == "__main__":
    main(sys.argv[1:])
