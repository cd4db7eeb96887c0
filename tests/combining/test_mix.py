import math

import numpy as np
import pytest
from pytest import approx

import ngram
from tests.arpa_oracle import exported, imported, random_arpa, totals
from tests.oracle import BOS, UNK, random_corpus


def train(seed, words, order, **options):
    return ngram.train(random_corpus(seed, words, 40), order, tokenizer="whitespace", **options)


@pytest.fixture
def parts(tmp_path, small_chunks):
    return [
        train(1, "abcde", 3),
        train(2, "fga", 2, epsilon=0.01),
        train(3, "bahijklmnopqrstuvwxyz", 1, min_count=9),
        train(4, "cb", 4, smoothing="katz"),
        imported(tmp_path, random_arpa(5, 3, "abq"))[0],
    ]


def spread(model, vocabulary, word, context, bos=False):
    """A model's probability of a word of a larger vocabulary."""
    if model.smoothing.epsilon is not None and not (context or bos):
        context = [UNK]  # a mixture's unigrams stand for the contexts that no part has seen
    probs = dict(zip(model.vocabulary, model.distribution(context, bos=bos), strict=True))
    lacking = len(vocabulary) - len(probs)
    share = probs[UNK] / max(model.vocabulary.folded, lacking + 1)
    return probs[UNK] - lacking * share if word == UNK else probs.get(word, share)


def test_every_ngram_of_any_part_gets_the_weighted_mean(parts, tmp_path):
    weights = [0.1, 0.3, 0.2, 0.15, 0.25]
    mixed = ngram.mix(parts, [10 * weight for weight in weights])
    assert mixed.smoothing.weights == approx(weights)
    listed = exported(tmp_path, mixed).probs
    assert set(listed) == {gram for part in parts for gram in exported(tmp_path, part).prefixes}
    for (*context, word), prob in listed.items():
        each = [spread(part, mixed.vocabulary, word, context) for part in parts]
        assert word == BOS or prob == approx(np.dot(weights, each), rel=1e-5)


def test_every_context_is_normalised(parts):
    for models in parts, parts[3:], parts[4:]:
        assert {round(total, 5) for total in totals(ngram.mix(models))} == {1}


def test_a_model_mixed_with_itself_is_unchanged(parts):
    sentences = random_corpus(0, "abcdehz")
    for model in parts[:4]:
        mixed = ngram.mix([model, model], [1, 3])
        assert mixed.score_many(sentences) == approx(model.score_many(sentences), rel=1e-5)


def test_learned_weights_are_the_likeliest(parts):
    models, dev = parts[1::3], random_corpus(7, "afbgz")
    mixed = ngram.mix(models, dev=dev)
    probs = np.array(
        [
            [spread(model, mixed.vocabulary, known, words[:i], bos=True) for model in models]
            for words in dev
            for i, word in enumerate([*words, "</s>"])
            for known in [word if word in mixed.vocabulary else UNK]
        ]
    )
    best = max(np.linspace(0, 1, 1001), key=lambda w: np.log(probs @ [w, 1 - w]).sum())
    assert 0.1 < best < 0.9
    assert mixed.smoothing.weights == approx([best, 1 - best], abs=1e-3)


def test_an_arpa_file_takes_on_the_other_tokenizer(harbour, tmp_path):
    harbour.save(path := tmp_path / "harbour.arpa")
    path.write_bytes(b"\\data\\" + path.read_bytes().partition(b"\\data\\")[2])  # as others write
    arpa = ngram.load(path)
    ngram.mix([arpa, harbour]).save(tmp_path / "mixed.ngram")
    mixed = ngram.load(tmp_path / "mixed.ngram")
    assert mixed.tokenizer == harbour.tokenizer
    assert mixed.smoothing.weights == (0.5, 0.5)
    assert mixed.score("The keeper, at sea.") == approx(harbour.score("The keeper, at sea."))
    for options in {"lowercase": True}, {"tokenizer": "chars"}:
        with pytest.raises(ngram.NgramError, match="split text differently"):
            ngram.mix([arpa, ngram.train(["a"], **options)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1]}, "one weight for each"),
        ({"weights": [0, 0]}, "not all 0"),
        ({"weights": [2, -1]}, "a weight must be"),
        ({"weights": [1, math.nan]}, "a weight must be"),
        ({"weights": [1, 1], "dev": ["a"]}, "not both"),
        ({"dev": []}, "nothing to learn"),
        ({"dev": "dev.txt"}, "ngram.read"),
    ],
)
def test_bad_options(harbour, options, message):
    with pytest.raises(ngram.NgramError, match=message):
        ngram.mix([harbour, harbour], **options)


def test_scores_that_are_not_probabilities_are_refused(harbour):
    with pytest.raises(ngram.NgramError, match="stupid-backoff"):
        ngram.mix([harbour, harbour.smoothed("stupid-backoff")])


@pytest.mark.parametrize("combine", [ngram.mix, ngram.merge])
def test_a_view_is_not_taken_for_its_model(combine, harbour):
    with pytest.raises(ngram.NgramError, match=r"pass its \.model"):
        combine([harbour, harbour.adaptive()])
