"""The rows of a Parquet file, as records."""

from collections.abc import Iterator
from typing import IO, Any

from ngram.corpus.fields import Batch, Field, Record
from ngram.errors import NgramError
from ngram.io.compression import peek
from ngram.io.json_text import as_json_text

_SIGNATURE = b"PAR1\x15"
# Rows that are read together.
_ROWS = 1 << 10


def is_parquet(file: IO[bytes]) -> bool:
    return peek(file).startswith(_SIGNATURE)


def read_parquet(file: IO[bytes], field: Field, whole: bool) -> Iterator[Batch]:
    """With `whole`, a record has all the columns, and is also spelled as a JSON object."""
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        top = field.top_name(table.schema_arrow.names)
        for batch in table.iter_batches(_ROWS, columns=None if whole else [top]):
            rows = python_rows(batch)
            records = [
                Record(text, as_json_text(fields) if whole else "", fields)
                for row in rows
                for fields, text in field.texts_in(row)
            ]
            are_rows = whole and [id(record.fields) for record in records] == list(map(id, rows))
            yield Batch(records, "json", arrow=batch if are_rows else None)
    except (pyarrow.ArrowException, OSError, OverflowError) as error:
        raise NgramError(f"it cannot be read as Parquet ({error}); get a fresh copy") from None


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
