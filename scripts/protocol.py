"""python -m scripts.protocol writes the front end's types from the widgets' protocols. tests/widgets checks them."""

import json
import typing
from pathlib import Path

from msgspec import inspect

from icswidget.widgets import protocol as shared
from icswidget.widgets.audit import protocol as audit
from icswidget.widgets.concepts import protocol as concepts
from icswidget.widgets.quiz import protocol as quiz
from icswidget.widgets.revel import protocol as revel

SOURCE = Path(__file__).parent.parent / "js/src"
BANNER = "// Generated from icswidget/widgets by `make bundle`: do not edit."
_SIMPLE = {
    inspect.AnyType: "unknown",
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.IntType: "number",
    inspect.FloatType: "number",
    inspect.StrType: "string",
}


def reply_type(request):
    """Find what the class's ancestors put in the place of `Reply`."""
    bases = (base for kind in request.__mro__ for base in vars(kind).get("__orig_bases__", ()))
    return next(argument for base in bases for argument in typing.get_args(base))


class TypeScriptFile:
    """The interfaces of one TypeScript file. Those that `common` has are imported from it."""

    def __init__(self, common=None):
        self.common = common.interfaces if common else {}
        self.interfaces = {}
        self.imports = set()

    def written(self, kind):
        match kind:
            case inspect.LiteralType():
                return " | ".join(map(json.dumps, kind.values))
            case inspect.UnionType():
                return " | ".join(map(self.written, kind.types))
            case inspect.ListType() | inspect.VarTupleType():
                item = self.written(kind.item_type)
                return f"({item})[]" if " | " in item else f"{item}[]"
            case inspect.TupleType():
                return f"[{', '.join(map(self.written, kind.item_types))}]"
            case inspect.DictType():
                return f"Record<string, {self.written(kind.value_type)}>"
            case inspect.TypedDictType():
                name = kind.cls.__name__
                if name in self.common:
                    self.imports.add(name)
                elif name not in self.interfaces:
                    self.interfaces[name] = self.fields(kind)
                return name
        return _SIMPLE[type(kind)]

    def fields(self, kind):
        return [f"{field.name}{'' if field.required else '?'}: {self.written(field.type)};" for field in kind.fields]

    def add(self, states, name=None, requests=()):
        for state in states:
            self.written(inspect.type_info(state))
        lines = self.interfaces.setdefault(name, []) if requests else []
        for op, request in shared.by_wire_name(requests).items():
            arguments = " ".join(self.fields(inspect.type_info(request))).removesuffix(";")
            arguments = f"{{ {arguments} }}" if arguments else "Record<string, never>"
            reply = self.written(inspect.type_info(reply_type(request)))
            lines.append(f"{op}: {{ args: {arguments}; reply: {reply} }};")
        return self

    def __str__(self):
        header = BANNER
        if self.imports:
            header += f'\nimport type {{ {", ".join(sorted(self.imports))} }} from "../shared/protocol";'
        blocks = ["\n  ".join([f"export interface {name} {{", *body]) + "\n}" for name, body in self.interfaces.items()]
        return "\n\n".join([header, *blocks]) + "\n"


def generated():
    """Write the text of each file, by its path."""
    states = [shared.State, shared.Status, shared.PageData, shared.Item, shared.Option]
    states += [concepts.Reasons, concepts.Score, concepts.Region]  # more than one view draws these
    common = TypeScriptFile().add(states, "SharedRequests", shared.REQUESTS)
    files = {
        "shared": common,
        "audit": TypeScriptFile(common).add([audit.AuditState], "AuditRequests", audit.REQUESTS),
        "concepts": TypeScriptFile(common).add([concepts.ConceptState], "ConceptRequests", concepts.REQUESTS),
        "quiz": TypeScriptFile(common).add([quiz.QuizState, quiz.Case, quiz.Answers]),
        "revel": TypeScriptFile(common).add([revel.RevelState], "RevelRequests", revel.REQUESTS),
    }
    return {SOURCE / folder / "protocol.ts": str(file) for folder, file in files.items()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
