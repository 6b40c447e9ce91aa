"""python -m scripts.reference writes docs/api.md from the public docstrings. tests/test_docs.py checks it."""

import dataclasses
import inspect
import re
import textwrap
import typing
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import icswidget as ics
from icswidget.api.revel_result import Importance
from icswidget.support.docstrings import shared_paragraphs

PAGE = Path(__file__).parent.parent / "docs/api.md"
# ruff would wrap the examples otherwise than it does in the docstrings, where they are indented.
BANNER = "<!-- Generated from the docstrings by `make reference`: do not edit. -->\n<!-- fmt:off -->"
MODULES = (ics, ics.edits, ics.revel, ics.datasets)
_SECTION = re.compile(r"^(Args|Keyword Args|Attributes|Returns|Raises|Example):\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+): ", re.MULTILINE)
_SHARED_FROM = 3  # names that describe an argument in the same words
_WIDTH = 116


def is_result(value: Any) -> bool:
    """Whether it is a class that users receive and never build."""
    if not inspect.isclass(value):
        return False
    return value.__name__.endswith("Result") or value in (ics.Discovery, ics.QuizWidget, ics.Shortcuts, *RECEIVED)


def members(kind: type) -> dict[str, Any]:
    """The public methods, properties and other attributes that this package gives a class."""
    ours = [base for base in kind.__mro__[::-1] if base.__module__.startswith("icswidget")]
    fields = dict.fromkeys(field.name for field in dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else {}
    found = fields | {name: member for base in ours for name, member in vars(base).items()}
    return {name: member for name, member in found.items() if not name.startswith("_")}


def methods(kind: type) -> dict[str, Callable[..., Any]]:
    found = members(kind).items()
    return {name: getattr(kind, name) for name, one in found if inspect.isfunction(getattr(one, "__func__", one))}


def text_of(value: Any) -> str:
    """A class must have a docstring of its own. A method may inherit one."""
    return inspect.cleandoc(value.__doc__ or "") if inspect.isclass(value) else inspect.getdoc(value) or ""


def exported(module: ModuleType) -> dict[str, Any]:
    return {name: value for name in module.__all__ if not inspect.ismodule(value := getattr(module, name))}


def _received() -> list[type]:
    """The classes that users get from public functions, although no module exports them."""
    public = [value for module in MODULES for value in exported(module).values()]
    functions = [*exported(ics.datasets).values(), ics.ConceptExplainer.explain_layers, ics.Discovery.__getitem__]
    kinds = dict.fromkeys(typing.get_type_hints(function).get("return") for function in functions)
    return [kind for kind in kinds if getattr(kind, "__module__", "").startswith("icswidget") and kind not in public]


RECEIVED = [*_received(), Importance]  # `importance` is declared to return a plain Series


def _sections(value: Any) -> dict[str, str]:
    """A docstring's parts by their titles. The introduction has none, and `Keyword Args` count as `Args`."""
    introduction, *rest = _SECTION.split(text_of(value))
    for paragraph in shared_paragraphs():
        introduction = re.sub(r"\s+".join(map(re.escape, paragraph.split())), "", introduction)
    found = {"": re.sub(r"\n{3,}", "\n\n", introduction).strip()}
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        title = title.removeprefix("Keyword ")
        found[title] = f"{found.get(title, '')}\n{textwrap.dedent(body)}".strip()
    return found


def _entries(section: str) -> list[tuple[str, str]]:
    """Names with their descriptions, whose later lines are indented as those of an item in a list."""
    _, *rest = _ENTRY.split(section)
    return [(name, text.strip().replace("\n    ", "\n  ")) for name, text in zip(rest[::2], rest[1::2], strict=True)]


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _with_methods(name: str, value: Any) -> dict[str, Any]:
    own = methods(value) if inspect.isclass(value) else {}
    return {name: value} | {f"{name}.{method}": function for method, function in own.items()}


def _shared_arguments(values: list[Any]) -> dict[str, str]:
    """The commonest description of each argument that many names take."""
    described = [entry for value in values for entry in _entries(_sections(value).get("Args", ""))]
    counts = Counter((name, _one_line(text)) for name, text in described)
    shared: dict[str, str] = {}
    for (name, text), count in counts.most_common():
        if count >= _SHARED_FROM:
            shared.setdefault(name, text)
    return dict(sorted(shared.items()))


def _signature(name: str, value: Any) -> str:
    parameters = inspect.signature(value.__init__ if "__init__" in vars(value) else value).parameters.values()
    given = [one for one in parameters if one.name != "self" and not one.name.startswith("_")]
    text = f"{name}{inspect.Signature([one.replace(annotation=one.empty) for one in given])}".replace("'", '"')
    return textwrap.fill(text, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def _listed(entries: list[tuple[str, str]]) -> str:
    return "\n".join(f"- `{name}`: {text}" for name, text in entries)


def _described(name: str, value: Any, shared: dict[str, str]) -> Iterator[str]:
    """The paragraphs on one function, class or method."""
    sections = _sections(value)
    if not is_result(value) and value is not ics.revel.Method:
        yield f"```text\n{_signature(name, value)}\n```"
    yield sections[""]
    arguments = _entries(sections.get("Args", ""))
    common = [argument for argument, text in arguments if shared.get(argument) == _one_line(text)]
    if own := [entry for entry in arguments if entry[0] not in common]:
        yield from ("**Arguments**", _listed(own))
    if common:
        yield f"**[Shared arguments](#shared-arguments):** {', '.join(f'`{argument}`' for argument in common)}."
    if "Attributes" in sections:
        yield from ("**Attributes**", _listed(_entries(sections["Attributes"])))
    for title in ("Returns", "Raises"):
        if title in sections:
            yield f"**{title}:** {sections[title]}"
    if "Example" in sections:
        yield f"```pycon\n{sections['Example']}\n```"


def _chapters() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each chapter's title, its introduction and its names."""
    top = exported(ics)
    yield "Functions", "", {name: value for name, value in top.items() if not inspect.isclass(value)}
    built = {name: value for name, value in top.items() if inspect.isclass(value) and not is_result(value)}
    yield "Classes that you build", "", built
    yield "Results", "", {name: value for name, value in top.items() if is_result(value)}
    for module in MODULES[1:]:
        title = module.__name__.removeprefix("icswidget.")
        yield title, text_of(module), {f"{title}.{name}": value for name, value in exported(module).items()}
    returned = {kind.__name__: kind for kind in RECEIVED}
    yield "Other returned objects", "Some calls return these classes, which no module exports.", returned


def _link(heading: str) -> str:
    return f"[{heading}](#{heading.lower().replace('.', '').replace(' ', '-')})"


def generated() -> str:
    chapters = list(_chapters())
    families = [_with_methods(*entry) for _, _, names in chapters for entry in names.items()]
    shared = _shared_arguments([value for family in families for value in family.values()])
    contents = "\n".join(f"- **{_link(title)}:** {', '.join(map(_link, names))}" for title, _, names in chapters)
    parts = [BANNER, "# Reference", text_of(ics).partition("\n\n")[2], contents, "## The scores"]
    parts += [textwrap.fill(paragraph, _WIDTH) for paragraph in shared_paragraphs()]
    parts += ["## Shared arguments", "These mean the same in every call that lists them as shared."]
    parts.append(
        _listed([(name, textwrap.fill(text, _WIDTH, subsequent_indent="  ")) for name, text in shared.items()])
    )
    for title, introduction, names in chapters:
        parts += [f"## {title}", introduction]
        for name, value in names.items():
            for path, member in _with_methods(name, value).items():
                parts += [f"{'###' if path == name else '####'} {path}", *_described(path, member, shared)]
    return "\n\n".join(part for part in parts if part) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generated(), encoding="utf-8")
