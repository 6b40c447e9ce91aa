"""A result's notes as sentences."""

from collections.abc import Callable, Iterable, Mapping

from icswidget.effects.result import Note

# For each kind of caveat: a format string of its facts, or a function that takes them by name.
Wordings = Mapping[str, str | Callable[..., str]]


def note_sentence(note: Note, wordings: Wordings) -> str:
    if isinstance(note, str):
        return note
    wording = wordings[note.kind]
    return wording.format(**note.facts) if isinstance(wording, str) else wording(**note.facts)


def note_sentences(notes: Iterable[Note], wordings: Wordings) -> tuple[str, ...]:
    """In their order, and each once."""
    return tuple(dict.fromkeys(note_sentence(note, wordings) for note in notes))
