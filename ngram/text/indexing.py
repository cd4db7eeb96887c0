"""A training corpus as a vocabulary and the columns of its tokens."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import accumulate, count
from typing import NamedTuple

import numpy as np

from ngram.arrays import Int32s, Int64s
from ngram.errors import NgramError
from ngram.parallel import parallel_map
from ngram.text.encoding import Stream, batches, encode
from ngram.text.fingerprints import distinct, sentence_fingerprints, token_hashes
from ngram.text.spacing import Votes, count_votes, tally_spacing
from ngram.text.tokenizer import Text, Tokenizer
from ngram.text.vocabulary import MARKERS, UNK, Vocabulary, choose_vocabulary


class IndexedCorpus(NamedTuple):
    tokenizer: Tokenizer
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
    # Words are numbered as threads meet them, each look-up being one step under the GIL. Their
    # columns are settled once all are counted.
    numbers: dict[str, int] = defaultdict(count().__next__)
    listed = [numbers[word] for word in (*MARKERS, *(allowed or ()))]

    def number(batch: list[Text]) -> tuple[Stream, Votes]:
        stream = encode(batch, tokenizer, numbers, keep_empty=False)
        np.maximum(stream.ids, UNK, out=stream.ids)
        return stream, count_votes(batch, tokenizer)

    streams, sentences, votes = [], 0, Votes()
    for stream, more_votes in parallel_map(number, batches(corpus, tokenizer), threads):
        streams.append(stream)
        votes.update(more_votes)
        sentences += len(stream.offsets) - 1
        on_sentences(sentences)
    if not sentences:
        raise NgramError("there is nothing to train on; give text with at least one word")

    words = list(numbers)
    counts = np.zeros(len(words), np.int64)
    for stream in streams:
        np.add.at(counts, stream.ids, 1)
    # A listed word that the text lacks stays, unless the user asked for a minimum.
    is_kept = counts >= (min_count if min_count > 1 else 0)
    if allowed is not None:
        is_kept &= np.isin(np.arange(len(words)), listed)
    vocabulary, columns = choose_vocabulary(words, counts, is_kept)

    hashes = token_hashes(words)
    starts = [0, *accumulate(len(stream.ids) for stream in streams)]
    ids = np.empty(starts[-1], np.int32)

    def finish(i: int) -> Int64s:
        columns.take(streams[i].ids, out=ids[starts[i] : starts[i + 1]], mode="clip")
        return sentence_fingerprints(streams[i], hashes)

    fingerprints = np.concatenate(list(parallel_map(finish, range(len(streams)), threads)))
    tokenizer = replace(tokenizer, spacing=tally_spacing(votes))
    return IndexedCorpus(tokenizer, vocabulary, ids, distinct(fingerprints))
