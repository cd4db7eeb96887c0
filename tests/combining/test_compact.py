"""A compact model answers as its own full twin does, and that differs only by rounding."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ngram
from ngram import kenlm
from ngram.model import Model
from ngram.smoothing.methods import METHODS
from tests.arpa_oracle import exported, imported, random_arpa
from tests.cli.running import run
from tests.oracle import EOS, assert_drawn_from, random_corpus, saved

PROMPT = "The keeper"

QUERIES = {
    "score": lambda m: [m.score("The keeper saw a zebra."), m.explain("the sea", bos=False)],
    "step": lambda m: [m.step(m.start(PROMPT), word) for word in ("looked", "zebra", "the")],
    "distribution": lambda m: m.distribution(PROMPT).tolist(),
    "next_logprobs": lambda m: m.next_logprobs(range(0, 3_000, 97)).tolist(),
    "advance": lambda m: np.array(m.advance(range(0, 3_000, 30), range(-1, 99))).tolist(),
    "predict": lambda m: [m.predict(PROMPT, 30), m.predict("the", prefix="s")],
    "suggest": lambda m: [m.suggest(f"{PROMPT} l"), m.continuation(f"{PROMPT} walked d")],
    "complete": lambda m: [m.complete(PROMPT), m.complete(PROMPT, smoothed=True, max_words=6)],
    "exact": lambda m: m.complete(PROMPT, 2, min_words=40, raw=True),
    "fill": lambda m: m.fill("The ___ looked at the ___."),
    "sample": lambda m: [m.sample(9, seed=1), m.sample(3, PROMPT, seed=1, temperature=0.7)],
    "smoothed": lambda m: m.sample(9, seed=1, smoothed=True, raw=True),
    "lower": lambda m: [m.sample(3, seed=1, order=2, smoothed=each) for each in (False, True)],
    "contains": lambda m: m.sample(2, seed=1, contains=["lamp", "baker", "cat"]),
    "chain": lambda m: m.chain().states,
    "adapt": lambda m: m.evaluate(["The quokka ate.", "The quokka slept."], adapt=True).logprob,
    "prune": lambda m: m.pruned(size=3_000).compact().score("The keeper looked at the sea."),
    "mix": lambda m: ngram.mix([m, m]).score("The keeper looked at the sea."),
}


def twin(compact):
    return Model(compact._contents.unpacked(1))


@pytest.fixture(scope="module")
def full(seen):
    return ngram.train(seen, 4)


@pytest.fixture(scope="module")
def compact(full):
    return full.compact()


@pytest.fixture(scope="module")
def without_counts(full):
    return full.pruned(size=9_000).compact()


@pytest.mark.parametrize("query", QUERIES)
def test_every_query_reads_it_in_place(compact, without_counts, query):
    for model in compact, without_counts:
        assert QUERIES[query](model) == QUERIES[query](twin(model))


def test_counts_are_exact_and_so_are_samples(full, compact, seen, unseen):
    for ask in (
        lambda m: [m.count("the sea"), m.count("looked at the sea"), m.count("sea the sea")],
        lambda m: [m.table("the sea at"), m.most_common(3, 20, words_only=True), m.contexts(3)],
        lambda m: [m.counts(4).toarray().tolist(), m.word_counts.tolist()],
        lambda m: [m.is_copy(seen[5]), m.is_copy(unseen[5])],
        lambda m: [m.sample(40, seed=1), m.sample(5, seed=1, top_p=0.8, contains="lamp")],
        lambda m: m.complete(PROMPT, raw=True),
    ):
        assert ask(compact) == ask(full)


def test_what_is_made_from_the_counts_is_not_rounded(full, compact, unseen, tmp_path):
    assert saved(compact.smoothed(), tmp_path) == saved(full, tmp_path)
    assert saved(compact.updated(unseen), tmp_path) == saved(full.updated(unseen), tmp_path)
    assert saved(ngram.merge([compact, full]), tmp_path) == saved(ngram.merge([full] * 2), tmp_path)


@pytest.mark.parametrize("smoothing", METHODS)
def test_every_smoother_keeps_its_scores(seen, unseen, smoothing):
    model = ngram.train(seen, 4, smoothing=smoothing)
    compact, text = model.compact(), seen[:50] + unseen
    ours, theirs = compact.score_many(text), model.score_many(text)
    assert np.isfinite(theirs).sum() >= 50
    assert ours == pytest.approx(theirs, rel=0.01)  # which a probability of 0 meets only exactly
    assert ours.tolist() == twin(compact).score_many(text).tolist()
    assert ours == pytest.approx([compact.score(sentence) for sentence in text], rel=1e-12)
    assert compact.complete(PROMPT)[0].text == model.complete(PROMPT)[0].text


def test_perplexity_moves_little_and_less_with_more_bits(full, unseen):
    exact = full.score_many(unseen)
    errors = [abs(full.compact(bits=n).score_many(unseen) - exact).mean() for n in (2, 4, 8, 16)]
    assert errors == sorted(errors, reverse=True)
    perplexity = full.evaluate(unseen).perplexity
    assert full.compact().evaluate(unseen).perplexity == pytest.approx(perplexity, rel=0.001)


@pytest.mark.parametrize("seed", range(8))
def test_an_imported_model_with_missing_suffixes(seed, tmp_path):
    model, oracle = imported(tmp_path, random_arpa(seed, 2 + seed % 4))
    compact, corpus = model.compact(bits=16), random_corpus(seed, sentences=200)
    expected = pytest.approx([oracle.score(sentence) for sentence in corpus], abs=0.01)
    assert compact.sizes == model.sizes
    assert compact.score_many(corpus).tolist() == expected
    assert [compact.score(sentence) for sentence in corpus] == expected
    again = exported(tmp_path, compact)
    assert [again.score(sentence) for sentence in corpus] == expected


@pytest.mark.parametrize("bos", [True, False])
def test_a_batch_may_be_cut_anywhere(compact, story, bos):
    text = [*story[:200], "", " ".join(story[:150]), *story[200:]]
    expected = twin(compact).score_many(text, bos=bos, eos=not bos)
    assert compact.score_many(text, bos=bos, eos=not bos).tolist() == expected.tolist()


def test_a_cold_smoothed_sample_takes_the_likeliest_steps(compact):
    greedy = compact.sample(1, PROMPT, smoothed=True, temperature=0, raw=True)
    assert compact.sample(1, PROMPT, smoothed=True, temperature=1e-4, raw=True, seed=1) == greedy


@pytest.mark.parametrize("excess", [6, 25])
def test_a_word_far_below_what_backing_off_gives_it_does_not_stall_samples(excess):
    """Nearly every draw from the unigrams is then thrown away. Only a forged file has 25."""
    contents = ngram.train(["a a b a", "a c a", "a b d", "d a"], 2)._contents
    logprobs = contents.tables.logprobs.copy()
    logprobs[1 + contents.vocabulary.index("a")] += excess
    model = Model(replace(contents, tables=contents.tables._replace(logprobs=logprobs))).compact()
    probs = {word: model.prob(word) for word in model.vocabulary[2:]}
    firsts = [text[:1] or EOS for text in model.sample(2_000, seed=0, smoothed=True, raw=True)]
    assert_drawn_from(firsts, {word: prob / sum(probs.values()) for word, prob in probs.items()})


def test_the_bytes_depend_on_neither_threads_nor_memory(full, compact, tmp_path, monkeypatch):
    expected = saved(compact, tmp_path)
    full.save(tmp_path / "full.ngram")
    monkeypatch.setattr("ngram.runtime.workspace.CHUNK", 100)
    monkeypatch.setattr("ngram.formats.container.MAX_READ", 0)
    monkeypatch.setattr("ngram.combining.shrink._COMPACTING_BYTES", 1_000)
    mapped = ngram.load(tmp_path / "full.ngram")
    assert saved(mapped.compact(threads=3), tmp_path) == expected
    on_disk = mapped.compact(memory="1M")
    assert not on_disk._contents.counts.data.flags.owndata
    assert saved(on_disk, tmp_path) == expected


@pytest.mark.parametrize("free", [1 << 40, 0])
def test_it_exports_to_arpa(compact, tmp_path, monkeypatch, free):
    twin(compact).save(tmp_path / "twin.arpa")
    monkeypatch.setattr("ngram.store.packed.compacting.available_memory", lambda: free)
    compact.save(tmp_path / "compact.arpa")
    assert (tmp_path / "compact.arpa").read_bytes() == (tmp_path / "twin.arpa").read_bytes()


def test_it_is_saved_pickled_and_small(full, compact, unseen, tmp_path):
    assert len(saved(compact, tmp_path)) < len(saved(full, tmp_path)) / 4
    compact.save(path := tmp_path / "small.ngram")
    for model in ngram.load(path), pickle.loads(pickle.dumps(compact)), compact.compact():
        assert model.is_compact
        assert model.score_many(unseen).tolist() == compact.score_many(unseen).tolist()
    assert kenlm.Model(path).score("the sea") == pytest.approx(compact.score("the sea", base=10))


def test_a_file_of_format_4_answers_as_when_it_was_saved():
    model = ngram.load(Path(__file__).parent.parent / "formats" / "format-4-compact.model")
    assert model.score("The ferry came into the harbour.") == pytest.approx(-23.772694)
    assert model.most_common(4, 1) == [((",", '"', "said", "the"), 9)]


def test_a_view_keeps_what_it_has_learned(full, tmp_path):
    view = full.adaptive()
    view.observe("The quokka ate", eos=False)
    view.compact().save(tmp_path / "view.ngram")
    again = ngram.load(tmp_path / "view.ngram")
    for each in view, again:
        each.observe("the bread.")
    assert again.is_compact
    text = "The quokka ate the bread."
    assert again.score(text) == pytest.approx(view.score(text), rel=0.01)


def test_pruning_makes_it_smaller_still(full, compact, unseen, tmp_path):
    for how in {"size": 9_000}, {"min_counts": 2}:
        pruned = compact.pruned(**how)
        assert len(saved(pruned, tmp_path)) < len(saved(compact, tmp_path))
        expected = full.pruned(**how).evaluate(unseen).perplexity
        assert pruned.evaluate(unseen).perplexity == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("order", [2, 3, 5])
def test_samples_grow_from_a_rare_word_in_place(seen, monkeypatch, order):
    monkeypatch.setattr("ngram.generation.walks.MANY_CONTEXTS", 0)
    monkeypatch.setattr("ngram.generation.walks.COMMON_WORDS", 0)
    monkeypatch.setattr("ngram.generation.walks.STEP_COST", 1)  # as if a pass were slow
    full = ngram.train(seen, order)
    compact = full.compact()
    how = {"seed": 1, "contains": "lamp", "raw": True}
    assert compact.sample(300, **how) == full.sample(300, **how)
    assert "full" not in vars(compact._words.steps)


def test_a_large_model_is_not_unpacked_to_complete(seen, monkeypatch):
    model = ngram.train(seen, 4, smoothing="witten-bell").compact()
    monkeypatch.setattr("ngram.store.contents.MOST_UNPACKED", 1_000)
    monkeypatch.delattr("ngram.store.contents.unpacked_tables")
    monkeypatch.delattr("ngram.store.contents.unpacked_trie")
    assert model.complete(PROMPT)[0].text.endswith(".")
    assert len(model.sample(3, seed=1) + model.suggest("The k")) > 3


def test_refusals_name_the_remedy(full, compact, mixture):
    with pytest.raises(ngram.NgramError, match="drop memory, or compact the model that it was"):
        compact.compact(bits=4, memory="1G")
    with pytest.raises(ngram.NgramError, match=r"compacting needs a single.*smoothed\(\)"):
        mixture.compact()
    for bits in 1, 17, 2.5:
        with pytest.raises(ngram.NgramError, match="bits"):
            full.compact(bits=bits)


def test_the_command(full, compact, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    full.save("full.ngram")
    assert "compact" in run("compact", "full.ngram", "-o", "small.ngram").stderr
    assert Path("small.ngram").read_bytes() == saved(compact, tmp_path)
    assert "rounded" in run("info", "small.ngram").stdout
    run("compact", "full.ngram", "-o", "full.ngram", fails=True)
    assert not ngram.load("full.ngram").is_compact
    assert "without .arpa" in run("compact", "full.ngram", "-o", "small.arpa", fails=True).stderr
    assert not Path("small.arpa").exists()
