"""Subword tokenizers of other libraries, behind one interface.

In: a Hugging Face tokenizer.json or a SentencePiece model. Out: `Subwords`, which split and join.
Text that a tokenizer has no subword for becomes one <unk> for each character.
"""

import json
import unicodedata
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import regex

from ngram.errors import NgramError, optional_module
from ngram.io.files import read_text

_UNKNOWN = "<unk>"
# A subword that is spelled like a sentence marker is plain text, and is given letter by letter.
_LIKE_MARKERS = frozenset(["<s>", "</s>"])
# Text is tokenised after one of these, to have it as it would be inside a sentence.
_ANCHORS = "a0q"
# Spaces that WordPiece's decoder wrongly leaves: "don ' t", "well - known", "3 . 5".
_PARTED = regex.compile(
    r"(?<=\w) ?(['’]) ?(?=(?:s|t|d|m|ll|re|ve|clock)\b)|(?<=[\w-]) (-) ?|(?<=\d) ?([.,:]) (?=\d)"
)
# The marks that CCNet respells in ASCII, and what each becomes.
_CCNET_MARKS = str.maketrans(
    "„“”«»「」《》´’–━►。，、∶：；？！～％（）【】〈〉", '"' * 9 + "''---.,,::;?!~%()[]<>"
) | str.maketrans({"—": " - ", "…": "...", "．": ". "})


def definition_in(name: str, path: Path) -> str:
    """The file of the tokenizer with that name, as the text that a model keeps."""
    return read_text(path, "utf-8") if name == "hf" else b64encode(path.read_bytes()).decode()


@lru_cache(4)
def load_subwords(name: str, definition: str, revision: int) -> "Subwords":
    if name == "hf":
        return _HuggingFace(definition)
    return _SentencePiece(definition, keeps_unknown=name == "ccnet" or revision == 1)


@lru_cache(1 << 16)
def as_in_ccnet(character: str) -> str:
    """Accents and control characters go, a digit becomes 0, and some marks become ASCII."""
    spelled = ""
    for part in unicodedata.normalize("NFD", character):
        if part.isdecimal():
            spelled += "0"
        elif unicodedata.category(part) not in ("Mn", "Cc"):
            spelled += part.translate(_CCNET_MARKS)
    return spelled


def as_typed(text: str, start: str, typed: str) -> str:
    """The text with its `start` as it was typed, which restores capitals and spaces."""
    ends = [0, *(i + 1 for i, character in enumerate(text) if not character.isspace())]
    return typed.rstrip() + text[ends[min(len("".join(start.split())), len(ends) - 1)] :]


class Subwords(ABC):
    @abstractmethod
    def _pieces(self, text: str) -> list[str]: ...

    @abstractmethod
    def _decoded(self, tokens: list[str]) -> str: ...

    def split(self, text: str) -> list[str]:
        """The tokens of a text. A space at its end would belong to the next word."""
        tokens = self._pieces(text.rstrip().encode(errors="replace").decode())
        if _LIKE_MARKERS.isdisjoint(tokens):
            return tokens
        return [part for t in tokens for part in (t if t in _LIKE_MARKERS else [t])]

    def split_inside(self, text: str) -> list[str]:
        """The tokens of a text that comes straight after some other."""
        for anchor in _ANCHORS:
            start, tokens = self.split(anchor), self.split(anchor + text)
            if tokens[: len(start)] == start:
                return tokens[len(start) :]
        return self.split(text)

    def join(self, tokens: list[str]) -> str:
        """The text of some tokens, less unknown ones and any part of a character."""
        return self._decoded(tokens).replace("\ufffd", "")

    def text(self, tokens: Sequence[str], newlines: bool) -> str:
        """`join` for a whole sentence, in which line breaks may be tokens."""
        lines = groupby(tokens, "\n".__eq__) if newlines else [(False, tokens)]
        parts = ("".join(run) if ends else self.join(list(run)).strip() for ends, run in lines)
        text = "".join(parts)
        return text if self.keeps_spaces else _PARTED.sub(r"\1\2\3", text)

    def surface(self, token: str) -> str:
        """What a token adds inside a sentence, with the space that it brings, if any."""
        start = self.split(_ANCHORS[0])
        return self.join([*start, token]).removeprefix(self.join(start))

    @cached_property
    def keeps_spaces(self) -> bool:
        """Whether the tokens show where the spaces were, as WordPiece's do not."""
        return self.split("a (a") != self.split("a( a")


