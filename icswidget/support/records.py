"""Records: plain, typed data that never changes. A file holds them as they are, and their types are its schema."""

from typing import Annotated, Any, Self

from msgspec import Meta, Struct, structs

Index = Annotated[int, Meta(ge=0, lt=2**32)]
Count = Annotated[int, Meta(gt=0, lt=2**32)]


class Record(Struct, frozen=True, eq=False):
    """Its fields may also hold arrays and tables. Two records are equal only if they are the same one."""

    def replace(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)
