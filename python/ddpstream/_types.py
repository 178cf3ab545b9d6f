"""Type variables. Their defaults let a program write `Loader` for `Loader[Any]`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T = TypeVar("T", covariant=True, default=Any)  # A sample or a batch.
    A = TypeVar("A", default=Any)  # A tensor or an array.
else:
    from typing import TypeVar

    T, A = TypeVar("T"), TypeVar("A")
