"""A view's `updated`, `pruned`, `smoothed` and `compact` keep what it has learned."""

import pytest
from pytest import approx

import ngram

OBSERVED = ["The quokka ate the bread.", "A yak saw the quokka.", "The keeper fed the yak."]
CHANGES = {
    "updated": lambda model: model.updated(["A yak met a zebra by the yak shed."] * 40),
    "pruned": lambda model: model.pruned(min_counts=2),
    "smoothed": lambda model: model.smoothed("stupid-backoff"),
    "compact": lambda model: model.compact(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_counts_are_those_of_observing_the_text_again(harbour, change, monkeypatch, tmp_path):
    monkeypatch.setattr("ngram.adaptive.blending.RATE", 0.0)  # the biases depend on the model
    view, again = harbour.adaptive(), change(harbour).adaptive()
    for each in view, again:
        each.observe(OBSERVED)
        each.observe("He fed the", eos=False)
    before = view.score(OBSERVED[0])
    change(view).save(tmp_path / "view.ngram")
    moved = ngram.load(tmp_path / "view.ngram")
    for each in moved, again:
        each.observe("quokka today.")
    texts = [*OBSERVED, "He fed the quokka today.", "The zebra ate."]
    assert moved.score_many(texts) == approx(again.score_many(texts))
    assert moved.suggest("He saw a quo") == ["quokka"]
    assert view.score(OBSERVED[0]) == before


def test_a_view_of_an_ensemble_keeps_its_words(mixture):
    view = mixture.adaptive()
    view.observe(OBSERVED)
    assert view.smoothed().suggest("He saw a quo") == ["quokka"]
