"""Samples that come as they are stored, and their batches."""

import datetime as dt
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np


class Row(dict[str, Any]):
    """A sample of `tar`, or of Parquet's `columns`: a dict of its values as they are stored.

    In a batch, a column of numbers, or of lists of numbers of one length, becomes an array. Any
    other stays a list, with None for a sample that lacks it.
    """

    __slots__ = ()


def collate_rows(rows: list[Row]) -> dict[str, Any]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _column([row.get(name) for row in rows]) for name in names}


def _column(values: list[Any]) -> Any:
    first = values[0]
    while isinstance(first, list) and first:
        first = first[0]
    if not (isinstance(first, int | float | np.generic) or hasattr(first, "__array__")):
        return values
    try:
        array = np.asarray(values)
    except ValueError:  # Their lengths differ.
        return values
    has_integers = isinstance(first, int) or int in set(map(type, values))
    if has_integers and array.dtype.kind == "f" and not np.all(np.abs(array) < 2**53):
        return values  # As floats they would be rounded.
    return array if array.dtype.kind in "biuf" else values


def stored_time(kind: str, ticks: int, unit: int, zone: str) -> Any:
    """One of Arrow's times, whose unit is 0 for seconds and 3 for nanoseconds.

    Python's types end at microseconds and at the year 9999. A value beyond them is NumPy's, in UTC
    if it has a zone.
    """
    with suppress(OverflowError):
        if kind == "date":
            return dt.date(1970, 1, 1) + dt.timedelta(ticks)
        microseconds, finer = divmod(ticks * 1000 ** (3 - unit), 1000)
        if not finer:
            return _time_of(kind, microseconds, zone)
    exact: Any = np.datetime64 if kind in ("date", "timestamp") else np.timedelta64
    return exact(ticks, "D" if kind == "date" else ("s", "ms", "us", "ns")[unit])


def _time_of(kind: str, microseconds: int, zone: str) -> Any:
    span = dt.timedelta(microseconds=microseconds)
    if kind == "duration":
        return span
    moment = dt.datetime(1970, 1, 1) + span
    if not zone:
        return moment if kind == "timestamp" else moment.time()
    clock = dt.datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone)
    return moment.replace(tzinfo=dt.UTC).astimezone(clock)
