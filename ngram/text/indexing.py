"""A training corpus as a vocabulary and the columns of its tokens."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from ngram.arrays import Int32s, Int64s
from ngram.errors import NgramError
from ngram.parallel import parallel_do, parallel_map
from ngram.text.encoding import Stream, batches, encode
from ngram.text.fingerprints import distinct, sentence_fingerprints, token_hashes
from ngram.text.tokenizer import Text, Tokenizer
from ngram.text.vocabulary import MARKERS, UNK, Vocabulary, choose_vocabulary


class IndexedCorpus(NamedTuple):
    vocabulary: Vocabulary
    ids: Int32s
    """All the sentences end to end, each between <s> and </s>."""
    fingerprints: Int64s


def index_corpus(
    corpus: Iterable[Text],
    tokenizer: Tokenizer,
    min_count: int,
    allowed: Iterable[str] | None,
    threads: int,
    on_sentences: Callable[[int], None],
) -> IndexedCorpus:
    # Threads number the words as they meet them; columns are settled once all are counted.
    numbers = defaultdict(count(len(MARKERS)).__next__, {w: i for i, w in enumerate(MARKERS)})

    def number(batch: list[Text]) -> Stream:
        return encode(batch, tokenizer, numbers, keep_empty=False)

    streams, sentences = [], 0
    for stream in parallel_map(number, batches(corpus, tokenizer), threads):
        np.maximum(stream.ids, UNK, out=stream.ids)
        streams.append(stream)
        sentences += len(stream.offsets) - 1
        on_sentences(sentences)
    if not sentences:
        raise NgramError("there is nothing to train on; give text with at least one word")

    met = np.fromiter(numbers.values(), np.int64)
    size = int(met.max()) + 1  # threads that race for a new word can skip a number
    hashes, columns, totals = (
        np.zeros(size, np.int64),
        np.zeros(size, np.int32),
        np.zeros(size, int),
    )
    hashes[met] = token_hashes(numbers)
    prints = list(parallel_map(lambda part: sentence_fingerprints(part, hashes), streams, threads))
    for stream in streams:
        np.add.at(totals, stream.ids, 1)
    counts = dict(zip(numbers, totals[met].tolist(), strict=True))
    vocabulary = choose_vocabulary(counts, min_count, allowed)

    columns[met] = np.maximum([vocabulary.columns[word] for word in numbers], UNK)
    parallel_do(lambda part: columns.take(part.ids, out=part.ids), streams, threads)
    ids = np.concatenate([stream.ids for stream in streams])
    return IndexedCorpus(vocabulary, ids, distinct(np.concatenate(prints)))
