import json
import math
import pickle
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from pytest import approx

import ngram
from ngram.cli.main import main
from ngram.generation import blanks


def naive_distribution(model, tokens):
    """The mixture as the manual defines it, from each model's n-grams in a dictionary."""
    columns = [1, *(max(model.vocabulary.columns[token], 0) for token in tokens)]
    width = len(model.vocabulary)
    members = [(np.arange(width), np.ones(width), model._contents.tables), *model.ensemble.members]
    features, parts = [], []
    for classes, shares, (trie, logprobs, backoffs) in members:
        grams = [tuple(gram) for k in range(trie.order + 1) for gram in trie.ngrams(k).tolist()]
        entries = {gram: entry for entry, gram in enumerate(grams)}
        history, size = tuple(classes[columns].tolist()), classes.max() + 1
        levels, weights, sizes = [np.exp(logprobs[1 : 1 + size].astype(float))], [], []
        for k in range(1, min(trie.order, len(history) + 1)):
            if (context := history[-k:]) in entries:
                weights.append(math.exp(backoffs[entries[context]]))
                row = {w: entries[*context, w] for w in range(size) if (*context, w) in entries}
                levels.append(levels[-1] * weights[-1])
                levels[-1][list(row)] = np.exp(logprobs[list(row.values())].astype(float))
                sizes.append(len(row))
        longer = math.prod(weights[1:])
        features += np.log([weights[0], 1 + sizes[0], longer, 1 + sum(sizes[1:2])]).tolist()
        running = [0, longer * weights[0] * levels[0], longer * levels[1], levels[-1]]
        parts += [(running[i + 1] - running[i])[classes] * shares for i in range(3)]
    mixed = np.exp((np.array([*features, 1]) @ model.ensemble.gate).clip(-7, 7)) @ np.array(parts)
    return mixed / mixed.sum()


def test_every_way_of_asking_gives_the_naive_mixture(mixture, unseen, seen):
    for i, sentence in enumerate([*unseen[:6], *seen[:4]]):
        context = mixture.tokenizer.tokens(sentence)[: i % 7]
        expected = naive_distribution(mixture, context)
        assert mixture.distribution(context) == approx(expected, rel=1e-4)
        probs = [mixture.prob(word, context) for word in mixture.vocabulary]
        assert probs == approx(expected, rel=1e-4)
        words = mixture.vocabulary[3:]
        scores = mixture.score_many([[*context, word] for word in words], eos=False)
        assert np.exp(scores - mixture.score(context, eos=False)) == approx(expected[3:], rel=1e-4)
        best = [prob for _, prob in mixture.predict(context, 7)]
        assert best == approx(sorted(expected[2:])[::-1][:7], rel=1e-4)


@pytest.mark.parametrize("bos", [True, False])
def test_steps_explanations_and_scores_agree(mixture, unseen, bos):
    for sentence in [*unseen[:20], "zebras quux", ""]:
        state, logprobs = mixture.start(bos=bos), []
        for token in [*mixture.tokenizer.tokens(sentence), "</s>"]:
            logprob, state = mixture.step(state, token)
            logprobs.append(logprob)
        assert [token.logprob for token in mixture.explain(sentence, bos=bos)] == approx(logprobs)
        assert mixture.score(sentence, bos=bos) == approx(sum(logprobs))
    assert sum(mixture.prob(word, bos=bos) for word in mixture.vocabulary) == approx(1, abs=1e-5)
    for state in -1, 10**200, "a":
        with pytest.raises(ngram.NgramError, match="not a state"):
            mixture.step(state, "the")


@pytest.mark.parametrize("bos", [True, False])
def test_a_sentence_scores_the_same_alone_in_a_batch_and_among_threads(mixture, unseen, bos):
    texts = [*unseen, "", "zebras <s> quux", " ".join(unseen[:30])]
    for model in mixture, mixture.adaptive():
        with ThreadPoolExecutor(4) as pool:
            alone = list(pool.map(partial(model.score, bos=bos), texts))
        assert alone == approx(model.score_many(texts, bos=bos), abs=1e-9)
        few = model.score_many(texts[-5:-1], bos=bos)
        assert alone[-5:-1] == approx(few, abs=1e-9)


def test_it_predicts_better_than_the_plain_model(mixture, seen, unseen):
    ours = mixture.evaluate(unseen, completion=True)
    plain = ngram.train(seen, 4, min_count=2).evaluate(unseen, completion=True)
    assert ours.perplexity < 0.95 * plain.perplexity
    assert ours.perplexity_known < 0.95 * plain.perplexity_known
    assert 0 < ours.top1 < ours.top3 < ours.keystrokes_saved < 1


@pytest.mark.parametrize("size", [1, 3, 30, 150])
def test_on_a_tiny_corpus_it_is_no_worse(seen, unseen, size):
    model = ngram.train(seen[:size], ensemble=True)
    assert model.evaluate(unseen).logprob >= ngram.train(seen[:size]).evaluate(unseen).logprob


@pytest.mark.parametrize("corpus", [["a b c"] * 3000, [["a", "b", "c", "d"] * 2000], ["a"]])
def test_text_that_cannot_be_split_still_trains(corpus):
    assert ngram.train(corpus, ensemble=True).score("a b") == ngram.train(corpus).score("a b")


def test_too_little_dev_is_topped_up_and_all_the_text_is_counted(seen, unseen):
    model = ngram.train(seen, 2, ensemble=True, dev=unseen[:2])
    assert model.ensemble.members
    assert (model.counts(2) != ngram.train(seen, 2).counts(2)).nnz == 0


