"""Subword tokenizers: the one that a tokenizer.json defines, and SentencePiece's."""

import json
import unicodedata
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import regex

from ngram.errors import NgramError, optional_module
from ngram.io.files import read_text
from ngram.tokens.kinds import (
    NEWLINE,
    KindSettings,
    TokenizerKind,
    WordKindV1,
    Written,
    settle_strays,
)
from ngram.tokens.words import is_all_punctuation
from ngram.tokens.writing.writer import KEEP

_UNKNOWN = "<unk>"
# A subword that is spelled like a sentence marker is plain text, and is given letter by letter.
_LIKE_MARKERS = frozenset(["<s>", "</s>"])
# Text is tokenised after one of these, to have it as it would be inside a sentence.
_ANCHORS = "a0q"
# What WordPiece parts, and would leave parted: "don ' t", "well - known", "3 . 5".
_PARTED = regex.compile(
    r"(?<=\w) ?(['’]) ?(?=(?:s|t|d|m|ll|re|ve|clock)\b)|(?<=[\w-]) (-) ?|(?<=\d) ?([.,:]) (?=\d)"
)
# The marks that CCNet respells in ASCII, and what each becomes.
_CCNET_MARKS = str.maketrans(
    "„“”«»「」《》´’–━►。，、∶：；？！～％（）【】〈〉", '"' * 9 + "''---.,,::;?!~%()[]<>"
) | str.maketrans({"—": " - ", "…": "...", "．": ". "})


class SubwordKind(TokenizerKind):
    is_subword = True

    @staticmethod
    def definition_in(path: Path) -> str:
        """The tokenizer's file, as the text that a model keeps."""
        return read_text(path, "utf-8")

    @cached_property
    def subwords(self) -> "Subwords":
        return _loaded(_HuggingFace, self.settings.definition)

    @cached_property
    def _words(self) -> WordKindV1:
        return WordKindV1(KindSettings())

    def normalise(self, text: str) -> str:
        return text  # lowering a subword would change its signs, such as Ġ

    def split(self, line: str) -> list[str]:
        return self.subwords.split(self._before_splitting(line))

    def split_inside(self, line: str, space: str) -> list[str]:
        return self.subwords.split_inside(space + self._before_splitting(line))

    def _before_splitting(self, line: str) -> str:
        return line.lower() if self.lowercase else line

    def is_punctuation(self, token: str) -> bool:
        return is_all_punctuation(self.subwords.join([token]).strip())

    def write(self, tokens: Sequence[str], given: int, typed: str | None, strays: int) -> Written:
        if typed is not None and given == len(tokens):
            return Written(typed)
        start, text = self._decoded(tokens[:given]), self._decoded(tokens)
        if self.subwords.keeps_spaces:
            written = settle_strays(self.rows(), text, len(start), strays, True)
        else:
            start, text = _PARTED.sub(r"\1\2\3", start), _PARTED.sub(r"\1\2\3", text)
            given = len(self._words_of(start))
            written = self._words.write(self._words_of(text), given, None, strays)
        if not typed:
            return written
        # The prompt may have lost its capitals and spaces, but has as many other characters.
        ends = [0, *(i + 1 for i, character in enumerate(written.text) if not character.isspace())]
        end = ends[min(len("".join(start.split())), len(ends) - 1)]
        return written._replace(text=typed.rstrip() + written.text[end:])

    def write_into(
        self, typed: Sequence[str], tokens: Sequence[str], spans: Iterable[slice]
    ) -> str:
        fillings = (self.write(tokens[span], 0, None, KEEP).text for span in spans)
        return typed[0] + "".join(map(str.__add__, fillings, typed[1:]))

    def _decoded(self, tokens: Sequence[str]) -> str:
        lines = groupby(tokens, NEWLINE.__eq__) if self.settings.newlines else [(False, tokens)]
        join = self.subwords.join
        return "".join("".join(run) if ends else join(list(run)).strip() for ends, run in lines)

    def _words_of(self, text: str) -> list[str]:
        lines = self._words.normalise(text).split(NEWLINE)
        return [token for line in lines for token in (NEWLINE, *self._words.split(line))][1:]


class SentencePieceKind(SubwordKind):
    @staticmethod
    def definition_in(path: Path) -> str:
        return b64encode(path.read_bytes()).decode()

    @cached_property
    def subwords(self) -> "Subwords":
        library = _SentencePiece if self.settings.revision == 1 else _ClosedSentencePiece
        return _loaded(library, self.settings.definition)


