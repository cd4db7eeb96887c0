"""What several models have between them: their words, n-grams, spacing and sentences."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace

import numpy as np

from ngram.errors import NgramError
from ngram.runtime.arrays import Float64s, Int32s, Int64s
from ngram.store.assembly import Level, arrange, check_entries, stack
from ngram.store.contents import Contents
from ngram.store.trie import Trie
from ngram.tokens.fingerprints import distinct
from ngram.tokens.spacing import Votes, tally_spacing
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import Vocabulary, choose_vocabulary


def join_vocabularies(
    vocabularies: Sequence[Vocabulary], frequencies: Iterable[Int32s | Float64s]
) -> tuple[Vocabulary, list[Int32s]]:
    """Order all the words by their summed frequencies. Also return each old column's new one."""
    numbers: dict[str, int] = {}
    numbered = [
        np.array([numbers.setdefault(word, len(numbers)) for word in vocabulary])
        for vocabulary in vocabularies
    ]
    sums = np.zeros(len(numbers))
    for places, frequency in zip(numbered, frequencies, strict=True):
        sums[places] += frequency
    ranks = np.unique(sums, return_inverse=True)[1]
    vocabulary, columns = choose_vocabulary(list(numbers), ranks, np.ones(len(sums), np.bool_))
    return vocabulary, [columns[places] for places in numbered]


def join_tries(
    tries: Sequence[Trie], columns: Sequence[Int32s], width: int, threads: int
) -> tuple[Trie, list[Int32s]]:
    """Return the trie of all their n-grams, and for each of them the new entry of every old one."""
    check_entries(max(len(trie.words) for trie in tries))
    levels = [Level.of_words(width)]
    # Places within a level until the last loop, which makes them entries.
    moved = [np.zeros(len(trie.words), np.int32) for trie in tries]
    for trie, places, column in zip(tries, moved, columns, strict=True):
        places[trie.level(1)] = column
    for k in range(2, max(trie.order for trie in tries) + 1):
        deep = [each for each in zip(tries, moved, columns, strict=True) if each[0].order >= k]
        parents = [at[trie.level(k - 1)][Level.of_trie(trie, k).parents()] for trie, at, _ in deep]
        words = [column[trie.words[trie.level(k)]] for trie, _, column in deep]
        rows = len(levels[-1].words)
        level, sources = arrange(np.concatenate(parents), np.concatenate(words), rows, threads)
        firsts = level.firsts()
        levels.append(level.select(firsts))
        found = np.empty_like(sources)
        found[sources] = np.cumsum(firsts, dtype=np.int32) - 1
        for (trie, places, _), size in zip(deep, map(len, words), strict=True):
            places[trie.level(k)], found = found[:size], found[size:]
    union = stack(levels, threads)
    for trie, places in zip(tries, moved, strict=True):
        for k in range(1, trie.order + 1):
            places[trie.level(k)] += union.level(k).start
    return union, moved


def join_tokenizers(tokenizers: Sequence[Tokenizer], verb: str) -> Tokenizer:
    """The tokenizer that they all are, with the spacing that they have learned together."""
    for name in (field.name for field in fields(Tokenizer) if field.name != "spacing"):
        values = list(dict.fromkeys(getattr(tokenizer, name) for tokenizer in tokenizers))
        if len(values) > 1:
            setting = "tokenizer" if name == "name" else name
            raise NgramError(
                f"cannot {verb} models that split text differently ({setting} is "
                f"{values[0]!r:.30} in one and {values[1]!r:.30} in another); "
                "train or load them with the same options"
            )
    votes = Votes()
    for tokenizer in tokenizers:
        for symbol, left, right in tokenizer.spacing:
            votes.update({(symbol, "left"): left, (symbol, "right"): right})
    return replace(tokenizers[0], spacing=tally_spacing(votes))


def join_fingerprints(models: Sequence[Contents]) -> Int64s | None:
    known = [model.fingerprints for model in models if model.fingerprints is not None]
    return distinct(np.concatenate(known)) if len(known) == len(models) else None
