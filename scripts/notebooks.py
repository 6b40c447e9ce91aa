"""Run the example notebooks: `python -m scripts.notebooks [name ...]` saves each run, and `--demo` only shows one."""

import os
import sys
from pathlib import Path
from time import perf_counter

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "example_notebooks"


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


def demo(page):
    from nbconvert import HTMLExporter

    try:
        notebook = run(FOLDER / "quick_start.ipynb")
    except CellExecutionError as error:
        sys.exit(f"The quick start failed: {error.evalue}")
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if "image/png" in output.get("data", ()):
            print(f"\n{output.data['text/plain']}")
    page.parent.mkdir(exist_ok=True)
    page.write_text(HTMLExporter().from_notebook_node(notebook)[0], encoding="utf-8")
    print(f"\nWrote {page}")


def main(arguments):
    if arguments[:1] == ["--demo"]:
        return demo(Path(arguments[1]))
    for path in [FOLDER / f"{name}.ipynb" for name in arguments] or sorted(FOLDER.glob("*.ipynb")):
        if path.stem == "zebra" and "ICSWIDGET_DATA" not in os.environ:
            print("zebra: skipped, as ICSWIDGET_DATA does not name a folder with its pictures")
            continue
        began = perf_counter()
        nbformat.write(run(path), path)
        print(f"{path.stem}: {perf_counter() - began:.0f} s, {path.stat().st_size / 1000:.0f} kB", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
