"""From a corpus to a model, stage by stage."""

from collections.abc import Callable, Iterable

from ngram.contents import Contents
from ngram.counting.count import count_ngrams
from ngram.counting.trie import MAX_ORDER
from ngram.errors import NgramError, whole_number
from ngram.model import Model
from ngram.parallel import thread_count
from ngram.smoothing.methods import Epsilon, choose_smoothing, smooth
from ngram.text.corpus import Corpus
from ngram.text.indexing import index_corpus
from ngram.text.tokenizer import Text, Tokenizer


def train(
    corpus: Iterable[Text],
    order: int = 3,
    *,
    smoothing: str | None = None,
    epsilon: Epsilon = None,
    tokenizer: str = "words",
    lowercase: bool = False,
    punctuation: bool = True,
    min_count: int = 1,
    vocabulary: Iterable[str] | None = None,
    dev: Iterable[Text] | None = None,
    ensemble: bool = False,
    threads: int | None = None,
    progress: Callable[[str, float], object] | None = None,
) -> Model:
    """Train a model on `ngram.read(...)`, or on sentences given as strings or token lists.

    Args:
        order: The n of n-gram: order 3 conditions on two words.
        smoothing: "kneser-ney" (the default), "absolute", "witten-bell", "katz", "stupid-backoff",
            "add-epsilon" or "mle".
        epsilon: What add-epsilon adds to each count, or "auto". Giving it selects add-epsilon.
        tokenizer: "words", "whitespace", "chars", "nltk", or "hf:FILE" for a tokenizer.json.
        lowercase: Lower the case of all text, now and in every query.
        punctuation: If False, drop punctuation tokens, now and in every query.
        min_count: Count words seen fewer times as <unk>.
        vocabulary: Count every word outside this list as <unk>.
        dev: Held-out text to tune the discounts, and an ensemble's weights, on.
        ensemble: Add models over word classes, which predict better.
        threads: By default, one a core. The model does not depend on it.
        progress: Called with what is being done and the share of the work finished.
    """
    order = whole_number("order", order, 1, MAX_ORDER)
    min_count = whole_number("min_count", min_count, 1)
    method, threads = choose_smoothing(smoothing, epsilon), thread_count(threads)
    stanzas = isinstance(corpus, Corpus) and corpus.split == "stanzas"
    splitter = Tokenizer(tokenizer, bool(lowercase), bool(punctuation), newlines=stanzas)
    if isinstance(vocabulary, str):
        raise NgramError("vocabulary must be a list of words, not one string; split it first")
    allowed = None if vocabulary is None else splitter.tokens(vocabulary)

    def report(stage: str, step: int) -> None:
        if progress:
            progress(stage, step / (order + 2))

    text = index_corpus(
        corpus, splitter, min_count, allowed, threads, lambda n: report(f"Read {n:,} sentences", 1)
    )
    if ensemble or dev is not None:
        from ngram.ensemble.training import train_tuned

        return Model(train_tuned(text, order, method, dev, bool(ensemble), threads, progress))
    splitter, words, ids, fingerprints = text
    del text
    trie, counts = count_ngrams(
        ids, len(words), order, threads, lambda k: report(f"Counting {k}-grams", k)
    )
    del ids
    report("Smoothing", order + 1)
    tables, method = smooth(trie, counts, method, threads)
    return Model(Contents(splitter, words, method, tables, counts, fingerprints))
