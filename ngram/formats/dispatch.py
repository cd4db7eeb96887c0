"""Choosing a model's format: by name when saving, and by content when loading."""

import io
import os
import re
from pathlib import Path
from typing import Literal, cast

from ngram.errors import NgramError, option
from ngram.formats.model_file import Stored, read_model, write_model
from ngram.formats.old_pickles import read_old_pickle
from ngram.io.atomic import atomic_write
from ngram.io.files import STANDARD_INPUT, StrPath, TextReader, display_name, open_binary
from ngram.io.large_files import write_directly
from ngram.store.kenlm import KenlmTables
from ngram.tokens.tokenizer import Tokenizer

_Compression = Literal["gz", "bz2", "xz", "zst"]
_NAME = re.compile(r"(\.arpa)?(?:\.(gz|bz2|xz|zst))?\Z")
_OTHER_FORMAT = re.compile(r"(?i)\.(?:jsonl?|ya?ml|xml|html?|[ct]sv|txt|parquet|xlsx|npz|zip)\Z")
_MODEL_FILE = re.compile(rb".{4}\0{4}\{", re.DOTALL)
_PICKLE = re.compile(rb"\x80[\x02-\x05]|cngram\.")
_KENLM = b"mmap lm http"
_BINARIES = {
    b"blmt": "an IRSTLM binary file; make ARPA of it with `compile-lm --text=yes`",
    b"Qblmt": "an IRSTLM binary file; make ARPA of it with `compile-lm --text=yes`",
    b"Trie Language Model": "a Sphinx binary file; make ARPA of it with `sphinx_lm_convert`",
}


def saved_format(path: StrPath) -> tuple[bool, _Compression | None]:
    """Whether a model saved under this name is ARPA, and how it is compressed."""
    arpa, compression = _NAME.findall(os.fspath(path).lower())[0]
    if compression and not arpa:
        raise NgramError(
            f"cannot write {path}: a model file is read in place, so it is never compressed; "
            f"drop .{compression}, or end the name in .arpa.{compression}"
        )
    # Whether a file that exists may be replaced is for the caller to say.
    if (other := _OTHER_FORMAT.search(os.fspath(path))) and not Path(path).exists():
        raise NgramError(
            f"cannot write {path}: a model is not saved as {other[0]}; end the name in .ngram, "
            "or in .arpa for text that other programs read"
        )
    return bool(arpa), compression or None


def save_model(path: StrPath, stored: Stored, threads: int) -> None:
    contents = stored.contents
    contents.check_file()
    is_arpa, compression = saved_format(path)
    if isinstance(contents.tables, KenlmTables):
        contents = contents.unpacked(threads)
    if not is_arpa:
        write_model(path, stored._replace(contents=contents))
        return
    if stored.view is not None:
        raise NgramError(
            f"cannot write {path}: ARPA cannot hold what a view has observed; "
            "save it under a name without .arpa, or save the view's .model"
        )
    from xopen import xopen

    from ngram.formats.arpa.writer import arpa_text

    with atomic_write(path) as file:
        if compression is None:
            write_directly(file, arpa_text(contents, threads))
            return
        with xopen(file, "wb", threads=0, format=compression) as compressed:
            for piece in arpa_text(contents, threads):
                compressed.write(piece)


def load_model(
    path: StrPath,
    tokenizer: str | None,
    lowercase: bool,
    encoding: str | None,
    threads: int,
    as_written: bool = False,
) -> Stored:
    """With `as_written`, an ARPA file's numbers are taken as other toolkits take them."""
    name = display_name(path)
    with open_binary(path) as file:
        head = cast(io.BufferedReader, file).peek(64)
        for signature, what in _BINARIES.items():
            if head.startswith(signature):
                raise NgramError(f"{name} is {what}")
        is_kenlm = head.startswith(_KENLM)
        if not (is_kenlm or _MODEL_FILE.match(head)):
            if _PICKLE.match(head):
                raise NgramError(
                    f"{name} is a pickle, which is never loaded, as one can run any code; if ngram "
                    "0.2.0 made it, turn it into a model file with `ngram convert`"
                )
            from ngram.formats.arpa.reader import read_arpa

            named = Tokenizer(tokenizer) if tokenizer else None
            text = TextReader(file, name, encoding)
            return Stored(read_arpa(text, name, named, bool(lowercase), threads, as_written))
        if path == STANDARD_INPUT or not file.seekable():
            raise NgramError(
                f"{name} is a pipe, and a model file cannot be read from one; name the file"
            )
    if is_kenlm:
        from ngram.formats.arpa.reader import foreign_tokenizer
        from ngram.formats.kenlm import read_kenlm

        chosen = foreign_tokenizer(Tokenizer(tokenizer) if tokenizer else None, bool(lowercase))
        return Stored(read_kenlm(path, encoding, chosen))
    stored = read_model(path)
    own = stored.contents.tokenizer
    if tokenizer not in (None, own.name) or (lowercase and not own.lowercase):
        raise NgramError(
            f"{name} holds its own tokenizer, {own.name}, and lowercase setting; "
            f"leave out {option('tokenizer')} and {option('lowercase')}, which are for ARPA files "
            "and KenLM's"
        )
    return stored


def load_old_pickle(path: StrPath) -> Stored | None:
    """None if the file is no pickle, or is a pipe, which can be read only once."""
    if path == STANDARD_INPUT or not Path(path).is_file():
        return None
    with open_binary(path) as file:
        head = cast(io.BufferedReader, file).peek(64)
        if _MODEL_FILE.match(head) or not _PICKLE.match(head):
            return None
        return read_old_pickle(file, display_name(path))
