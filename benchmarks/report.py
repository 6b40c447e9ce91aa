"""Writing measured tables into the docs, each between its own pair of markers."""

import os
import platform
import re
from pathlib import Path

import psutil
import torch

DOCS = Path(__file__).parent.parent / "docs"


def table(rows):
    """Markdown for a list of dicts with the same keys."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(page, name, text):
    path, start, end = DOCS / page, f"<!-- {name} -->", f"<!-- /{name} -->"
    old, block = path.read_text(encoding="utf-8") if path.exists() else "", f"{start}\n{text}\n{end}"
    new, found = re.subn(f"{re.escape(start)}.*?{re.escape(end)}", lambda _: block, old, flags=re.DOTALL)
    path.write_text(new if found else f"{old}\n{block}\n", encoding="utf-8")
    print(f"\n{name}\n{text}", flush=True)


def instructions():
    if torch.cpu._is_amx_tile_supported():
        return "AMX"
    vectors = torch.backends.cpu.get_cpu_capability()
    return f"{vectors} and {'' if torch.cpu._is_avx512_bf16_supported() else 'no '}bfloat16"


def hardware():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{name[1] if name else platform.processor()} with {instructions()}, {torch.get_num_threads()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; Python {platform.python_version()}, "
        f"torch {torch.__version__}"
    )


def interval(row):
    return f"{row.mcs:.2f} [{row.low:.2f}, {row.high:.2f}]"


def data_folder(name):
    folder = Path(os.environ.get("ICSWIDGET_DATA", ""), name)
    return folder if "ICSWIDGET_DATA" in os.environ and folder.is_dir() else None
