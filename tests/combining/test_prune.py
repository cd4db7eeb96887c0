import math

import pytest
from pytest import approx

import ngram
from tests.arpa_oracle import exported, imported, random_arpa, totals
from tests.oracle import BACKING_OFF, Oracle, random_corpus

CORPUS = random_corpus(0, sentences=60)
COUNTS = Oracle(CORPUS, 4).counts


def train(**options):
    return ngram.train(CORPUS, 4, tokenizer="whitespace", **options)


@pytest.mark.parametrize("smoothing", ["mle", "add-epsilon"])
def test_a_model_that_does_not_back_off_is_refused(smoothing):
    with pytest.raises(ngram.NgramError, match=f"{smoothing} does not back off"):
        train(smoothing=smoothing).pruned(min_counts=2)
    with pytest.raises(ngram.NgramError, match=f"{smoothing} does not back off"):
        train(smoothing=smoothing, prune_below=2)


@pytest.mark.parametrize("smoothing", BACKING_OFF)
@pytest.mark.parametrize("how", [{"size": 8}, {"size": 61}, {"min_counts": 2}], ids=str)
def test_what_stays_keeps_its_probability_and_contexts_their_total(
    tmp_path, small_chunks, smoothing, how
):
    model = train(smoothing=smoothing)
    pruned = model.pruned(**how)
    before, after = exported(tmp_path, model), exported(tmp_path, pruned)
    assert "size" not in how or sum(pruned.sizes) == how["size"]
    assert all(
        gram[1:] in after.probs and gram[:-1] in after.probs for gram in after.probs if gram[1:]
    )
    assert after.probs == approx({gram: before.probs[gram] for gram in after.probs}, rel=1e-5)
    if model.smoothing.normalised:
        assert {round(total, 5) for total in totals(pruned)} == {1}
    else:
        assert after.backoffs == {gram: before.backoffs[gram] for gram in after.backoffs}


@pytest.mark.parametrize(("given", "least"), [(3, [0, 3, 3, 3]), ([1, 1, 2], [0, 1, 2, 2])])
def test_min_counts(tmp_path, given, least):
    kept = exported(tmp_path, train().pruned(min_counts=given)).probs
    expected = {gram for gram, count in COUNTS.items() if count >= least[len(gram) - 1]}
    assert set(kept) == expected | {("<unk>",), ("<s>",)}


def test_size_keeps_what_matters_most(tmp_path):
    full, kept = exported(tmp_path, train()), exported(tmp_path, train().pruned(size=50)).probs

    def worth(gram):
        lower = full.backoffs[gram[:-1]] * full.probs[gram[1:]]
        own = (COUNTS[gram] - 0.95) * math.log(full.probs[gram] / lower)
        return max([own, *(worth(other) for other in COUNTS if gram in (other[1:], other[:-1]))])

    worths = {gram: worth(gram) for gram in COUNTS if len(gram) > 1}
    least_kept = min(worth for gram, worth in worths.items() if gram in kept)
    assert least_kept >= max(worth for gram, worth in worths.items() if gram not in kept) - 1e-5


def test_a_model_without_counts(tmp_path, story):
    ngram.train(story).save(tmp_path / "harbour.arpa")
    model = ngram.load(tmp_path / "harbour.arpa")
    sizes = [len(model.vocabulary) + extra for extra in (0, 300, 1_000, 10**9)]
    perplexities = [model.pruned(size=size).evaluate(story).perplexity for size in sizes]
    assert perplexities == sorted(set(perplexities), reverse=True)
    assert perplexities[-1] == model.evaluate(story).perplexity

    gappy = ngram.mix([imported(tmp_path, random_arpa(1, 4, keep=0.1))[0]]).pruned(size=40)
    assert sum(gappy.sizes) == 40
    assert {round(total, 5) for total in totals(gappy)} == {1}


def test_a_pruned_model_is_saved_and_writes_but_has_no_counts(harbour, story, tmp_path):
    harbour.pruned(min_counts=2, size=1_500).save(tmp_path / "small.ngram")
    small = ngram.load(tmp_path / "small.ngram")
    assert small.smoothing.pruned
    assert sum(small.sizes) == 1_500
    assert not any(map(harbour.is_copy, small.sample(5, seed=1, novel=True)))
    with pytest.raises(ngram.NgramError, match="needs counts"):
        small.updated(story)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({}, "min_counts or size"),
        ({"size": 7}, "the 8 unigrams"),
        ({"size": 0.5}, "whole number"),
        ({"min_counts": [2, 2]}, "starting at 1"),
        ({"min_counts": [1, 3, 2]}, "never falling"),
        ({"min_counts": [1] * 5}, "at most the order"),
        ({"min_counts": "2"}, "whole number"),
    ],
)
def test_bad_options(how, message):
    with pytest.raises(ngram.NgramError, match=message):
        train().pruned(**how)
