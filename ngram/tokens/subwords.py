"""The subword tokenizer that a tokenizer.json defines."""

import json
from functools import cached_property, lru_cache
from typing import Any

from ngram.errors import NgramError

_UNKNOWN = "<unk>"
# A subword that is spelled like a sentence marker is plain text, and is given letter by letter.
_LIKE_MARKERS = frozenset(["<s>", "</s>"])
# Text is tokenised after one of these, to have it as it would be inside a sentence.
_ANCHORS = "a0q"


class Subwords:
    def __init__(self, definition: str) -> None:
        try:
            import tokenizers
        except ImportError:
            raise NgramError(
                "subword models need an extra: pip install 'ngram-markov[hf]'"
            ) from None
        try:
            spec = json.loads(definition)
            spec |= {"truncation": None, "padding": None, "decoder": _decoder(spec)}
            if "dropout" in spec["model"]:
                spec["model"]["dropout"] = None  # a text must always give the same tokens
            self._compiled = tokenizers.Tokenizer.from_str(json.dumps(spec)).compile()
            unknown = spec["model"].get("unk_id")
            self._unknown = (
                spec["model"].get("unk_token")
                if unknown is None
                else self._compiled.id_to_token(unknown)
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise NgramError(
                f"that is not a usable tokenizer.json ({error!s:.100}); "
                "give the file of that name from a Hugging Face model"
            ) from None

    def split(self, text: str) -> list[str]:
        """The tokens of a text. A space at its end would belong to the next word."""
        try:
            tokens: list[str] = self._compiled.tokenize(
                text.rstrip().encode(errors="replace").decode(),
                add_special_tokens=False,
                encode_special_tokens=True,
            )
        except Exception as error:  # the library raises plain ones
            raise NgramError(
                f"the tokenizer cannot split {text!r:.60} ({error}); give it an unknown token"
            ) from None
        if self._unknown in tokens:
            tokens = [_UNKNOWN if token == self._unknown else token for token in tokens]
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
        ids = [i for i in map(self._compiled.token_to_id, tokens) if i is not None]
        text: str = self._compiled.decode(ids, skip_special_tokens=True)
        return text.replace("\ufffd", "")

    def surface(self, token: str) -> str:
        """What a token adds inside a sentence, with the space that it brings, if any."""
        start = self.split(_ANCHORS[0])
        return self.join([*start, token]).removeprefix(self.join(start))

    @cached_property
    def keeps_spaces(self) -> bool:
        """Whether the tokens show where the spaces were, as WordPiece's do not."""
        return self.split("a (a") != self.split("a( a")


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
def load_subwords(definition: str) -> Subwords:
    return Subwords(definition)
