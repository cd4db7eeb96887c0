"""Writing JSON that every parser accepts, also of an Arrow table's rows."""

import json
import math
from collections.abc import Mapping
from typing import Any

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str)


def as_json_text(record: Mapping[str, object]) -> str:
    """JSON has no infinity, so what is not finite becomes null. A date or the like is a string."""
    try:
        return _ENCODER.encode(dict(record))
    except ValueError:
        return _ENCODER.encode(_finite(record))


def _finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def python_rows(batch: Any) -> list[dict[str, Any]]:
    """The rows of an Arrow batch."""
    import pyarrow

    schema = pyarrow.schema(map(_without_nanoseconds, batch.schema))
    rows: list[dict[str, Any]] = batch.cast(schema).to_pylist()
    return rows


def _without_nanoseconds(column: Any) -> Any:
    """The column with strings for times in nanoseconds, which Python's own types cannot hold."""
    import pyarrow

    kind = column.type
    if getattr(kind, "unit", None) == "ns":
        return column.with_type(pyarrow.string())
    if pyarrow.types.is_struct(kind):
        return column.with_type(pyarrow.struct(map(_without_nanoseconds, kind)))
    if pyarrow.types.is_map(kind):
        return column.with_type(pyarrow.map_(*map(_without_nanoseconds, kind.field(0).type)))
    if hasattr(kind, "value_field"):
        return column.with_type(pyarrow.large_list(_without_nanoseconds(kind.value_field)))
    return column
