import copy
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram import kenlm
from tests.oracle import random_corpus

SENTENCES = [" ".join(words) for words in random_corpus(2, "abcdez")]
ODD = ["", " a\tb\n", "a b", "a </s>", "a </s> b", "<s> a", "a <unk> b", b"a b", b"a \xff"]


@pytest.fixture(scope="module", params=["whole", "pruned", "stupid-backoff", "mle"])
def path(request, tmp_path_factory):
    model = ngram.train([*random_corpus(1, sentences=60), ["x", "y"]], 4, min_count=2)
    path = tmp_path_factory.mktemp("kenlm") / "m.arpa"
    if request.param != "whole":
        model = (
            model.pruned(min_counts=2)
            if request.param == "pruned"
            else model.smoothed(request.param)
        )
    model.save(path)
    return str(path)


@pytest.fixture
def real():
    return pytest.importorskip("kenlm", reason="KenLM itself comes with the bench extra")


def walk(module, model, sentence):
    state = module.State()
    model.BeginSentenceWrite(state)
    for word in [*sentence.split(), "</s>"]:
        before, state = state, module.State()
        full = model.BaseFullScore(before, word, module.State())
        yield (
            state,
            (model.BaseScore(before, word, state), full.log_prob, full.ngram_length, full.oov),
        )


def test_scores_are_those_of_the_real_module(path, real):
    ours, theirs = kenlm.Model(path), real.Model(path)
    assert (ours.order, ours.path, repr(ours)) == (theirs.order, theirs.path, repr(theirs))
    for text in *SENTENCES, *ODD:
        assert ours.perplexity(text) == approx(theirs.perplexity(text), rel=1e-4)
        for ends in (True, True), (True, False), (False, True), (False, False):
            assert ours.score(text, *ends) == approx(theirs.score(text, *ends), rel=1e-5)
            expected = np.array(list(theirs.full_scores(text, *ends)))
            assert np.array(list(ours.full_scores(text, *ends))) == approx(expected, rel=1e-5)
    for word in "a", "z", "<s>", "</s>", "<unk>", "", b"a":
        assert (word in ours) == (word in theirs)
    for text in SENTENCES:
        expected = np.array([step for _, step in walk(real, theirs, text)])
        assert np.array([step for _, step in walk(kenlm, ours, text)]) == approx(expected, rel=1e-5)


def test_settings_have_the_real_modules_values(real):
    for name in "load_method", "show_progress", "arpa_complain":
        assert getattr(kenlm.Config(), name) == getattr(real.Config(), name)
    for group in "LoadMethod", "ARPALoadComplain":
        for name in filter(str.isupper, dir(getattr(real, group))):
            assert getattr(getattr(kenlm, group), name) == getattr(getattr(real, group), name)


def test_steps_add_up_to_the_score_and_survive_pickling(path):
    model = pickle.loads(pickle.dumps(kenlm.Model(path, kenlm.Config())))
    for text in SENTENCES:
        assert sum(step[0] for _, step in walk(kenlm, model, text)) == approx(model.score(text))


def test_states_are_values(path):
    model, empty, state = kenlm.Model(path), kenlm.State(), kenlm.State()
    model.BeginSentenceWrite(state)
    kept = copy.copy(state)
    assert len({state, kept, copy.deepcopy(state), empty}) == 2
    assert (state < empty) != (state > empty)
    model.BaseScore(state, "a", state)
    assert state != kept
    model.NullContextWrite(state)
    assert state == empty


def test_a_model_file_scores_as_its_arpa_file(harbour, tmp_path):
    for name in "m.arpa", "m.ngram":
        harbour.save(tmp_path / name)
    first, second = (kenlm.Model(tmp_path / name) for name in ("m.arpa", "m.ngram"))
    assert first.score("The keeper, the sea .") == approx(second.score("The keeper, the sea ."))
    assert [oov for *_, oov in second.full_scores("The keeper,")] == [False, True, False]


