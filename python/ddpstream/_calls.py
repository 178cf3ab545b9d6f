"""Writes a call as the code that made it, for the `repr` of pipelines, stages and loaders."""

import datetime as dt
import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice
from numbers import Number
from typing import Any, Self

_MOST_ITEMS, _MOST_CHARACTERS, _LINE = 8, 200, 88


def call_text(function: Any, args: Iterable[Any], kwargs: Mapping[str, Any]) -> str:
    """It shows no data and no credentials, and calls no `repr` of the user's."""
    keywords = (
        f"{name}={'...' if name == 'storage_options' else _text(value)}"
        for name, value in kwargs.items()
    )
    return f"{_name(function)}({', '.join([*map(_text, args), *keywords])})"


def chain_text(calls: Iterable[str]) -> str:
    """On one line if that fits, and else with a line for each."""
    lines = list(calls)
    line = " | ".join(lines)
    return line if len(line) <= _LINE or len(lines) < 2 else "(" + "\n | ".join(lines) + ")"


def _name(function: Any) -> str:
    is_ours = str(getattr(function, "__module__", "")).partition(".")[0] == __package__
    return f"{'ds.' * is_ours}{function.__name__}"


def _text(value: Any, depth: int = 0) -> str:
    if isinstance(value, AsWritten):
        return " | ".join(value._calls)
    if isinstance(value, str | os.PathLike):
        text = re.sub(r"(?<=://)[^/]*@", "...@", os.fsdecode(value))
        text = re.sub(r"(://[^?]*\?)\w[^=]*=.*", r"\1...", text)
        return repr(text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "...")
    if value is None or isinstance(value, Number | range | dt.date | dt.timedelta):
        return repr(value)
    if type(value) in (list, tuple, dict) and depth < 2:
        return _items_text(value, depth + 1)
    if isinstance(value, partial):
        return f"partial({_text(value.func)}, ...)"
    if callable(value) and hasattr(value, "__name__"):
        return _name(value)
    return f"<{type(value).__name__}>"


def _items_text(items: Any, depth: int) -> str:
    texts = [_text(item, depth) for item in islice(items, _MOST_ITEMS)]
    if isinstance(items, dict):
        texts = [
            f"{key}: {_text(one, depth)}" for key, one in zip(texts, items.values(), strict=False)
        ]
    inner = ", ".join(texts + ["..."] * (len(items) > _MOST_ITEMS))
    if isinstance(items, tuple):
        return f"({inner}{',' * (len(items) == 1)})"
    return f"{{{inner}}}" if isinstance(items, dict) else f"[{inner}]"


class AsWritten:
    """Its `repr` is the code that made it. That is kept as text, so it holds on to no argument."""

    _calls: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return chain_text(self._calls)


class Constructed(AsWritten):
    """That code is the call of its constructor."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        made = super().__new__(cls)
        object.__setattr__(made, "_calls", (call_text(cls, args, kwargs),))
        return made
