"""Checks of the arguments that go to the extension module."""

import math
from numbers import Real
from typing import Any

from ._native import Error


def whole(number: Any, name: str) -> Any:
    """An int for any number that equals one, such as 1e9. None stays as it is."""
    if number is None:
        return None
    is_real = isinstance(number, Real)
    if not (is_real and abs(number) < 2**63 and number % 1 == 0):
        raise Error(f"{name} must be a whole number, not {number!r}")
    return math.floor(number)
