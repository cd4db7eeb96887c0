"""Keeping out the dev text that would ruin a model: copies of the training text, and foreign text.

Logs and names repeat by nature, so a sentence seen before proves nothing. But by Good and Turing's
estimate, fresh text of any kind meets 2 N2 n-grams of count 1 for every N1 that were never seen,
where Nr n-grams have count r. Copied text meets the first kind only.
"""

import math

import numpy as np

from ngram.errors import NgramError, option
from ngram.runtime.arrays import Int64s, Integers
from ngram.runtime.parallel import chunks
from ngram.runtime.spill import Sliceable
from ngram.smoothing.tuning.visits import longest_matches
from ngram.store.access import ABSENT
from ngram.store.counts import Counts
from ngram.store.trie import Trie
from ngram.tokens.ids import IdStream
from ngram.tokens.vocabulary import BOS, EOS, UNK

# Fresh dev text may be this much more familiar than the estimate.
_SLACK = 1.5
# Nats of evidence that it is more familiar still, before any is left out.
_EVIDENCE = 5.0
# With a smaller share left, the rest is likely to be scraps of the same copy.
_LEAST_LEFT = 0.25
# Fewer words than this say nothing of a text's language, and cannot overcome tuning's prior.
_LEAST_WORDS = 20


def screened(counts: Counts, dev: IdStream) -> IdStream:
    """A user's dev text, less what was copied from the training text."""
    trie = counts.trie
    _refuse_foreign(trie, counts.values, dev)
    entries = longest_matches(trie, np.maximum(dev.ids, UNK))[1]
    is_seen = entries != ABSENT
    if trie.order == 1:  # new words are all that shows text to be fresh, even if <unk> has a count
        is_seen &= dev.ids >= UNK
    return _without_leaks(trie, counts.stored, dev, np.where(is_seen, counts.at(entries), 0))


def _refuse_foreign(trie: Trie, counts: Integers, dev: IdStream) -> None:
    """Refuse text with under half of the known words that fresh text would have."""
    words, seen = dev.ids[(dev.ids != BOS) & (dev.ids != EOS)], counts[trie.level(1)]
    repeated = seen[EOS + 1 :][seen[EOS + 1 :] > 1].sum()
    due = len(words) * repeated / max(seen[EOS + 1 :].sum() + seen[UNK], 1)
    if due >= _LEAST_WORDS and (known := np.count_nonzero(words >= UNK)) < due / 2:
        raise NgramError(
            f"{1 - known / len(words):.0%} of the words in {option('dev')} are unknown, and tuning "
            "on it would ruin the model; give text of the training text's language and form, "
            f"or drop {option('dev')}"
        )


def _without_leaks(trie: Trie, counts: Sliceable, dev: IdStream, met: Int64s) -> IdStream:
    """Drop the most familiar sentences, until the rest is as new as fresh text would be.

    `met` has the training count of the longest n-gram that ends at each id.
    """
    once, never = (
        np.add.reduceat((met == count) & (dev.ids != BOS), dev.offsets[:-1]) for count in (1, 0)
    )
    odds = _expected_odds(trie, counts)
    # One repeated word shows in `order` n-grams, which are one piece of evidence.
    if _evidence(int(once.sum()), int(never.sum()), odds * _SLACK) < _EVIDENCE * trie.order:
        return dev
    # Low odds are raised halfway to even: a copy cut at other places has new n-grams at each cut.
    suspects = np.flatnonzero(once > max(odds, math.sqrt(odds)) * never)
    suspects = suspects[np.argsort(-once[suspects] / (never[suspects] + 1), kind="stable")]
    excess = once - odds * never
    needed = excess.sum() - np.cumsum(excess[suspects]) + excess[suspects] > 0
    is_kept, lengths = np.ones(len(once), np.bool_), np.diff(dev.offsets)
    is_kept[suspects[needed]] = False
    if not never[is_kept].any() or lengths[is_kept].sum() < _LEAST_LEFT * len(dev.ids):
        raise NgramError(
            f"{option('dev')} repeats the training text, and tuning on it would ruin the model; "
            f"take those sentences out of the training text, or drop {option('dev')}"
        )
    return IdStream(dev.ids[is_kept.repeat(lengths)], np.append(0, lengths[is_kept].cumsum()))


def _expected_odds(trie: Trie, counts: Sliceable) -> float:
    """2 N2 / N1, of the longest n-grams and the shorter ones that begin a sentence."""
    spans = [trie.level(trie.order), *list(trie.sentence_openings())[1:]]
    ones, twos = (
        sum(int((counts[part] == count).sum()) for span in spans for part in chunks(span))
        for count in (1, 2)
    )
    return (2 * twos + 1) / (ones + 1)


def _evidence(once: int, never: int, odds: float) -> float:
    """The log-likelihood ratio of the odds that were met to those expected, if they are higher."""
    if once <= odds * never:
        return 0.0
    unit = (once + never) / (1 + odds)
    return sum(n * math.log(n / due) for n, due in ((once, odds * unit), (never, unit)) if n)
