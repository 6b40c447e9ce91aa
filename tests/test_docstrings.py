"""Every public name has a docstring that agrees with its code, and every example in one runs."""

import doctest
import inspect
import re
import typing
from collections import OrderedDict
from contextlib import chdir
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
import torch
from docstring_parser.google import DEFAULT_SECTIONS, GoogleParser, Section, SectionType
from matplotlib import pyplot
from sklearn.linear_model import LogisticRegression
from torch import nn

import icswidget as ics
from icswidget.support.docstrings import with_shared_docs
from scripts.reference import MODULES, RECEIVED, exported, is_result, members, methods, text_of
from tests import kit
from tests.discovery import marks
from tests.quiz import people

PARSER = GoogleParser([*DEFAULT_SECTIONS, Section("Keyword Args", "param", SectionType.MULTIPLE)])

# The type of `**options` allows these, and the function refuses them.
REFUSED = {ics.audit: {"layers"}}
# Tables whose columns are described once, elsewhere.
SAME_COLUMNS = {"AuditResult.overview": ics.ConceptResult}

PUBLIC = {f"{module.__name__}.{name}": value for module in MODULES for name, value in exported(module).items()}
PUBLIC |= {kind.__name__: kind for kind in RECEIVED}
CLASSES = {path: value for path, value in PUBLIC.items() if inspect.isclass(value)}


METHODS = {f"{path}.{name}": method for path, kind in CLASSES.items() for name, method in methods(kind).items()}
PROPERTIES = {
    f"{path}.{name}": member
    for path, kind in CLASSES.items()
    for name, member in members(kind).items()
    if isinstance(member, property | cached_property)
}
CALLABLES = PUBLIC | METHODS


def entries(value, section):
    """The names and descriptions under Args and Keyword Args ("param"), or under Attributes ("attribute")."""
    return [(one.arg_name, one.description) for one in PARSER.parse(text_of(value)).params if one.args[0] == section]


def arguments(value):
    """What a caller can pass, with `**options` replaced by the keys of its `Unpack[TypedDict]`."""
    if is_result(value) or value is ics.revel.Method:
        return set()
    names = set()
    for parameter in inspect.signature(value.__init__ if "__init__" in vars(value) else value).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            (options,) = typing.get_args(parameter.annotation)
            names |= options.__required_keys__ | options.__optional_keys__
        elif parameter.name != "self" and not parameter.name.startswith("_"):
            names.add(parameter.name)
    return names - REFUSED.get(value, set())


@pytest.mark.parametrize("path", CALLABLES | PROPERTIES)
def test_the_docstring_stands_on_its_own(path):
    text = text_of((CALLABLES | PROPERTIES)[path])
    assert text.partition("\n\n")[0].endswith("."), "It must start with a sentence."
    assert not re.search(r"^ *\{[a-z][\w., ]*\}$", text, re.MULTILINE), "It needs @with_shared_docs."
    assert not re.search(r"docs/|\.md\b", text), "The manual is not installed with the package."
    words = " ".join(text.lower().split())
    for short, spelt_out in [("CAV", "concept activation vector"), ("ICS", "integrated conceptual sensitivity")]:
        assert spelt_out in words or not re.search(rf"\b{short}s?\b", text), f"Spell out {short}."


@pytest.mark.parametrize("path", CALLABLES)
def test_the_documented_arguments_are_those_of_the_signature(path):
    documented = entries(CALLABLES[path], "param")
    assert sorted(name for name, _ in documented) == sorted(arguments(CALLABLES[path]))
    assert [name for name, description in documented if not description.endswith(".")] == []


def test_the_options_that_are_left_out_are_refused():
    for function, names in REFUSED.items():
        for name in names:
            with pytest.raises(TypeError, match="Pass it as"):
                function(None, None, **{name: None})


@pytest.mark.parametrize("path", [path for path in CALLABLES if path not in CLASSES])
def test_what_is_returned_is_documented(path):
    function = CALLABLES[path]
    returns_something = inspect.signature(function).return_annotation is not None
    assert (PARSER.parse(text_of(function)).returns is not None) == returns_something


def test_the_decorator_returns_what_it_was_given_even_with_no_docstring():
    """That is how `python -OO` leaves every function."""

    def stripped(): ...

    assert with_shared_docs(stripped) is stripped
    assert stripped.__doc__ is None


