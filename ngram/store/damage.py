"""Refusing stored data that is not as it was written.

Kernels check no bounds, and anyone can give an altered file a true checksum. So no kernel follows
an index from a file unless it has been checked.
"""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
"""As a file holds them, by name."""


class Damaged(Exception):
    """Stored data is not as it was written."""


def require(holds: object) -> None:
    if not holds:
        raise Damaged("its parts do not fit together")


def check_array(array: NDArray[Any], size: int, *dtypes: str) -> None:
    require(array.dtype in dtypes and array.size == size and array.flags.aligned)