class CCNetKind(SentencePieceKind):
    """SentencePiece as in CCNet's pipeline (Wenzek and others, 2020).

    That normalises a whole document, which deletes its line breaks, and scores it as one sentence.
    """

    takes_documents_whole, reads_markers = True, False

    @cached_property
    def subwords(self) -> "Subwords":
        return _loaded(_SentencePiece, self.settings.definition)

    def _before_splitting(self, line: str) -> str:
        return "".join(map(_as_in_ccnet, line.strip().lower()))


@lru_cache(1 << 16)
def _as_in_ccnet(character: str) -> str:
    """Accents and control characters go, a digit becomes 0, and some marks become ASCII."""
    spelled = ""
    for part in unicodedata.normalize("NFD", character):
        if part.isdecimal():
            spelled += "0"
        elif unicodedata.category(part) not in ("Mn", "Cc"):
            spelled += part.translate(_CCNET_MARKS)
    return spelled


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

    def surface(self, token: str) -> str:
        """What a token adds inside a sentence, with the space that it brings, if any."""
        start = self.split(_ANCHORS[0])
        return self.join([*start, token]).removeprefix(self.join(start))

    @cached_property
    def keeps_spaces(self) -> bool:
        """Whether the tokens show where the spaces were, as WordPiece's do not."""
        return self.split("a (a") != self.split("a( a")


class _SentencePiece(Subwords):
    def __init__(self, definition: str) -> None:
        self._processor = optional_module("sentencepiece", "sp").SentencePieceProcessor()
        try:
            self._processor.load_from_serialized_proto(b64decode(definition))
        except (RuntimeError, ValueError):
            raise NgramError(
                "that is not a SentencePiece model; give the .model file that spm_train wrote"
            ) from None

    def _pieces(self, text: str) -> list[str]:
        # Text that it has no piece for is a token as it stands, as spm_encode writes it.
        pieces: list[str] = self._processor.encode(text, out_type=str)
        return pieces

    def _decoded(self, tokens: list[str]) -> str:
        text: str = self._processor.decode_pieces([each for each in tokens if each != _UNKNOWN])
        return text


class _ClosedSentencePiece(_SentencePiece):
    """Each character that it has no piece for is unknown."""

    def __init__(self, definition: str) -> None:
        super().__init__(definition)
        self._known = set(map(self._processor.id_to_piece, range(len(self._processor))))

    def _pieces(self, text: str) -> list[str]:
        if self._known.issuperset(pieces := super()._pieces(text)):
            return pieces
        return [t for it in pieces for t in ([it] if it in self._known else [_UNKNOWN] * len(it))]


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
            self._compiled, self._tokenize = _ready(tokenizers.Tokenizer.from_str(json.dumps(spec)))
            unknown = spec["model"].get("unk_id")
            self._unknown = (
                spec["model"].get("unk_token")
                if unknown is None
                else self._compiled.id_to_token(unknown)
            )
        except Exception as error:  # the library raises plain ones
            raise NgramError(
                f"that is not a usable tokenizer.json ({error!s:.100}); "
                "give the file of that name from a Hugging Face model"
            ) from None

    def _pieces(self, text: str) -> list[str]:
        try:
            tokens = self._tokenize(text)
        except Exception as error:  # the library raises plain ones
            raise NgramError(
                f"the tokenizer cannot split {text!r:.60} ({error}); give it an unknown token"
            ) from None
        return self._with_unknown_characters(text, tokens) if self._unknown in tokens else tokens

    def _with_unknown_characters(self, text: str, tokens: list[str]) -> list[str]:
        """The library gives one token for a whole run of them, and does not say how long it was."""
        for character in set(text).difference(self._is_unknown):
            self._is_unknown[character] = self._unknown in self._tokenize(character)
        runs = [len(list(run)) for is_new, run in groupby(text, self._is_unknown.get) if is_new]
        if len(runs) != (found := tokens.count(self._unknown)):  # only their sum is sure
            runs = [max(sum(runs) - found, 0) + 1]
        sizes = iter(runs)
        parts = ([_UNKNOWN] * next(sizes, 1) if it == self._unknown else [it] for it in tokens)
        return list(chain.from_iterable(parts))

    def _decoded(self, tokens: list[str]) -> str:
        ids = [i for i in map(self._compiled.token_to_id, tokens) if i is not None]
        text: str = self._compiled.decode(ids, skip_special_tokens=True)
        return text


def _ready(loaded: Any) -> tuple[Any, Callable[[str], list[str]]]:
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
    """A tokenizer trained at home often lacks the decoder that its other parts imply."""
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


@lru_cache(4)
def _loaded(library: Callable[[str], Subwords], definition: str) -> Subwords:
    return library(definition)
