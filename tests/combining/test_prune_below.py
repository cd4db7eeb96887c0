"""Pruning by counts: while training, and past memory."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.combining.shrink import _keep
from ngram.runtime import memory
from ngram.runtime.workspace import Spill, place_in_spill
from tests.arpa_oracle import exported, totals
from tests.oracle import BACKING_OFF, Oracle, random_corpus, saved

CORPUS = random_corpus(1, "abcdefgh", sentences=60, longest=8)


@pytest.fixture
def spilled(monkeypatch, small_chunks):
    """Lets a budget be tiny, and lists the types of the scratch arrays that get made."""
    made, create = [], Spill.__init__
    monkeypatch.setattr(memory.Budget, "room", lambda budget, words=0: budget.total // 8)
    monkeypatch.setattr(Spill, "__init__", lambda *given: made.append(given[1]) or create(*given))
    return made


@pytest.mark.parametrize(
    "options",
    [
        *({"smoothing": name} for name in BACKING_OFF),
        {"dev": random_corpus(2, "abcdefgh", sentences=20)},
        {"weights": [0, 0, 0.5, 0.5]},
        {"min_count": 25, "distinct": True},
        {"vocabulary": [*"abcxyz"]},
    ],
    ids=lambda options: options.get("smoothing", next(iter(options))),
)
def test_it_is_the_model_pruned_afterwards_in_memory_or_past_it(options, spilled, tmp_path):
    least = [1, 2, 2, 3]
    expected = saved(ngram.train(CORPUS, 4, **options).pruned(min_counts=least), tmp_path)
    assert saved(ngram.train(CORPUS, 4, prune_below=least, **options), tmp_path) == expected
    assert not spilled
    model = ngram.train(CORPUS, 4, prune_below=least, memory="4k", **options)
    assert np.bool_ in spilled
    assert saved(model, tmp_path) == expected
    if model.smoothing.normalised:
        assert {round(total, 5) for total in totals(model)} == {1}


@pytest.mark.parametrize(
    ("order", "given", "least"),
    [
        (1, 2, [1]),
        (2, [1, 3], [1, 3]),
        (5, [1, 1, 2], [1, 1, 2, 2, 2]),
        (4, [1, 2, 99], [1, 2, 99, 99]),
        (4, 999, [1, 999, 999, 999]),
        (12, 2, [1] + 11 * [2]),
    ],
)
def test_it_keeps_what_was_seen_often_enough(order, given, least, spilled, tmp_path):
    counts = Oracle(CORPUS, order).counts
    expected = {gram for gram, count in counts.items() if count >= least[len(gram) - 1]}
    for budget in None, 2048:
        model = ngram.train(CORPUS, order, prune_below=given, memory=budget)
        assert set(exported(tmp_path, model).probs) == expected | {("<unk>",), ("<s>",)}
        assert order > 4 or {round(total, 5) for total in totals(model)} == {1}


@pytest.mark.parametrize(
    "options",
    [*({"smoothing": name} for name in BACKING_OFF), {"weights": [1e-9, 1e-9, 1]}],
    ids=str,
)
def test_the_back_offs_are_those_of_the_general_method(options, tmp_path):
    """Even where they are far smaller than the rounding of the probabilities beside them."""
    contents = ngram.train(CORPUS, 3, **options)._contents
    kept = contents.counts >= 2
    kept[: contents.tables.trie.level(1).stop] = True
    general = ngram.Model(contents.pruned_to(_keep(contents, kept, 1)))
    model = ngram.train(CORPUS, 3, prune_below=2, **options)
    for sentence in random_corpus(3, "abcdefghz", sentences=40):
        assert model.score(sentence) == approx(general.score(sentence), abs=1e-4)


def test_a_mapped_file_is_pruned_past_memory(harbour, spilled, monkeypatch, tmp_path):
    monkeypatch.setattr("ngram.runtime.workspace.CHUNK", 500)
    monkeypatch.setattr("ngram.formats.container.MAX_READ", 0)
    harbour.save(tmp_path / "whole.ngram")
    model = ngram.load(tmp_path / "whole.ngram")
    small = model.pruned(min_counts=2, memory="32k")
    assert np.bool_ in spilled
    assert saved(small, tmp_path) == saved(harbour.pruned(min_counts=2), tmp_path)
    assert model.score("The keeper lit the lamp.") == harbour.score("The keeper lit the lamp.")


def test_pruning_leaves_alone_the_file_position_that_forked_processes_share(spilled):
    model = ngram.train(CORPUS, 3, memory="4k")
    file = place_in_spill(model._contents.counts)[0].file
    file.seek(1)
    model.pruned(min_counts=2)
    model.compact(memory="4k")
    assert file.tell() == 1


def test_kenlms_numbers_drop_nothing_and_it_says_so(tmp_path, caplog):
    with caplog.at_level("INFO", "ngram"):
        model = ngram.train(CORPUS, prune_below=[0, 1])
    assert "prune_below gives the least count that stays" in caplog.text
    assert saved(model, tmp_path) == saved(ngram.train(CORPUS), tmp_path)


@pytest.mark.parametrize(("least", "is_noted"), [([0, 1, 2], True), ([1, 1, 2], False)])
def test_a_list_that_begins_as_kenlms_do_is_noted(least, is_noted, caplog):
    with caplog.at_level("INFO", "ngram"):
        ngram.train(CORPUS, prune_below=least)
    assert ("where KenLM's number is 1" in caplog.text) == is_noted


def test_what_needs_the_counts_names_the_option():
    model = ngram.train(CORPUS, prune_below=2)
    assert model.is_copy(CORPUS[0])
    for call in model.count, model.updated, lambda _: ngram.merge([model, model]):
        with pytest.raises(ngram.NgramError, match=r"needs counts.* without prune_below"):
            call(["a"])


def test_counts_that_no_text_could_give_are_refused(harbour):
    contents = harbour._contents
    counts = contents.counts.copy()
    counts[contents.tables.trie.level(2)] = 1
    with pytest.raises(ngram.NgramError, match="more often than its prefix"):
        ngram.Model(replace(contents, counts=counts)).pruned(min_counts=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prune_below": [2, 2]}, "prune_below has a count for each order .* min_count$"),
        ({"prune_below": [1, 3, 2]}, "never falling"),
        ({"prune_below": [1] * 5}, "prune_below has 5 counts; give at most the order, 4"),
        ({"prune_below": 1.5}, "prune_below must be a whole number"),
        ({"prune_below": 2, "ensemble": True}, "drop prune_below or ensemble"),
    ],
)
def test_bad_options_are_refused_before_any_text_is_read(options, message):
    corpus = iter(CORPUS)
    with pytest.raises(ngram.NgramError, match=message):
        ngram.train(corpus, **options)
    assert list(corpus) == CORPUS


def test_a_compact_model_is_pruned_in_memory_alone(harbour):
    compact = harbour.compact()
    assert compact.pruned(min_counts=2).sizes == harbour.pruned(min_counts=2).sizes
    with pytest.raises(ngram.NgramError, match="drop memory, or prune the model that it was made"):
        compact.pruned(min_counts=2, memory="1G")


def test_size_is_refused_within_a_bound_on_memory(harbour):
    with pytest.raises(ngram.NgramError, match="drop memory, or prune with min_counts alone"):
        harbour.pruned(size=2_000, memory="1G")
