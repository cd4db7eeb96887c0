"""Choosing between the model file and ARPA: by name when saving, and by content when loading."""

import io
import os
import re
from typing import Literal, cast

from ngram.errors import NgramError, option
from ngram.formats.native.model_file import read_model, write_model
from ngram.io.atomic import atomic_write
from ngram.io.files import STANDARD_INPUT, StrPath, TextReader, display_name, open_binary
from ngram.store.contents import Contents
from ngram.tokens.tokenizer import Tokenizer

_Compression = Literal["gz", "bz2", "xz", "zst"]
_NAME = re.compile(r"(\.arpa)?(?:\.(gz|bz2|xz|zst))?\Z")
_MODEL_FILE = re.compile(rb".{4}\0{4}\{", re.DOTALL)
_BINARIES = {
    b"mmap lm http://kheafield.com/code": (
        "a KenLM binary file, which only KenLM reads; load the ARPA file that it was built from"
    ),
    b"blmt": "an IRSTLM binary file; make ARPA of it with `compile-lm --text=yes`",
    b"Qblmt": "an IRSTLM binary file; make ARPA of it with `compile-lm --text=yes`",
    b"Trie Language Model": "a Sphinx binary file; make ARPA of it with `sphinx_lm_convert`",
}


def saved_format(path: StrPath) -> tuple[bool, _Compression | None]:
    """Whether a model saved under this name is ARPA, and how it is compressed."""
    arpa, compression = _NAME.findall(os.fspath(path).lower())[0]
    if compression and not arpa:
        raise NgramError(
            f"cannot write {path}: a model file is used as it stands, so it is never compressed; "
            f"drop .{compression}, or end the name in .arpa.{compression}"
        )
    return bool(arpa), compression or None


def save_contents(path: StrPath, contents: Contents, threads: int) -> None:
    contents.check_file()
    is_arpa, compression = saved_format(path)
    if not is_arpa:
        write_model(path, contents)
        return
    from xopen import xopen

    from ngram.formats.arpa.writer import write_arpa

    with atomic_write(path) as file:
        if compression is None:
            write_arpa(file, contents, threads)
            return
        with xopen(file, "wb", threads=0, format=compression) as compressed:
            write_arpa(compressed, contents, threads)


def load_contents(
    path: StrPath, tokenizer: str | None, lowercase: bool, encoding: str | None, threads: int
) -> Contents:
    name = display_name(path)
    with open_binary(path) as file:
        head = cast(io.BufferedReader, file).peek(64)
        for signature, what in _BINARIES.items():
            if head.startswith(signature):
                raise NgramError(f"{name} is {what}")
        if not _MODEL_FILE.match(head):
            return _load_arpa(TextReader(file, name, encoding), name, tokenizer, lowercase, threads)
        if path == STANDARD_INPUT or not file.seekable():
            raise NgramError(
                f"{name} is a pipe, and a model file cannot be read from one; name the file"
            )
    contents = read_model(path)
    if tokenizer not in (None, contents.tokenizer.name) or lowercase > contents.tokenizer.lowercase:
        raise NgramError(
            f"{name} holds its own tokenizer, {contents.tokenizer.name}, and lowercase setting; "
            f"leave out {option('tokenizer')} and {option('lowercase')}, which are for ARPA files"
        )
    return contents


def _load_arpa(
    text: TextReader, name: str, tokenizer: str | None, lowercase: bool, threads: int
) -> Contents:
    from ngram.formats.arpa.reader import NotArpa, read_arpa

    named = Tokenizer(tokenizer) if tokenizer else None
    try:
        return read_arpa(text, name, named, bool(lowercase), threads)
    except NotArpa as error:
        raise NgramError(
            f"{name} is not an ngram model or an ARPA file, or is damaged ({error}); "
            "make a model with `ngram train`"
        ) from None
