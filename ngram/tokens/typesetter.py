"""Writing sampled sentences straight from their ids."""

from itertools import pairwise

import numpy as np

from ngram.runtime.arrays import Int32s, Int64s
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import Vocabulary
from ngram.tokens.writing.writer import COMPLETE, DROP, Spelled, Writer

# Up to this many words, a set finds the new ones sooner than NumPy does.
_FEW = 200


class Typesetter:
    """Gives what `detokenize` would. It learns words as they come, and threads may share it.

    Sentence i is words[offsets[i]:offsets[i + 1]], without markers.
    """

    def __init__(self, tokenizer: Tokenizer, vocabulary: Vocabulary) -> None:
        self._kind, self._vocabulary = tokenizer.kind, vocabulary
        style = tokenizer.kind.style
        self._writer = Writer(style) if style else None
        self._rows = np.zeros(len(vocabulary), np.int32)
        """Each word's row in the writer, or 0 until it is learned."""

    def texts(self, words: Int32s, offsets: Int64s, balance: bool = False) -> list[str]:
        return self._write(words, offsets, COMPLETE if balance else DROP)[0]

    def balanced(self, words: Int32s, offsets: Int64s) -> Spelled:
        """The texts with `balance`, and what it took to balance each."""
        texts, report = self._write(words, offsets, COMPLETE)
        return Spelled(texts, report[1, 1:], report[2, 1:])

    def _write(self, words: Int32s, offsets: Int64s, strays: int) -> tuple[list[str], Int64s]:
        if self._writer is None:
            return self._write_each(words, offsets, strays)
        while not (written := self._writer.write(self._rows.take(words), offsets, strays)):
            missing = words[self._rows.take(words) == 0]
            new = list({*missing.tolist()}) if len(missing) < _FEW else np.unique(missing).tolist()
            rows = self._writer.learn(map(self._vocabulary.__getitem__, new))
            self._rows[new] = np.arange(rows.start, rows.stop)
        return written

    def _write_each(self, words: Int32s, offsets: Int64s, strays: int) -> tuple[list[str], Int64s]:
        tokens = [self._vocabulary[word] for word in words.tolist()]
        texts, report = [], np.zeros((3, len(offsets)), np.int64)
        for i, (start, stop) in enumerate(pairwise(offsets.tolist()), 1):
            text, report[1, i], report[2, i] = self._kind.write(tokens[start:stop], 0, None, strays)
            texts.append(text)
        return texts, report
