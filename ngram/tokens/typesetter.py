"""Writing many sampled sentences in one go."""

from itertools import repeat

import numpy as np

from ngram.runtime.arrays import Bytes, Flags, Int32s, Int64s
from ngram.runtime.jit import ahead, at, lean_kernel, prefetch
from ngram.tokens.detokenizer import detokenize, joined, may_drop, signed_tokens
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import Vocabulary

_SEPARATOR = "\r"
_SPACE_BYTE, _SEPARATOR_BYTE = b" \r"
# Forms are copied this many bytes at a time, which costs less than finding where most of them end.
_STRIDE = 16


class Typesetter:
    """Gives what `detokenize` would, and hands only the awkward sentences to it."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: Vocabulary) -> None:
        self._tokenizer, self._vocabulary = tokenizer, vocabulary
        signed = map(signed_tokens(tokenizer.spacing).__getitem__, vocabulary)
        forms = vocabulary if tokenizer.name == "whitespace" else signed
        spelled = [f"{form} ".encode("utf-8", "surrogatepass") for form in forms]
        self._is_awkward = np.fromiter(map(self._needs_care, vocabulary), np.bool_)
        self._spellings = np.frombuffer(b"".join([*spelled, bytes(_STRIDE)]), np.uint8)
        self._sizes = np.fromiter(map(len, spelled), np.int64)
        self._starts = self._sizes.cumsum() - self._sizes

    def texts(self, words: Int32s, offsets: Int64s) -> list[str]:
        is_awkward = np.zeros(len(offsets) - 1, np.bool_)
        is_awkward[offsets.searchsorted(np.flatnonzero(self._is_awkward[words]), "right") - 1] = (
            True
        )
        text = np.empty(self._sizes.take(words).sum() + 2 * len(offsets) + _STRIDE, np.uint8)
        size = _spell(words, offsets, is_awkward, self._spellings, self._starts, self._sizes, text)
        whole = joined(self._tokenizer, [str(text[:size].data, "utf-8", "surrogatepass")])
        texts = list(map(str.strip, whole.split(_SEPARATOR)[:-1], repeat(" ")))
        if is_awkward.any():
            tokens, bounds = self._vocabulary.spell(words), offsets.tolist()
            for i in np.flatnonzero(is_awkward).tolist():
                texts[i] = detokenize(self._tokenizer, tokens[bounds[i] : bounds[i + 1]])
        return texts

    def _needs_care(self, token: str) -> bool:
        spaced = self._tokenizer.name in ("words", "whitespace")
        return not spaced or may_drop(self._tokenizer, token) or " " in token or _SEPARATOR in token


@lean_kernel
def _spell(
    words: Int32s,
    offsets: Int64s,
    is_awkward: Flags,
    spellings: Bytes,
    starts: Int64s,
    sizes: Int64s,
    text: Bytes,
) -> int:
    size = 0
    for sentence in range(len(is_awkward)):
        for i in range(offsets[sentence], 0 if is_awkward[sentence] else offsets[sentence + 1]):
            prefetch(spellings, starts[at(ahead(words, i))])
            start, length = starts[at(words[i])], sizes[at(words[i])]
            for done in range(0, length, _STRIDE):
                for j in range(_STRIDE):
                    text[at(size + done + j)] = spellings[at(start + done + j)]
            size += length
        text[size], text[size + 1] = _SEPARATOR_BYTE, _SPACE_BYTE
        size += 2
    return size
