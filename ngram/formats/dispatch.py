"""Choosing between the model file and ARPA."""

from ngram.contents import Contents
from ngram.files import StrPath
from ngram.formats.model_file import read_model, write_model


def save_contents(path: StrPath, model: Contents) -> None:
    write_model(path, model)


def load_contents(
    path: StrPath, tokenizer: str | None, lowercase: bool, encoding: str | None
) -> Contents:
    return read_model(path)
