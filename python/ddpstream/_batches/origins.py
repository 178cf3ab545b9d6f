"""Where samples came from."""

from typing import NamedTuple

_NOTE = "ddpstream: the function was given "


class Origin(NamedTuple):
    """Where a sample came from."""

    source: str  #: Its source's name or number in a `Mix`, and otherwise empty.
    file: str  #: Empty if it has none, or like a table's window may have several.
    index: int  # type: ignore[assignment]  #: Among the samples of that file or source, from 0.


def note_origin(error: BaseException, origin: str) -> None:
    if not any(note.startswith(_NOTE) for note in getattr(error, "__notes__", ())):
        error.add_note(_NOTE + origin)