def test_the_file_depends_only_on_the_sentences(mixture, seen, unseen, tmp_path, small_chunks):
    mixture.save(tmp_path / "a")
    shuffled = random.Random(0).sample(seen, len(seen))
    ngram.train(shuffled, 4, ensemble=True, min_count=2, threads=3).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    for copy in ngram.load(tmp_path / "a"), pickle.loads(pickle.dumps(mixture)):
        assert copy.score_many(unseen).tolist() == mixture.score_many(unseen, threads=1).tolist()


def test_suggestions_follow_the_distribution(mixture):
    probs = dict(zip(mixture.vocabulary, mixture.distribution("He saw the"), strict=True))
    words = sorted((w for w in probs if w.lower().startswith("b")), key=lambda w: -probs[w])
    assert mixture.suggest("He saw the b", 4) == words[:4]
    assert mixture.suggest("He saw the zz") == []


def test_affinity_aside_a_blank_is_filled_by_the_mixtures_score(mixture, monkeypatch):
    monkeypatch.setattr(blanks, "WEIGHT", 0)
    monkeypatch.setattr(blanks, "RARE_CHOICE_WEIGHT", 0)
    scores = mixture.score_many([["The", word, "was", "."] for word in mixture.vocabulary[3:]])
    assert [each.logprob for each in mixture.fill("The ___ was .", 5)] == approx(
        np.sort(scores)[::-1][:5]
    )
    for each in mixture.fill("The ___ ___ was .") + mixture.fill(
        "A ___", choices=iter(["cat", "yak"])
    ):
        assert each.logprob == approx(mixture.score(each.tokens))


def test_only_smoothed_writing_uses_the_mixture(mixture):
    plain = mixture.smoothed("kneser-ney")
    assert plain.ensemble is None
    assert mixture.complete("The", raw=True) == plain.complete("The", raw=True)
    assert mixture.sample(5, seed=1) == plain.sample(5, seed=1)
    assert mixture.chain().states == plain.chain().states
    found = mixture.complete("The", 4, smoothed=True)
    assert [each.logprob for each in found] == sorted(
        (each.logprob for each in found), reverse=True
    )
    for each in found:
        words = [*each.tokens, "</s>"]
        steps = (
            mixture.prob(words[i], words[:i]) / (1 - mixture.prob("<unk>", words[:i]))
            for i in range(1, len(words))
        )
        assert each.logprob == approx(math.log(math.prod(steps)))


@pytest.mark.parametrize("style", [{}, {"temperature": 0.6, "top_k": 4}, {"top_p": 0.5}])
def test_smoothed_samples_follow_the_mixture(mixture, style):
    ranked = mixture.predict("He saw the", style.get("top_k", 1000))
    probs = np.array([prob for _, prob in ranked]) ** (1 / style.get("temperature", 1))
    probs = probs[: np.searchsorted(probs.cumsum(), style.get("top_p", 1) * probs.sum()) + 1]
    texts = mixture.sample(400, "He saw the", smoothed=True, raw=True, seed=0, **style)
    drawn = Counter(mixture.tokenizer.tokens(text + " .")[3] for text in texts)
    for (word, _), prob in zip(ranked[:4], probs / probs.sum(), strict=False):
        assert drawn[word] == approx(400 * prob, abs=4 * math.sqrt(400 * prob))


def test_smoothed_samples_meet_their_conditions(mixture):
    options = {"contains": ["cat", "boat"], "ends_with": "harbour", "avoid": "was", "max_words": 12}
    for text in mixture.sample(4, smoothed=True, seed=0, **options):
        tokens = mixture.tokenizer.tokens(text)
        assert {"cat", "boat"} <= set(tokens)
        assert "was" not in tokens
        assert len(tokens) <= 12
        assert [token for token in tokens if token.isalpha()][-1] == "harbour"
    with pytest.raises(ngram.NgramError, match="no sentence of this model meets"):
        mixture.sample(smoothed=True, contains=["cat", "boat"], max_words=1)
    with pytest.raises(ngram.NgramError, match="no sample met contains"):
        mixture.sample(smoothed=True, contains=["cat", "boat", "bread", "harbour"], top_k=1)


def test_what_needs_one_back_off_model_is_refused(mixture, tmp_path):
    for call in (
        lambda: mixture.save(tmp_path / "m.arpa"),
        lambda: mixture.pruned(size=500),
        lambda: mixture.updated(["more text"]),
        lambda: ngram.merge([mixture, mixture]),
        lambda: ngram.mix([mixture, mixture], weights=[0.5, 0.5]),
    ):
        with pytest.raises(ngram.NgramError, match="ensemble"):
            call()
    assert list(tmp_path.iterdir()) == []
    for options in {"order": 1}, {"smoothing": "mle"}:
        with pytest.raises(ngram.NgramError, match="drop"):
            ngram.train(["a b"], ensemble=True, **options)


def test_the_command_line(seen, unseen, tmp_path, monkeypatch):
    def run(command):
        result = CliRunner().invoke(main, [*command.split(), "--json"], catch_exceptions=False)
        return json.loads(result.stdout)

    monkeypatch.chdir(tmp_path)
    for name, sentences in ("train.txt", seen), ("dev.txt", unseen):
        (tmp_path / name).write_text("\n".join(sentences), "utf-8")
    assert run("train train.txt -o m --ensemble --dev dev.txt")["ensemble"]["classes"]
    adapted = ngram.load("m").evaluate(ngram.read("dev.txt"), adapt=True).perplexity
    assert run("evaluate m dev.txt --adapt")["perplexity"] == approx(adapted)
    run("train train.txt -o s --smoothing stupid-backoff")
    assert run("evaluate s dev.txt")["perplexity"] is None
    assert "not probabilities" in CliRunner().invoke(main, ["evaluate", "s", "dev.txt"]).stdout
