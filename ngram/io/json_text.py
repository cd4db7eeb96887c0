"""Writing JSON that every parser accepts."""

import json
import math
from collections.abc import Mapping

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
