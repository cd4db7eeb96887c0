import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ngram


def use(model):
    texts = model.sample(30, seed=1, top_k=5)
    return (
        texts,
        model.score_many(texts, threads=2).tolist(),
        model.complete("The"),
        model.predict(),
    )


def test_one_model_serves_several_threads(story, harbour):
    fresh = ngram.train(story, 3)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(use, [fresh] * 16)) == [use(harbour)] * 16


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_a_loaded_model_goes_to_other_processes(harbour, tmp_path, method):
    harbour.save(tmp_path / "m")
    model = ngram.load(tmp_path / "m")
    expected = use(model)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(use, [model]).get(120) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="forking is the default only on Linux")
def test_a_forked_child_can_use_threads_again(story, small_chunks):
    model = ngram.train(story[:40], threads=2)
    expected = use(model)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(not use(model) == use(ngram.train(story[:40])) == expected)
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_pickle_needs_no_file(harbour, tmp_path):
    harbour.save(tmp_path / "m")
    data = pickle.dumps(ngram.load(tmp_path / "m"))
    (tmp_path / "m").unlink()
    assert use(pickle.loads(data)) == use(harbour)


def test_a_generator_may_reuse_its_list():
    def sentences():
        words = []
        for word in "abc":
            words[:] = [word]
            yield words

    assert ngram.train(sentences()).vocabulary[3:] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        ([], {}, "nothing to train on"),
        (["", " \n"], {}, "nothing to train on"),
        ("a b", {}, r"ngram\.read\(path\).*\[text\]"),
        (Path("a.txt"), {}, r"ngram\.read\(path\)"),
        ([[1, 2]], {}, "tokens must be strings"),
        (["a", 3.5], {}, "not 3.5"),
        (["a"], {"order": 0}, "order must be a whole number from 1 to 64"),
        (["a"], {"order": 2.5}, "order"),
        (["a"], {"epsilon": -0.1}, "epsilon must be a number from 0"),
        (["a"], {"epsilon": float("nan")}, "epsilon"),
        (["a"], {"epsilon": 0.1, "smoothing": "kneser-ney"}, "drop one"),
        (["a"], {"smoothing": "smoothest"}, "one of kneser-ney, .*add-epsilon, mle"),
        (["a"], {"tokenizer": "bytes"}, "words, whitespace, chars, nltk"),
        (["a"], {"min_count": 0}, "min_count"),
        (["a"], {"vocabulary": "words.txt"}, "list of words"),
        (["a"], {"threads": 0}, "threads"),
    ],
)
def test_bad_training_input_is_named(corpus, options, message):
    with pytest.raises(ngram.NgramError, match=message):
        ngram.train(corpus, **options)


def test_bad_queries_are_named(harbour):
    for call in harbour.evaluate, harbour.score_many:
        with pytest.raises(ngram.NgramError, match=r"\[text\]"):
            call("a bare string")
    with pytest.raises(ngram.NgramError, match="nothing to evaluate"):
        harbour.evaluate([""])
    with pytest.raises(ngram.NgramError, match="use score"):
        harbour.prob("two words")


def test_importing_the_command_loads_no_heavy_library():
    code = "import sys, ngram.cli.main; print({'numpy', 'numba', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    "options",
    [{}, {"lowercase": True}, {"punctuation": False}, {"smoothing": "stupid-backoff"}],
    ids=str,
)
def test_a_context_may_begin_with_the_marker(options):
    plain = ngram.train(["i like dogs", "i like cats", "we like them"], **options)
    views = [] if "smoothing" in options else [plain.adaptive()]
    for model in plain, *views:
        assert model.prob("i", "<s>") == model.prob("i", ["<s>"]) == model.prob("i")
        assert model.prob("like", "<s> i", bos=False) == model.prob("like", "i")
        assert model.predict("<s> i", k=1) == model.predict("i", k=1)
