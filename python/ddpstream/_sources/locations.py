"""Where data is."""

import os
from collections.abc import Iterable
from typing import Any

from .._native import Error

Location = str | os.PathLike[str]
Locations = Location | Iterable[Location]


def paths_of(location: Any) -> list[str]:
    several = isinstance(location, Iterable) and not isinstance(location, str | bytes | dict)
    paths = list(location) if several else [location]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise Error(f"this {type(location).__name__} is no table; give paths, or a data frame")
    names = [os.fspath(path) for path in paths]
    return sorted(names) if isinstance(location, set | frozenset) else names
