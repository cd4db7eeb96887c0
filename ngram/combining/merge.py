"""Adding models' counts together, which gives exactly the model of their joined text.

In: the contents of several models, or of one model and more text. Out: those of the sum.
The vocabularies are joined, the counts are added in the union of the tries, and the result is
smoothed again. Mixing uses the `join_` functions too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ngram.corpus.blocks import with_counts
from ngram.corpus.reading import Corpus
from ngram.corpus.text import Text, check_total
from ngram.counting.count import CountedCorpus, Job, WordLimits, count_locally
from ngram.errors import NgramError, notify, option, whole_number
from ngram.runtime.arrays import Float64s, Int32s, Integers
from ngram.runtime.memory import choose_budget
from ngram.runtime.workspace import Workspace
from ngram.smoothing.methods import request_of, smooth
from ngram.store.building.levels import union
from ngram.store.contents import Contents
from ngram.store.tables import Smoothing
from ngram.store.trie import Counts, index_type
from ngram.tokens.kept import (
    Batch,
    Fingerprints,
    KeptSentences,
    distinct,
    keep,
    sentence_fingerprints,
    token_hashes,
)
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, MARKERS, Vocabulary, choose_vocabulary
from ngram.tokens.words import SpacingHabits, add_variants, add_votes

_INSTEAD = "train on all the text together, or use mix"


def merge_contents(
    parts: Sequence[Contents], weights: Iterable[int] | None, threads: int
) -> Contents:
    times = [1] * len(parts) if weights is None else _checked(weights, len(parts))
    requests = [_request(part, "merging") for part in parts]
    if len(orders := {part.tables.trie.order for part in parts}) > 1:
        listed = " and ".join(map(str, sorted(orders)))
        raise NgramError(f"cannot merge models of orders {listed}; {_INSTEAD}")
    if len(set(requests)) > 1:
        listed = "; ".join(map(str, dict.fromkeys(requests)))
        raise NgramError(
            f"cannot merge models smoothed differently ({listed}); "
            "make them alike with model.smoothed(...), or use mix"
        )
    return _add([_counted(part, threads) for part in parts], times, requests[0], threads)


def _checked(weights: Iterable[int], models: int) -> list[int]:
    listed = list(weights) if isinstance(weights, Iterable) else [weights]
    if len(listed) != models or any(isinstance(each, float) and each % 1 for each in listed):
        raise NgramError(
            f"{option('weights')} says how many times each model's text counts, so give "
            f"{models} whole numbers, one for each model; for fractions, use mix"
        )
    return [whole_number("a weight", weight, 1, 1 << 62) for weight in listed]


def update_contents(
    old: Contents, corpus: Iterable[Text], counts: Iterable[int] | str | None, threads: int
) -> Contents:
    request = _request(old, "updating")
    if isinstance(corpus, Corpus) and corpus.split == "stanzas" and not old.tokenizer.newlines:
        raise NgramError(
            "this model was not trained on stanzas, so it has no token for a line break; "
            f"choose another {option('split')}, or train on all the text as stanzas"
        )
    order, budget, keeps = old.tables.trie.order, choose_budget(None, threads), bool(old.sentences)
    job = Job(order, old.tokenizer, WordLimits(), budget, keep_sentences=keeps)
    new = count_locally(with_counts(corpus, counts), job)
    return _add([_counted(old, threads), new], [1, 1], request, threads)


def _counted(part: Contents, threads: int) -> CountedCorpus:
    counts = part.counted("merging", threads)
    return CountedCorpus(part.tokenizer, part.vocabulary, counts, part.fingerprints, part.sentences)


def _request(contents: Contents, purpose: str) -> Smoothing:
    """The smoothing that the model was asked for, if more text can be added to it exactly."""
    contents.refuse_ensemble(purpose)
    contents.refuse_list(purpose)
    vocabulary, smoothing = contents.vocabulary, contents.smoothing
    word_counts = contents.counts_for(purpose)[contents.tables.trie.level(1)]
    # The first file format did not record a limit, but its effects show.
    if vocabulary.limited or vocabulary.folded or not word_counts[EOS:].all():
        raise NgramError(
            f"{purpose} cannot be exact for a model trained with {option('min_count')} or "
            f"{option('vocabulary')}, as the words left out are not kept; {_INSTEAD}"
        )
    if smoothing.tuned:
        raise NgramError(
            f"{purpose} cannot be exact for a model tuned on dev text, which it does not hold; "
            f"undo the tuning with model.smoothed(), {_INSTEAD}"
        )
    if smoothing.auto is None:
        raise NgramError(
            f"{purpose} must know whether epsilon was given or estimated, which this older file "
            'does not say; set it with model.smoothed(epsilon=...), a number or "auto"'
        )
    return request_of(smoothing)


def _add(
    parts: Sequence[CountedCorpus], weights: list[int], request: Smoothing, threads: int
) -> Contents:
    word_counts, rules, tokens = [], [], 0
    for part, weight in zip(parts, weights, strict=True):
        counts = part.counts.values[part.counts.trie.level(1)].astype(np.int64)
        # As in training, the total includes each sentence's <s>, which has no count.
        tokens += weight * int(counts.sum() + counts[EOS])
        word_counts.append(weight * counts)
        rules.append((_repeated(part.tokenizer, weight), part.vocabulary))
    check_total(tokens)
    tokenizer, words = join_tokenizers(rules, "merge")
    vocabulary, columns = join_vocabularies(words, word_counts)
    trie, moved = union([part.counts.trie for part in parts], columns, len(vocabulary), threads)
    sums = np.zeros(trie.size, index_type(tokens))
    for part, weight in zip(parts, weights, strict=True):
        sums[moved.pop(0)] += np.multiply(part.counts.values, weight, dtype=sums.dtype)
    tables, smoothing = smooth(Counts.of(trie, sums), request, Workspace(threads))
    fingerprints = join_fingerprints([part.fingerprints for part in parts], columns, trie.width)
    kept = [part.sentences for part in parts]
    sentences = join_sentences(kept, columns, weights, tokenizer, vocabulary)
    return Contents(tokenizer, vocabulary, smoothing, tables, sums, fingerprints, sentences)


def join_tokenizers(
    parts: Sequence[tuple[Tokenizer, Sequence[str]]], verb: str
) -> tuple[Tokenizer, list[list[str]]]:
    """Given each model's tokenizer and words, return the joint tokenizer and its spelling of them.

    A bare symbol stands for its commonest variant, which may be another in the joined text.
    """
    tokenizers = [tokenizer for tokenizer, _ in parts]
    for name in "name", "lowercase", "punctuation", "newlines", "definition":
        values = list(dict.fromkeys(getattr(tokenizer, name) for tokenizer in tokenizers))
        if len(values) > 1:
            setting = "tokenizer" if name == "name" else name
            raise NgramError(
                f"cannot {verb} models that split text differently ({option(setting)} is "
                f"{values[0]!r:.30} in one and {values[1]!r:.30} in another); "
                "train or load them with the same options"
            )
    if (token := newer_token(parts)) is not None:
        raise NgramError(
            f"cannot {verb} these models, as one was saved by an earlier ngram, whose rules "
            f"have no such token as {token!r:.40}; train that one again, update it with "
            "the other's text, or use mix"
        )
    revision = min(tokenizer.revision for tokenizer in tokenizers)
    oldest = [tokenizer for tokenizer in tokenizers if tokenizer.revision == revision]
    joint = replace(
        oldest[0],
        spacing=add_votes(tokenizer.spacing for tokenizer in oldest),
        variants=add_variants(tokenizer.variants or () for tokenizer in oldest),
    )

    def respelled(tokenizer: Tokenizer, tokens: Sequence[str]) -> list[str]:
        usual = SpacingHabits(tokenizer.variants or ()).usual if joint.kind.habits else {}
        return joint.kind.resolved(list(map(usual.get, tokens, tokens)))

    return joint, [respelled(*part) for part in parts]


def _repeated(tokenizer: Tokenizer, times: int) -> Tokenizer:
    """What the tokenizer would have learned from its text, repeated that many times."""
    spacing = tuple((name, one * times, other * times) for name, one, other in tokenizer.spacing)
    variants = tuple((variant, count * times) for variant, count in tokenizer.variants or ())
    return replace(tokenizer, spacing=spacing, variants=variants)


def newer_token(parts: Sequence[tuple[Tokenizer, Sequence[str]]]) -> str | None:
    """A token of one of the models that the rules of the oldest could not have made."""
    oldest = min((tokenizer for tokenizer, _ in parts), key=lambda each: each.revision)
    for tokenizer, tokens in parts:
        if tokenizer.name == oldest.name and type(tokenizer.kind) is not type(oldest.kind):
            for word in tokens[len(MARKERS) :]:
                if not word.isalnum() and not word.isspace() and oldest.tokens(word) != [word]:
                    return word
    return None


def join_vocabularies(
    vocabularies: Sequence[Sequence[str]], frequencies: Iterable[Integers | Float64s]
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


def join_fingerprints(
    parts: Sequence[Fingerprints | None], columns: Sequence[Int32s], width: int
) -> Fingerprints | None:
    """`columns` has, for each part, the new column of each of its words."""
    digests, kept_words, reveals_folded = [], {}, False
    for part, moved in zip(parts, columns, strict=True):
        if part is None:
            return None
        digests.append(part.digests)
        reveals_folded |= part.reveals_folded
        for old in part.kept_words:
            kept = np.zeros(width, np.bool_)
            kept[moved] = old
            kept_words[kept.tobytes()] = kept  # parts with the same words need only one
    return Fingerprints(
        distinct(np.concatenate(digests)), tuple(kept_words.values()), reveals_folded
    )


def join_sentences(
    parts: Sequence[KeptSentences | None],
    columns: Sequence[Int32s],
    weights: Sequence[float],
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
) -> KeptSentences | None:
    """Each part's counts are multiplied by its weight.

    If one part has no sentences then none are kept, or the model would write only like the others.
    """
    hashes, batches = token_hashes(tokenizer.kind.plain(list(vocabulary))), []
    for part, moved, weight in zip(parts, columns, weights, strict=True):
        if weight:
            if part is None:
                if any(each is not None for each in parts):
                    notify(
                        "One of the models keeps no sentences, so the result keeps none, and "
                        "its samples will read worse. Train that model again to keep them."
                    )
                return None
            ids, counts = moved[part.ids], np.ceil(part.counts * weight).astype(np.int64)
            batches.append(Batch.of(ids, sentence_fingerprints(ids, hashes), counts))
    return keep(batches).kept