@pytest.mark.parametrize("listed", [0, -1.5, -99])
def test_a_start_marker_in_the_text_scores_what_the_file_lists(listed, tmp_path):
    (path := tmp_path / "m.arpa").write_text(
        f"\\data\\\nngram 1=4\nngram 2=1\n\\1-grams:\n"
        f"-2 <unk>\n{listed} <s> -0.25\n-1 </s>\n-0.5 tea\n"
        "\\2-grams:\n-0.125 <s> tea\n\\end\\\n"
    )
    model = kenlm.Model(path)
    assert model.score("<s> tea </s>", bos=False, eos=False) == approx(listed - 1.125)
    assert model.score("<s> tea") == approx(listed - 0.25 - 1.125)


def test_mistakes_raise_what_kenlm_does(path, tmp_path):
    (tmp_path / "text.arpa").write_text("not a model")
    for name in "absent.arpa", "text.arpa":
        with pytest.raises(OSError, match=name):
            kenlm.Model(tmp_path / name)
    model, state = kenlm.Model(path), kenlm.State()
    for call in lambda: model.score(["a"]), lambda: model.BaseScore(state, 3, state):
        with pytest.raises(TypeError):
            call()


def test_pyctcdecode_gives_the_same_transcripts(seen, unseen, real, tmp_path, monkeypatch):
    pyctcdecode = pytest.importorskip("pyctcdecode", reason="install it with pip's --no-deps")
    model, rng = ngram.train(seen, lowercase=True, punctuation=False), np.random.default_rng(1)
    model.save(path := str(tmp_path / "m.arpa"))
    labels = ["", *" abcdefghijklmnopqrstuvwxyz'"]
    heard = []
    for sentence in unseen[:8]:
        letters = [
            labels.index(c) for c in " ".join(model.tokenizer.tokens(sentence)) if c in labels
        ]
        frames = np.column_stack([letters, np.zeros_like(letters)]).ravel()
        heard.append(
            7 * np.eye(len(labels))[frames] + rng.normal(0, 1.7, (len(frames), len(labels)))
        )

    def transcripts(module, model_path):
        for name in "pyctcdecode.decoder", "pyctcdecode.language_model":
            monkeypatch.setattr(sys.modules[name], "kenlm", module)
        decoder = pyctcdecode.build_ctcdecoder(labels, model_path)
        return [decoder.decode(logits, beam_width=20) for logits in heard]

    assert transcripts(kenlm, path) == transcripts(real, path) != transcripts(real, None)
    binary = str(ngram.example("harbour.klm"))
    assert transcripts(kenlm, binary) == transcripts(real, binary) != transcripts(real, None)


@cache
def _listed(text):
    rows = [line.split("\t") for line in text.split("\n") if "\t" in line]
    listed = {tuple(row[1].split()): [*map(float, row[::2]), 0.0] for row in rows}
    return {("<unk>",): [-100.0, 0.0]} | listed


def by_the_arpa_rule(path, words):
    """The sum of a file's own numbers, which is all that KenLM knows of it."""
    listed = _listed(path.read_text("utf-8"))

    def logprob(gram):
        if gram in listed:
            return listed[gram][0]
        return listed.get(gram[:-1], [0, 0])[1] + logprob(gram[1:])

    words = tuple(word if (word,) in listed else "<unk>" for word in words)
    return [logprob(words[: end + 1]) for end in range(len(words))]


@pytest.mark.parametrize("smoothing", ["stupid-backoff", "mle"])
@pytest.mark.parametrize("name", ["m.arpa", "m.ngram"])
def test_every_smoother_scores_as_its_arpa_file_says(smoothing, name, tmp_path):
    trained = ngram.train(random_corpus(1), 4, smoothing=smoothing)
    for each in "m.arpa", name:
        trained.save(tmp_path / each)
    model = kenlm.Model(tmp_path / name)
    for text in SENTENCES:
        expected = by_the_arpa_rule(tmp_path / "m.arpa", ["<s>", *text.split(), "</s>"])[1:]
        assert [each[0] for each in model.full_scores(text)] == approx(expected, abs=1e-4)
        assert [step[0] for _, step in walk(kenlm, model, text)] == approx(expected, abs=1e-4)
        alone = sum(by_the_arpa_rule(tmp_path / "m.arpa", text.split()))
        assert model.score(text, bos=False, eos=False) == approx(alone, abs=1e-3)


def test_it_needs_no_import_of_its_own():
    subprocess.run([sys.executable, "-c", "import ngram; ngram.kenlm.Model"], check=True)
