"""Models past 2^31 tokens, counts or n-grams, tried on small data."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.runtime.workspace import Spill
from ngram.store.tables import Tables
from ngram.store.trie import Trie


@pytest.fixture(scope="module")
def models(story, tmp_path_factory):
    """One model in 32-bit arrays, and in 64-bit ones that have been through a file."""
    path = tmp_path_factory.mktemp("wide") / "wide.ngram"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngram.store.trie.MAX_SIZE", 100)
        patch.setattr("ngram.runtime.memory.MAX_SIZE", 5_000)
        ngram.train(story[:200]).save(path)
    wide = ngram.load(path)
    assert wide.word_counts.dtype == wide._contents.tables.trie.first.dtype == np.int64
    return ngram.train(story[:200]), wide


QUERIES = {
    "score": lambda model: model.score("The baker looked at the zebra."),
    "score_many": lambda model: model.score_many(["The cat", "the sea"] * 9).tolist(),
    "distribution": lambda model: model.distribution("The baker").tolist(),
    "counts": lambda model: (model.contexts(3), model.counts(3).toarray().tolist()),
    "predict": lambda model: model.predict("The", prefix="b"),
    "complete": lambda model: model.complete("The", min_words=6),
    "complete raw": lambda model: model.complete("The", min_words=6, raw=True),
    "fill": lambda model: model.fill("The ___ looked at the ___."),
    "sample": lambda model: model.sample(20, seed=1, top_k=5),
    "smoothed": lambda model: model.smoothed("katz").score("The cat"),
    "pruned": lambda model: model.pruned(min_counts=2).distribution("The baker").tolist(),
}


@pytest.mark.parametrize("query", QUERIES)
def test_wide_arrays_give_the_same_answers(models, query):
    narrow, wide = map(QUERIES[query], models)
    assert wide == narrow


def test_a_wide_model_exports_the_same_arpa(models, tmp_path):
    for model, name in zip(models, ["narrow.arpa", "wide.arpa"], strict=True):
        model.save(tmp_path / name)
    assert (tmp_path / "wide.arpa").read_bytes() == (tmp_path / "narrow.arpa").read_bytes()


def test_counts_past_32_bits_are_ranked_and_sampled_as_their_ratios(models):
    narrow, wide = models
    scaled = ngram.Model(replace(wide._contents, counts=wide._contents.counts << 32))
    assert scaled.complete("The", k=5, raw=True) == narrow.complete("The", k=5, raw=True)
    # The default also asks how often a sample was seen, which scaling changes.
    options = {"seed": 1, "top_k": 5, "raw": True}
    assert scaled.sample(20, **options) == narrow.sample(20, **options)


@pytest.mark.skipif(sys.platform == "win32", reason="needs sparse files")
@pytest.mark.parametrize("gap", [1 << 31, 1 << 32])
def test_entries_numbered_past_32_bits(models, gap):
    # The gap is a hole in the files, taken up by bigrams after <unk>, which no query here reaches.
    narrow, contents = models[0], models[1]._contents
    trie, logprobs, backoffs = contents.tables
    cut = int(trie.levels[2])

    def renumbered(entries):
        return entries + gap * (entries >= cut)

    def spread(array):
        holed = Spill(array.dtype, len(array) + gap)
        holed[:cut], holed[cut + gap :] = array[:cut], array[cut:]
        return holed.mapped()

    first, levels = renumbered(trie.first), np.append(trie.levels[:3], trie.levels[3:] + gap)
    first[1] = cut
    levels.flags.writeable = False
    huge = Trie(levels, spread(trie.words), spread(renumbered(trie.links)), spread(first))
    model = ngram.Model(replace(contents, tables=Tables(huge, spread(logprobs), spread(backoffs))))
    text = "The baker looked at the sea."
    assert model.start("The baker") > gap
    assert model.score(text) == model.score_many([text])[0] == narrow.score(text)
    assert model.explain(text) == narrow.explain(text)
    assert model.prob("looked", "The baker") == narrow.prob("looked", "The baker")
    assert model.distribution("The baker") == approx(narrow.distribution("The baker"))
    assert model.fill("The baker ___ at", choices=["looked"]) == narrow.fill(
        "The baker ___ at", choices=["looked"]
    )