def picture_model(seed):
    """Random features, under a classifier that takes blue pictures for horses, red for zebras and green for wolves."""

    def build():
        layers = OrderedDict(
            block1=nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.ReLU()),
            block2=nn.Sequential(nn.Conv2d(6, 8, 3, 2, 1), nn.ReLU()),
            pool=nn.AdaptiveAvgPool2d(1),
            flatten=nn.Flatten(),
            classifier=nn.Linear(8, 3),
        )
        return nn.Sequential(layers)

    model = kit.seeded(build, seed)
    with torch.no_grad():
        batches = [torch.stack([*map(kit.to_tensor, kit.pictures(4, 0, channel))]) for channel in (2, 0, 1)]
        centres = torch.stack([model[:-1](batch).mean(0) for batch in batches])
        model.classifier.weight[:] = 3 * torch.linalg.pinv(centres).T
    model.classes_ = ["horse", "zebra", "wolf"]
    return model


def text_model(texts):
    return np.array([[0.0, 2.0 * text.lower().count("funny") - 0.02 * len(text)] for text in texts])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files that examples may assume."""
    root = tmp_path_factory.mktemp("examples")
    folders = {
        "concepts/striped": (12, 0),
        "concepts/dotted": (12, 1),
        "random": (30, None),
        "photos/zebra": (4, 0),
        "photos/wolf": (16, 1),
        "more/wolf": (8, 1),
        "val/horse": (8, 1),
        "val/zebra": (8, 0),
    }
    for seed, (name, (n, channel)) in enumerate(folders.items()):
        kit.save_folder(root / name, kit.pictures(n, seed, channel))
    kit.pictures(1, 9, 0)[0].save(root / "photos/zebra/01.jpg")
    kit.save_folder(root / "annotated", kit.pictures(20, 10, 0) + kit.pictures(20, 11))
    rows = [f"{i:02}.png,{i < 20},{i % 2},{'zebra' if i % 3 else 'horse'}" for i in range(40)]
    (root / "attributes.csv").write_text("\n".join(["file,striped,outdoors,animal", *rows]))
    people.save_answers(root / "answers")
    return root


@pytest.fixture
def names(folder):
    """The names that examples may assume."""
    rows = pd.DataFrame(np.random.default_rng(0).normal(40, 5, (30, 3)), columns=["age", "income", "debt"])
    with chdir(folder), marks.encoder(marks.FirstThird()):
        yield {
            "ics": ics,
            "model": picture_model(0),
            "other_model": picture_model(1),
            "processor": kit.to_tensor,
            "text_model": text_model,
            "table_model": LogisticRegression(C=0.01).fit(rows, rows["income"] > rows["debt"]),
            "rows": rows,
            "signal_model": kit.seeded(
                lambda: nn.Sequential(nn.Conv1d(1, 2, 5), nn.AdaptiveMaxPool1d(1), nn.Flatten())
            ),
            "signals": torch.randn(6, 1, 100),
        }
    pyplot.close("all")


def run_example(value, names):
    """Returns how many statements ran. What one prints is checked only if the example shows it."""
    examples = [one.description for one in PARSER.parse(text_of(value)).examples]
    statements = doctest.DocTestParser().get_examples("\n".join(examples))
    for statement in statements:
        if statement.want:
            assert repr(eval(statement.source, names)) == statement.want.strip(), statement.source
        else:
            exec(statement.source, names)
    return len(statements)


def check_attributes(kind, instance):
    documented = dict(entries(kind, "attribute"))
    present = set(members(kind)) - set(methods(kind))
    if is_result(kind):
        assert instance is not None, "A result's example must give one a name."
        own = () if isinstance(instance, ics.QuizWidget) else vars(instance)  # those are ipywidgets'
        present |= {name for name in own if not name.startswith("_")}
    assert set(documented) - present == set(), "These do not exist."
    assert present - set(documented) - arguments(kind) == set(), "These are not documented."
    for name, description in documented.items() if is_result(kind) else ():
        if isinstance(table := getattr(instance, name), pd.DataFrame) and table.columns.name != "concept":
            elsewhere = SAME_COLUMNS.get(f"{kind.__name__}.{name}")
            introduction = text_of(kind).partition("Attributes:")[0]
            known = re.findall(r"`(\w+)`", introduction + (text_of(elsewhere) if elsewhere else description))
            endings = tuple(word for word in known if word.startswith("_"))
            unknown = [one for one in table if isinstance(one, str) and one not in known and not one.endswith(endings)]
            assert unknown == [], f"These columns of {name} are not documented."


def case(path):
    trains = path.startswith("icswidget.datasets.") and path.endswith("_model")
    return pytest.param(path, marks=pytest.mark.slow if trains else ())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", [case(path) for path in PUBLIC])
def test_the_examples_run_and_the_attributes_are_documented(path, names):
    """A method's example goes on from that of its class."""
    value = PUBLIC[path]
    assert run_example(value, names), "It has no Example."
    if inspect.isclass(value):
        check_attributes(value, next((one for one in names.values() if value in type(one).__mro__), None))
        for method in methods(value).values():
            run_example(method, dict(names))
