from pytest import approx

import ngram
from ngram.server.workers import warm_up


def test_a_kenlm_binary_is_served_for_scoring(serving, tmp_path):
    (path := tmp_path / "story.any").write_bytes(ngram.example("harbour.klm").read_bytes())
    model, text = ngram.load(path, tokenizer="words"), "The keeper lit the lamp."
    with serving(path, "--tokenizer", "words") as server:
        for each in text, text * 200:  # a long text goes to a worker
            [scored] = server.results("score", "story", text=each)
            assert scored["logprob"] == approx(model.score(each))
        assert server.results("explain", "story", text=text)[1]["order"] == 3
        status, content = server.post("suggest", text=text)
        assert status == 400 and "only score" in str(content)


def test_spelling_is_learned_before_the_first_request(monkeypatch):
    model = ngram.load(ngram.example("harbour.klm"))
    warm_up({"story": model})
    monkeypatch.delattr("ngram.generation.predictor.Speller")
    assert model.score("The quokka", spell_unknown=True) < model.score("The quokka")
