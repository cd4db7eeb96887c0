"""A training corpus as a vocabulary and the columns of its tokens."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ngram.corpus.blocks import lazy_blocks
from ngram.corpus.text import Text
from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.jit import at, lean_kernel
from ngram.runtime.parallel import parallel_map
from ngram.runtime.spill import GrowingArray, Sliceable
from ngram.tokens.census import WordLimits, settle_vocabulary, take_census
from ngram.tokens.fingerprints import (
    Fingerprints,
    distinct_of_parts,
    sentence_fingerprints,
    token_hashes,
)
from ngram.tokens.kept import Batch, Keeper, KeptSentences
from ngram.tokens.repeats import RepeatFilter
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, UNK, Vocabulary


class IndexedCorpus(NamedTuple):
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    ids: Sliceable
    """All the sentences end to end, each between <s> and </s>."""
    fingerprints: Fingerprints
    sentences: KeptSentences | None
    weights: Sliceable | None = None
    """How many times each of the ids counts, if the sentences came with counts."""


def index_corpus(
    corpus: Iterable[Text],
    tokenizer: Tokenizer,
    limits: WordLimits,
    threads: int,
    on_sentences: Callable[[int], object] = lambda sentences: None,
    capacity: int | None = None,
    distinct: bool = False,
    keep_sentences: bool = False,
) -> IndexedCorpus:
    """`capacity` is how many tokens, and how many sentences, may be held in memory."""
    numbered, weighted = GrowingArray(np.int32, capacity), GrowingArray(np.int64, capacity)

    def keep(ids: Int32s, weights: Int64s | None, sentences: int) -> None:
        numbered.append(ids)
        if weights is not None:
            weighted.append(weights)
        on_sentences(sentences)

    repeats = RepeatFilter(capacity) if distinct else None
    blocks = lazy_blocks(corpus, tokenizer.auto_split)
    census = take_census(blocks, tokenizer, threads, keep, repeats)
    tokenizer, vocabulary, columns = settle_vocabulary(census, tokenizer, limits)
    hashes = token_hashes(tokenizer.kind.plain(census.words), is_folded=columns == UNK)
    ids, keeper = numbered.values(), Keeper(len(vocabulary))
    weights = weighted.values() if weighted.parts else None

    def finish(part: slice) -> tuple[Int64s, Batch | None]:
        numbers = ids[part]
        fingerprints = sentence_fingerprints(numbers, hashes)
        _translate(numbers, columns)
        ids[part] = numbers
        if not keep_sentences:
            return fingerprints, None
        counts = None if weights is None else weights[part][numbers == EOS]
        return fingerprints, keeper.promising(Batch.of(numbers, fingerprints, counts))

    def finished() -> Iterator[Int64s]:
        for fingerprints, batch in parallel_map(finish, numbered.parts, threads):
            if batch is not None:
                keeper.add(batch)
            yield fingerprints

    digests = Fingerprints.of_training(distinct_of_parts(finished(), capacity), vocabulary)
    sentences = keeper.chosen().kept if keep_sentences else None
    return IndexedCorpus(tokenizer, vocabulary, ids, digests, sentences, weights)


@lean_kernel
def _translate(ids: Int32s, columns: Int32s) -> None:
    for i in range(len(ids)):
        ids[i] = columns[at(ids[i])]
