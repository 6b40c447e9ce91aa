"""python -m tests.fuzzing <edits for each file> opens edited saved files under a memory cap, and prints what happened.

A file must give a ValueError, or else something that can be printed, shown and saved again. A file that a later format
has too gets a quarter of the edits, since it shares all but its migration with that one.
"""

import collections
import io
import json
import random
import resource
import sys
import tempfile
import traceback
import warnings
import zipfile
from pathlib import Path

import numpy as np
import psutil

import icswidget as ics
from tests import released

DATA, HEADROOM = Path(__file__).parent / "data", 600 * 2**20
WIDGETS = {ics.ConceptResult: ics.ConceptWidget, ics.Discovery: ics.ConceptWidget, ics.AuditResult: ics.AuditWidget}
WITH_NO_WIDGET = (ics.InterventionResult, ics.QuizResult, ics.Shortcuts, ics.RepairResult, ics.CheckResult)
VALUES = [None, True, 0, -1, 7, 2**31, 10**30, 0.5, "", "x", [], [[]], [1, 2], {}, {"$map": []}, {"$float": "nan"}]
ARRAYS = [
    lambda a: a[:0] if a.ndim else a[None],
    lambda a: a[1:] if a.ndim else a,
    lambda a: a[..., None],
    lambda a: a.T,
    lambda a: a.ravel(),
    lambda a: a.astype(bool),
    lambda a: a.astype(np.int64) - 5,
    lambda a: a.astype(complex),
    lambda a: a.astype(str),
    lambda a: a.astype(a.dtype.newbyteorder()),
    lambda a: np.full(a.shape, np.nan),
    lambda a: np.full(a.shape, 100 if a.itemsize == 1 else 200, a.dtype),
    lambda a: np.zeros((10**9, 0)),
]


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def edited(members, rng):
    members, manifest = dict(members), json.loads(members["manifest.json"])
    if rng.random() < 0.35 and len(members) > 1:  # some files hold no array
        name, stream = rng.choice(sorted(members.keys() - {"manifest.json"})), io.BytesIO()
        np.save(stream, rng.choice(ARRAYS)(np.load(io.BytesIO(members[name]))))
        return {**members, name: stream.getvalue()}
    found = list(places(manifest))
    (holder, key), (other, other_key), choice = rng.choice(found), rng.choice(found), rng.random()
    if choice < 0.2:
        del holder[key]
    elif choice < 0.3 and isinstance(holder, list):
        holder.append(holder[key])
    else:
        holder[key] = json.loads(json.dumps(other[other_key])) if choice < 0.5 else rng.choice(VALUES)
    return {**members, "manifest.json": json.dumps(manifest)}


def bombs(members):
    """Small files that would take gigabytes to a reader that believed them."""
    manifest, zeros, header = json.loads(members["manifest.json"]), io.BytesIO(), io.BytesIO()
    np.save(zeros, np.zeros(23 * 2**20, np.uint8))
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (2**30,)})
    array = {"$array": "arrays/big.npy"}
    wide = {"$table": {"$map": [["a", array], *([str(i), 0] for i in range(500))]}, "index": []}
    for content, data in (([array] * 100, zeros), (wide, zeros), (array, header), ([[]] * 7_000_000, header)):
        text = json.dumps({**manifest, "content": content})
        yield {"manifest.json": text, "arrays/big.npy": data.getvalue()}
    yield {"manifest.json": "[" * 100_000}
    yield {"manifest.json": json.dumps(manifest) + " " * 2**27}


def write(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def use(path, case, is_explainer):
    if is_explainer:
        opened = ics.ConceptExplainer.load(path, case["model"], case["preprocess"])
        opened.explain(case["examples"], steps=2)
    else:
        opened = ics.load(path)
        repr(opened)
        if not isinstance(opened, WITH_NO_WIDGET):
            widget = WIDGETS.get(type(opened), ics.RevelWidget)(opened)
            widget.save_html(path.with_suffix(".html"))
            widget.close()
    opened.save(path)


def main(edits, folder):
    outcomes, rng = collections.Counter(), random.Random(0)
    cases = {name: build() for name, build in (released.CASES | released.SINCE_FORMAT_4).items()}
    for name, case in released.discoveries().items():
        cases[f"found_{name}"] = dict(zip(("model", "examples", "preprocess"), case, strict=True))
    files = {path: path.name.partition("-")[0] for path in sorted(DATA.glob("format-*/*.ics"))}
    members = {}
    for path in files:
        with zipfile.ZipFile(path) as archive:
            members[path] = {name: archive.read(name) for name in archive.namelist()}
    for path in (
        path for path, name in files.items() if name in cases and path.parent.name == "format-1"
    ):  # for the imports
        write(folder / "f.ics", members[path])
        use(folder / "f.ics", cases[files[path]], "explainer" in path.name)
    for number, bomb in enumerate(bombs(members[path])):
        write(folder / f"bomb {number}", bomb)
    del bomb
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + HEADROOM, resource.RLIM_INFINITY))

    def attempt(path, case, is_explainer):
        try:
            use(path, case, is_explainer)
        except ValueError as error:
            return "ran out of memory" if isinstance(error, MemoryError) else "refused"
        except Exception:
            return traceback.format_exc(-2)
        return "opened"

    outcomes.update(f"bomb {attempt(path, None, False)}" for path in folder.glob("bomb *"))
    newest = {path.name: path for path in files}
    for path, name in files.items():
        for _ in range(edits if newest[path.name] == path else edits // 4):
            write(folder / "f.ics", edited(members[path], rng))
            outcomes[attempt(folder / "f.ics", cases.get(name, cases["table"]), "explainer" in path.name)] += 1
    return outcomes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(main(int(sys.argv[1]), Path(scratch))))
