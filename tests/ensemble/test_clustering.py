import math
import random
from collections import Counter
from itertools import pairwise

import pytest

import ngram
from ngram.ensemble.clustering import Clustering, read_bigrams
from tests.oracle import BOS, EOS, random_corpus


def clustered(corpus, size):
    model = ngram.train(corpus, 2)
    bigrams = read_bigrams(model._contents.counted("a test"))
    clustering = Clustering(size, len(model.vocabulary))
    for _ in range(10):
        list(clustering.improve(bigrams))
    return dict(zip(model.vocabulary, clustering.classes(bigrams).tolist(), strict=True))


def likelihood(corpus, classes):
    pairs = Counter(
        (classes[a], classes[b]) for words in corpus for a, b in pairwise([BOS, *words, EOS])
    )
    totals = Counter(classes[word] for words in corpus for word in words)
    return sum(n * math.log(n) for n in pairs.values()) - 2 * sum(
        n * math.log(n) for n in totals.values()
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_single_move_makes_the_text_likelier(seed):
    corpus = random_corpus(seed, "abcdefghij", 150)
    classes = clustered(corpus, 7)
    best = likelihood(corpus, classes)
    for word in "abcdefghij":
        for other in range(3, 7):
            assert likelihood(corpus, classes | {word: other}) <= best + 1e-5


def test_parts_of_speech_are_found():
    rng, kinds = random.Random(0), ["a the my", "cat dog hen fox", "ran sat ate"]
    corpus = [[rng.choice(kind.split()) for kind in kinds] for _ in range(200)]
    classes = clustered([*corpus, ["the", "yak"]], 6)
    assert sorted(sorted({classes[word] for word in kind.split()}) for kind in kinds) == [
        [3],
        [4],
        [5],
    ]
    assert classes["yak"] == classes["<unk>"]