class _SentencePiece(Subwords):
    def __init__(self, definition: str, keeps_unknown: bool) -> None:
        """With `keeps_unknown`, unknown text is a token as it stands, as spm_encode writes it."""
        self._processor = optional_module("sentencepiece", "sp").SentencePieceProcessor()
        try:
            self._processor.load_from_serialized_proto(b64decode(definition))
        except (RuntimeError, ValueError):
            raise NgramError(
                "that is not a SentencePiece model; give the .model file that spm_train wrote"
            ) from None
        ids = range(len(self._processor))
        self._known = None if keeps_unknown else set(map(self._processor.id_to_piece, ids))

    def _pieces(self, text: str) -> list[str]:
        pieces: list[str] = self._processor.encode(text, out_type=str)
        if self._known is None or self._known.issuperset(pieces):
            return pieces
        return [t for it in pieces for t in ([it] if it in self._known else [_UNKNOWN] * len(it))]

    def _decoded(self, tokens: list[str]) -> str:
        text: str = self._processor.decode_pieces([each for each in tokens if each != _UNKNOWN])
        return text


class _HuggingFace(Subwords):
    def __init__(self, definition: str) -> None:
        tokenizers = optional_module("tokenizers", "hf")
        self._is_unknown: dict[str, bool] = {}
        try:
            spec = json.loads(definition)
            spec |= {"truncation": None, "padding": None, "decoder": _decoder(spec)}
            if "dropout" in spec["model"]:
                spec["model"]["dropout"] = None  # a text must always give the same tokens
            if spec["model"].get("type") == "BPE" and not spec["model"].get("unk_token"):
                _add_unknown_token(spec)
            self._compiled, self._tokenize = _decoder_and_splitter(
                tokenizers.Tokenizer.from_str(json.dumps(spec))
            )
            unknown = spec["model"].get("unk_id")
            self._unknown = (
                spec["model"].get("unk_token")
                if unknown is None
                else self._compiled.id_to_token(unknown)
            )
        except Exception as error:  # the library has no exception type of its own
            raise NgramError(
                f"that is not a usable tokenizer.json ({error!s:.100}); "
                "give the file of that name from a Hugging Face model"
            ) from None

    def _pieces(self, text: str) -> list[str]:
        try:
            tokens = self._tokenize(text)
        except Exception as error:  # the library has no exception type of its own
            raise NgramError(
                f"the tokenizer cannot split {text!r:.60} ({error}); give it an unknown token"
            ) from None
        return self._with_unknown_characters(text, tokens) if self._unknown in tokens else tokens

    def _with_unknown_characters(self, text: str, tokens: list[str]) -> list[str]:
        """Give each unknown character an <unk>. The library gives one for a whole run of them."""
        for character in set(text).difference(self._is_unknown):
            self._is_unknown[character] = self._unknown in self._tokenize(character)
        runs = [len(list(run)) for is_new, run in groupby(text, self._is_unknown.get) if is_new]
        if len(runs) != (found := tokens.count(self._unknown)):  # then only the total is known
            runs = [max(sum(runs) - found, 0) + 1]
        sizes = iter(runs)
        parts = ([_UNKNOWN] * next(sizes, 1) if it == self._unknown else [it] for it in tokens)
        return list(chain.from_iterable(parts))

    def _decoded(self, tokens: list[str]) -> str:
        ids = [i for i in map(self._compiled.token_to_id, tokens) if i is not None]
        text: str = self._compiled.decode(ids, skip_special_tokens=True)
        return text


def _decoder_and_splitter(loaded: Any) -> tuple[Any, Callable[[str], list[str]]]:
    """The object that decodes, and a call that splits, with markers in the text as plain text.

    Versions 0.x and 1.x of the library share no call for this, and transformers requires 0.x.
    """
    if hasattr(loaded, "compile"):
        compiled = loaded.compile()
        options = {"add_special_tokens": False, "encode_special_tokens": True}
        return compiled, partial(compiled.tokenize, **options)
    loaded.encode_special_tokens = True

    def tokenize(text: str) -> list[str]:
        # By id, since the encoding's own tokens spell an unknown one as it stood in the text.
        return list(map(loaded.id_to_token, loaded.encode(text, add_special_tokens=False).ids))

    return loaded, tokenize


def _add_unknown_token(spec: dict[str, Any]) -> None:
    """Without one, BPE drops the characters that it lacks, and they would cost nothing."""
    ids = spec["model"]["vocab"]
    taken = [*ids.values(), *(token["id"] for token in spec.get("added_tokens") or ())]
    ids.setdefault(_UNKNOWN, max(taken, default=-1) + 1)
    spec["model"]["unk_token"] = _UNKNOWN


def _decoder(spec: dict[str, Any]) -> object:
    """A tokenizer that a user trained often lacks the decoder that its other parts imply."""
    if spec.get("decoder"):
        return spec["decoder"]
    first = spec.get("pre_tokenizer") or {}
    for step in first.get("pretokenizers", [first]):
        if step.get("type") in ("ByteLevel", "Metaspace"):
            return step
    if prefix := spec["model"].get("continuing_subword_prefix"):
        return {"type": "WordPiece", "prefix": prefix, "cleanup": True}
    if suffix := spec["model"].get("end_of_word_suffix"):
        return {"type": "BPEDecoder", "suffix": suffix}
    return None
