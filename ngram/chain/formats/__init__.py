"""Files to chains and back. A file is read by its content and written by its extension."""

from pathlib import Path

from ngram.chain.building import Parts
from ngram.chain.formats import exports, saved
from ngram.chain.formats.table import Table
from ngram.chain.formats.weights import read_weights
from ngram.errors import NgramError, one_of
from ngram.io.atomic import atomic_write
from ngram.io.files import StrPath, display_name, read_text

EXTENSIONS = (".json", ".csv", ".tsv", ".dot", ".cypher")


def read_chain(
    path: StrPath, counts: bool | None, decimal: str | None, case: str | None, encoding: str | None
) -> Parts:
    text = read_text(path, encoding)
    try:
        if text.lstrip().startswith("{"):
            return saved.loads(text)
        return read_weights(Table(text, decimal=decimal), counts, case)
    except NgramError as error:
        raise NgramError(f"{display_name(path)}: {error}") from None


def extension(path: StrPath) -> str:
    return one_of(f"the extension of {path}", Path(path).suffix.lower(), EXTENSIONS)


def write_chain(parts: Parts, path: StrPath, tables: bool) -> None:
    kind = extension(path)
    if kind == ".json":
        lines = iter([saved.dumps(parts)])
    elif kind == ".dot":
        lines = exports.dot(parts)
    elif kind == ".cypher":
        lines = exports.cypher(parts, tables)
    else:
        lines = exports.spreadsheet(parts, "," if kind == ".csv" else "\t")
    with atomic_write(path) as file:
        file.writelines(f"{line}\n".encode(errors="backslashreplace") for line in lines)
