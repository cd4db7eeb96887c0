import random

import numpy as np
import pytest

import ngram
from ngram.tokens.kept import RepeatFilter
from ngram.tokens.vocabulary import BOS, EOS


@pytest.mark.parametrize("capacity", [None, 40])
def test_the_first_of_each_sentence_is_kept(capacity):
    rng, seen, repeats = random.Random(1), set(), RepeatFilter(capacity)
    for _ in range(60):
        block = [
            (BOS, *rng.choices(range(3, 8), k=rng.randint(1, 4)), EOS)
            for _ in range(rng.randint(0, 20))
        ]
        new = [sentence for sentence in dict.fromkeys(block) if sentence not in seen]
        seen.update(block)
        ids = np.array([token for sentence in block for token in sentence], np.int32)
        assert repeats.new_sentences(ids).tolist() == [token for each in new for token in each]


def test_distinct_gives_the_model_of_the_text_without_repeats(tmp_path, story, small_chunks):
    once = list(dict.fromkeys(" ".join(sentence.lower().split()) for sentence in story))
    repeated = [*once, *map(str.upper, once[:99]), *once[::-1]]
    options = {"tokenizer": "whitespace", "lowercase": True, "min_count": 2}
    ngram.train(once, **options).save(tmp_path / "a")
    ngram.train(repeated, distinct=True, **options).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_cluster_is_refused():
    with pytest.raises(ngram.NgramError, match="drop distinct"):
        ngram.train(["a"], distinct=True, client=object())
