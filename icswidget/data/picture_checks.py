"""Looking over a source's picture files before the model runs.

It finds those that cannot be used, and those that are read otherwise than torchvision's `ImageFolder` reads them.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from pathlib import Path

from icswidget.data import pictures
from icswidget.data.pictures import PictureBytes
from icswidget.support.limits import TooLargeError
from icswidget.support.progress import checkpoint, muted, noting
from icswidget.support.wording import first_few

_NAMED = 50  # bad files in one message


class BadFilesError(ValueError):
    """Some files cannot be read."""


class MissingFilesError(BadFilesError, FileNotFoundError):
    """Some files are not there."""


class BadFiles(AbstractContextManager["BadFiles"]):
    """Gathers the bad files of several sources, and refuses them together at the end."""

    def __init__(self) -> None:
        self._errors: list[Exception] = []

    @contextmanager
    def put_off(self) -> Iterator[None]:
        try:
            yield
        except BadFilesError as error:
            self._errors.append(error)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._errors and (kind is None or issubclass(kind, Exception)):
            raise all_at_once(self._errors, "sources have bad files") from None


def check_pictures(
    files: Sequence[Path | PictureBytes], names: Sequence[str], title: str, as_stored: bool
) -> list[str]:
    """Refuse all the bad files at once, and return notes on the others. Scans are read `as_stored`."""
    errors: list[Exception] = []
    names_by_remark: dict[str, list[str]] = defaultdict(list)
    for file, name in zip(files, names, strict=True):
        checkpoint()
        try:
            if isinstance(file, Path):
                remarks = _check_file(file, pictures.stamp(file), as_stored)
            else:
                remarks = _check(file, as_stored=False)
        except OSError as error:
            errors.append(FileNotFoundError(f"There is no file {str(file)!r} ({error.strerror}). Check the path."))
        except ValueError as error:
            errors.append(error)
        else:
            for remark in remarks:
                names_by_remark[remark].append(repr(name))
    if errors:
        raise all_at_once(errors, f"files of {title} cannot be used")
    return [f"{remark} In {title}, that is {first_few(named)}." for remark, named in names_by_remark.items()]


def all_at_once(errors: Sequence[Exception], what: str) -> Exception:
    """Make one error that holds the messages of all."""
    lines = [str(error) for error in errors[:_NAMED]]
    if len(errors) > _NAMED:
        lines.append(f"There are {len(errors) - _NAMED:,} more.")
    message = lines[0] if len(errors) == 1 else "\n".join([f"{len(errors):,} {what}:", *lines])
    if all(isinstance(error, TooLargeError) for error in errors):
        return TooLargeError(message)
    missing = any(isinstance(error, FileNotFoundError) for error in errors)
    return MissingFilesError(message) if missing else BadFilesError(message)


@lru_cache(maxsize=2**14)
def _check_file(file: Path, _stamp: tuple[int, ...], as_stored: bool) -> tuple[str, ...]:
    return _check(file, as_stored)


def _check(file: Path | PictureBytes, as_stored: bool) -> tuple[str, ...]:
    """Give the remarks on one file. For an ordinary picture this costs a fraction of reading it."""
    with warnings.catch_warnings(action="ignore"), muted(), noting() as remarks:
        with pictures.opened(file) as picture:
            is_png = picture.format == "PNG"
            if is_png:
                picture.verify()
        with pictures.opened(file) as picture:
            pictures.require_one_page(picture)
            if not as_stored and (pictures.is_deep(picture) or picture.has_transparency_data):
                pictures.to_rgb(picture)
            else:
                pictures.remark_on_header(picture)
                if not is_png:
                    picture.draft(None, (1, 1))
                    picture.load()
        return tuple(remarks)
