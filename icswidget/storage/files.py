"""Writing a file so that a failure leaves the old one, and opening one of any released format or else refusing it."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import msgspec

from icswidget.effects.result import Result
from icswidget.storage import archive, format_1, format_9
from icswidget.storage.regions import pack, unpack
from icswidget.support.limits import TooLargeError

# To change what is saved after a release, raise this and add a module of steps from the released format.
FORMAT = 10

# For each earlier format that was released, and each kind of file: the step to the next such format.
_STEPS: dict[int, Mapping[str, Callable[[Any], Any]]] = {1: format_1.STEPS, 9: format_9.STEPS}


class UnreleasedFormatError(ValueError):
    """A file has a format that only development versions wrote."""


def migrate(version: int, kind: str, content: Any) -> Any:
    if version != FORMAT and version not in _STEPS:
        raise UnreleasedFormatError(
            f"The file has format version {version}, which only a development version of icswidget wrote and no "
            "release opens. Compute it again, and save that."
        )
    for start, steps in _STEPS.items():
        if start >= version and kind in steps:
            content = steps[kind](content)
    return content


PathLike = str | os.PathLike[str]
Content = TypeVar("Content")
T = TypeVar("T")


@dataclass(frozen=True)
class FileKind(Generic[Content]):
    name: str  # as it stands in the file
    schema: type[Content]
    check: Callable[[Content], None]  # raises ValueError unless the parts fit one another

    def save(self, path: PathLike, content: Content) -> None:
        try:
            self.check(content)
        except ValueError as error:
            raise ValueError(
                f"Cannot save {path}, as it could not be opened again: {error}. If you changed a result's table in "
                "place, undo that and change a copy."
            ) from error
        with replacing(path) as file:
            archive.write(file, FORMAT, self.name, content, pack)


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete. Links and permissions stay as they were."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: the folder {target.parent} does not exist. Create it first.")
    if os.path.lexists(target) and not target.is_file():
        what = "a folder" if target.is_dir() else "not an ordinary file"
        raise ValueError(f"Cannot save {path}: it is {what}. Give the name of a file.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    old = target.stat() if target.exists() else None
    if old and not (old.st_mode & 0o222 and os.access(target, os.W_OK)):  # a rename would not ask
        raise PermissionError(f"Cannot save {path}: the file is write-protected. Choose another name, or unprotect it.")
    try:
        # The draft of a private file is private from the start.
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            for owner in (-1, old.st_uid):  # the group, and then the owner, as far as this user may set them
                with suppress(OSError, AttributeError):
                    os.chown(draft, owner, old.st_gid)
            with suppress(PermissionError):  # some network drives have no permissions to set
                shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: PathLike, builders: Mapping[FileKind[Any], Callable[[Any], T]], otherwise: str) -> T:
    """Build what `path` holds. `otherwise` is the remedy for a file of a kind that is not among `builders`."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise FileNotFoundError(f"There is no saved file at {source.absolute()}. Check the path.")
    try:
        with open(source, "rb") as file:
            version, name, content = archive.read(file, FORMAT)
        for kind, build in builders.items():
            if version <= FORMAT and name == kind.name:
                checked = msgspec.convert(migrate(version, name, content), kind.schema, dec_hook=unpack)
                if isinstance(checked, Result):  # users add entries of their own, which the schema would drop
                    checked = checked.replace(settings=content["settings"] | dict(checked.settings))
                kind.check(checked)
                return build(checked)
    except (TooLargeError, PermissionError, UnreleasedFormatError):
        raise
    except MemoryError as error:
        raise TooLargeError(f"There is not enough memory to open {source}. Free some, and try again.") from error
    except Exception as error:
        raise ValueError(
            f"{source} is cut off, damaged or was not saved by icswidget ({type(error).__name__}: {error}). "
            "Copy or save it again."
        ) from error
    if version > FORMAT:
        raise ValueError(
            f"{source} has format version {version}, and this icswidget reads up to version {FORMAT}. "
            "Upgrade icswidget to open a newer file."
        )
    raise ValueError(f"{source} holds a saved {name}. {otherwise}")
