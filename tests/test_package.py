import dataclasses
import inspect
import os
import re
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import pytest

import icswidget as ics

ROOT = Path(__file__).parent.parent


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def call_form(function):
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([p for p in parameters if not p.name.startswith("_") and p.name != "self"]))


def public_surface():
    for module in (ics, ics.edits, ics.revel, ics.datasets):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(value):
                yield path + call_form(value)
            elif inspect.isclass(value):
                built_by_users = not name.endswith("Result") and name not in (
                    "Method",
                    "Discovery",
                    "QuizWidget",
                    "Shortcuts",
                )
                yield path + (call_form(value.__new__ if name == "Texts" else value.__init__) if built_by_users else "")
                members = {
                    key: item
                    for base in value.__mro__[::-1]
                    if base.__module__.startswith("icswidget")
                    for key, item in vars(base).items()
                }
                fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
                fields += inspect.get_annotations(value)
                for key in sorted({*members, *fields}):
                    method = callable(getattr(value, key, None)) and not isinstance(
                        members[key], property | cached_property
                    )
                    if not key.startswith("_"):
                        yield f"{path}.{key}" + (call_form(getattr(value, key)) if method else "")


def test_the_public_surface_is_pinned():
    assert list(public_surface()) == (ROOT / "tests/data/signatures.txt").read_text().splitlines()


@pytest.mark.slow
def test_importing_loads_no_heavy_extra_and_no_import_draws_from_the_global_generators():
    """The imports inside functions must not draw either."""
    source = "".join(file.read_text() for file in (ROOT / "icswidget").rglob("*.py"))
    later = sorted(set(re.findall(r"^ +((?:from [\w.]+ )?import \w+)(?:$|,|  #)", source, re.MULTILINE)))
    assert "import shap" in later
    states = "print(random.getstate(), numpy.random.get_state(), torch.get_rng_state().tolist(), end='|')"
    modules = "print(*sys.modules, end='|')"
    lines = ["import random, sys, numpy, torch", states, "import icswidget", modules, *later, states]
    printed = python("-c", "\n".join(lines), env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"})
    before, loaded, after, _ = printed.split("|")
    assert before == after
    heavy = {"lime", "shap", "matplotlib", "transformers", "dask", "distributed", "captum", "sklearn"}
    assert not {*heavy, "onnx", "onnxruntime"} & set(loaded.split())


@pytest.mark.slow
def test_installs_with_no_node_and_works_outside_the_checkout(tmp_path):
    """From git, pip builds the wheel out of what is committed."""
    if (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    (tools := tmp_path / "bin").mkdir()
    (tools / "git").symlink_to(subprocess.check_output(["which", "git"], text=True).strip())
    bare = {"env": {"PATH": str(tools), "HOME": str(tmp_path)}, "cwd": tmp_path}
    python(
        "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", "site", package, **bare
    )
    code = """
import sys; sys.path.insert(0, "site")
import torch, icswidget as ics
model, x = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Tanh(), torch.nn.Linear(6, 2)), torch.randn(60, 4)
ics.explore(model, x[:3], {"shifted": x[3:20] + 2}, negatives=x[20:], bootstraps=4).save_html("page.html")
print(ics.__file__)
"""
    assert Path(python("-c", code, **bare).strip()).is_relative_to(tmp_path.resolve() / "site")
    assert "Concept detail" in (tmp_path / "page.html").read_text()
    assert (tmp_path / "site/icswidget/py.typed").exists()
