"""KenLM's binary files. Those in kenlm/ were made by its build_binary, as kenlm/make.sh shows."""

import gzip
import inspect
import math
import os
import pickle
import random
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram import NgramError, kenlm
from tests.cli.running import run
from tests.test_kenlm import ODD, by_the_arpa_rule, walk

FOLDER = Path(__file__).with_name("kenlm")
PROBING = ["gaps.probing", "gaps.rest", "bigrams.probing", "order8.probing"]
TRIES = [f"gaps.{kind}" for kind in ("trie", "quantised", "compressed", "smallest")]
TRIES += ["bigrams.smallest", "order8.smallest"]
LN_10 = math.log(10)


def sentences_for(name):
    """Each listed n-gram, and its suffix, between random words."""
    rng, text = random.Random(1), (FOLDER / name).with_suffix(".arpa").read_text("utf-8")
    listed = [line.split("\t")[1].split() for line in text.split("\n") if "\t" in line]
    grams = [[word for word in gram if "s>" not in word] for gram in listed]
    words = ["a", "b", "café", "unheard"]
    return [
        " ".join([*rng.choices(words, k=rng.randrange(2)), *gram[cut:], *rng.sample(words, cut)])
        for gram in grams
        for cut in (0, 1)
    ]


def expected_for(name, text, bos=True):
    words = ["<s>"] * bos + [*text.split(), "</s>"]
    return by_the_arpa_rule((FOLDER / name).with_suffix(".arpa"), words)[bos:]


@pytest.mark.parametrize("name", PROBING + TRIES)
@pytest.mark.parametrize("bos", [True, False])
def test_every_call_scores_as_the_arpa_file_says(name, bos):
    model, texts = ngram.load(FOLDER / name), sentences_for(name)
    expected = [expected_for(name, text, bos) for text in texts]
    totals = approx(list(map(sum, expected)), abs=1e-4)
    assert [model.score(text, base=10, bos=bos) for text in texts] == totals
    assert [model.score(text.split(), base=10, bos=bos) for text in texts] == totals
    assert model.score_many(texts, base=10, bos=bos) == totals
    assert model.score_documents(texts, split="lines", base=10, bos=bos).logprob == totals
    for text, logprobs in zip(texts, expected, strict=True):
        explained = [each.logprob / LN_10 for each in model.explain(text, bos=bos)]
        state, stepped = model.start(bos=bos), []
        for word in text.split():
            logprob, state = model.step(state, word)
            stepped.append(logprob / LN_10)
        assert state == model.start(text, bos=bos)
        assert explained == approx(logprobs, abs=1e-5) and stepped == approx(explained[:-1])


@pytest.mark.parametrize("name", [name for name in PROBING + TRIES if "order8" not in name])
def test_scores_lengths_and_states_are_those_of_the_real_module(name):
    real = pytest.importorskip("kenlm", reason="KenLM itself comes with the bench extra")
    path, texts = str(FOLDER / name), sentences_for(name)
    ours, theirs, model = kenlm.Model(path), real.Model(path), ngram.load(path)
    assert ours.order == theirs.order == model.order
    for text in *texts, *ODD:
        for ends in (True, True), (False, False):
            assert ours.score(text, *ends) == approx(theirs.score(text, *ends), rel=1e-5)
            expected = np.array(list(theirs.full_scores(text, *ends)))
            assert np.array(list(ours.full_scores(text, *ends))) == approx(expected, rel=1e-5)
    pairs = set()
    for text in texts:
        matches = [(each.order, each.unknown) for each in model.explain(text)]
        assert matches == [each[1:] for each in theirs.full_scores(text)]
        for own, other in zip(walk(kenlm, ours, text), walk(real, theirs, text), strict=True):
            assert own[1] == approx(other[1], rel=1e-5)
            pairs.add((own[0], other[0]))
    assert len(pairs) == len({own for own, _ in pairs}) == len({other for _, other in pairs})


@pytest.mark.parametrize("name", ["order8.probing", "gaps.smallest"])
def test_long_texts_batches_of_steps_and_threads(name):
    model, texts = ngram.load(FOLDER / name), sentences_for(name)
    words = " ".join(texts * 5).split()
    states, total = [model.start()], 0.0
    for word in [*words, "</s>"]:
        logprob, state = model.step(states[-1], word)
        states, total = [*states, state], total + logprob
    assert len(words) > 2_500 and model.score(" ".join(words)) == approx(total)

    columns = [model.vocabulary.columns[word] for word in words]
    logprobs, after = model.advance(states[:-2], columns)
    assert after.tolist() == states[1:-1]
    assert logprobs.sum() == approx(model.score(words, eos=False))
    assert model.step(states[1], "<s>")[0] == -math.inf

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.score, texts)) == model.score_many(texts, threads=2).tolist()
    few = [text for text in texts if text][:50]
    assert model.evaluate(few).perplexity_known == approx(
        model.evaluate(few, threads=1).perplexity_known
    )


def test_any_state_is_safe():
    model, rng = ngram.load(FOLDER / "order8.probing"), random.Random(1)
    for _ in range(500):
        assert model.step(rng.getrandbits(rng.randrange(28)), "a")[0] < 0
    with pytest.raises(NgramError, match="not a state"):
        model.step(1 << 28, "a")


def test_the_vocabulary_and_the_tokenizer_are_as_for_the_arpa_file(tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    sentencepiece.SentencePieceTrainer.train(
        input=ngram.example("harbour.txt"),
        model_prefix=tmp_path / "sp",
        vocab_size=99,
        minloglevel=2,
    )
    for how in (
        {},
        {"tokenizer": "words", "lowercase": True},
        {"tokenizer": f"sp:{tmp_path}/sp.model"},
    ):
        text, *binaries = (
            ngram.load(FOLDER / f"bigrams.{kind}", **how)
            for kind in ("arpa", "probing", "smallest")
        )
        for binary in *binaries, pickle.loads(pickle.dumps(binaries[0])):
            assert (binary.vocabulary, binary.sizes) == (text.vocabulary, text.sizes)
            assert binary.tokenizer == text.tokenizer
            for spell_unknown in False, True:
                expected = text.score("A CAFÉ, bad cab", spell_unknown=spell_unknown)
                assert binary.score("A CAFÉ, bad cab", spell_unknown=spell_unknown) == approx(
                    expected
                )
    assert "café".encode().decode("latin-1") in (
        ngram.load(FOLDER / "bigrams.probing", encoding="latin-1").vocabulary
    )
    with pytest.raises(NgramError, match="check encoding"):
        ngram.load(FOLDER / "bigrams.probing", encoding="no such thing")


@pytest.mark.parametrize("name", TRIES)
@pytest.mark.parametrize("output", ["m.ngram", "m.arpa"])
def test_a_trie_converts_to_a_model_that_writes(name, output, tmp_path, small_chunks):
    run("convert", str(FOLDER / name), "-o", str(tmp_path / output))
    binary, full = ngram.load(FOLDER / name), ngram.load(tmp_path / output)
    texts = sentences_for(name)
    assert full.score_many(texts) == approx(binary.score_many(texts), abs=1e-4)
    assert (full.vocabulary, full.sizes) == (binary.vocabulary, binary.sizes)
    assert full.sample(3, seed=1, raw=True) and full.predict("a")


def test_a_blocklist_survives_pickling_and_converting(tmp_path):
    pickle.loads(pickle.dumps(ngram.load(FOLDER / "gaps.trie").blocking("a"))).save(tmp_path / "m")
    assert ngram.load(tmp_path / "m").blocklist == ["a"]


@pytest.mark.parametrize(
    ("name", "remedy"), [("gaps.probing", "load the ARPA file"), ("gaps.trie", "ngram convert")]
)
def test_what_needs_more_than_scores_says_why_not(name, remedy, tmp_path):
    model = ngram.load(FOLDER / name)
    calls = [
        *(model.predict, model.distribution, model.complete, model.sample, model.adaptive),
        *(model.chain, lambda: model.suggest("a"), lambda: model.continuation("a")),
        *(lambda: model.fill("a ___"), lambda: model.next_logprobs([0])),
        lambda: model.evaluate(["a b"], completion=True),
        lambda: ngram.classify({"only": model}, ["a"]),
    ]
    if "probing" in name:
        calls += [lambda: model.save(tmp_path / "m.arpa"), lambda: model.save(tmp_path / "m.ngram")]
        calls += [model.compact, lambda: model.pruned(size=50), lambda: ngram.mix([model, model])]
    for call in calls:
        with pytest.raises(NgramError, match=f"{name} is a KenLM.*only score.*{remedy}"):
            call()
    assert not list(tmp_path.iterdir())

    # No call fails in any other way, including any that is added later.
    for attribute in (each for each in dir(model) if each[0] != "_" and each != "save"):
        with suppress(NgramError):
            if inspect.ismethod(method := getattr(model, attribute)):
                parameters = inspect.signature(method).parameters.values()
                method(*(["a"] for each in parameters if each.default is each.empty))


@pytest.mark.parametrize("name", ["gaps.probing", "gaps.trie"])
def test_it_can_be_evaluated_while_adapting(name):
    model, text = ngram.load(FOLDER / name), ["a b a"] * 20
    assert model.evaluate(text, adapt=True).perplexity < model.evaluate(text).perplexity


def test_commands(tmp_path):
    path = str(FOLDER / "gaps.probing")
    (text := tmp_path / "text.txt").write_text("a b\n")
    printed = run("score", path, str(text), "--base", "10").stdout
    assert float(printed) == approx(sum(expected_for("gaps.probing", "a b")), abs=1e-3)
    assert "KenLM probing" in run("info", path).stdout
    assert "perplexity" in run("evaluate", path, str(text)).stdout
    assert "only score" in run("sample", path, fails=True).stderr
    assert "KenLM binary" in run("train", path, "-o", str(tmp_path / "m"), fails=True).stderr


def test_the_file_is_shared_and_watched(tmp_path, monkeypatch):
    shutil.copy(ngram.example("harbour.klm"), tmp_path / "m")
    monkeypatch.chdir(tmp_path)
    model, peer = ngram.load("m"), kenlm.Model("m")
    monkeypatch.chdir(FOLDER)
    pickled = pickle.dumps(model)
    assert len(pickled) < 1_000
    assert pickle.loads(pickled).score("The keeper") == model.score("The keeper")
    os.truncate(tmp_path / "m", 10)
    for each in model, peer:
        each._watch.due = 0
        with pytest.raises(NgramError, match="written over"):
            each.score("The keeper")


def changed(name, start, new):
    data = bytearray((FOLDER / name).read_bytes())
    data[start : start + len(new)] = new
    return bytes(data)


WHOLE = (FOLDER / "gaps.probing").read_bytes()
FAULTS = {
    "format version 4, and only version 5": changed("gaps.trie", 49, b"4"),
    "did not finish": changed("gaps.trie", 34, b"incomplete\n"),
    "big-endian": changed("gaps.trie", 60, struct.pack(">f", 1)),
    "makes no sense": changed("gaps.trie", 96, b"\6"),
    "layout version 0": changed("gaps.trie", 104, b"\0"),
    "without its vocabulary": (FOLDER / "no-vocabulary.trie").read_bytes(),
    "cut short, or its header": WHOLE[: len(WHOLE) // 2],
    "its header is wrong": WHOLE[:20],
    "it is cut short;": WHOLE[:-1],
    "do not match their hashes": WHOLE.replace(b"seventeen", b"seventean"),
    "not compressed": gzip.compress(WHOLE, mtime=0),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_file_is_refused_with_the_cause(message, tmp_path):
    (path := tmp_path / "m.bin").write_bytes(FAULTS[message])
    with pytest.raises(NgramError, match=message):
        ngram.load(path)
    with pytest.raises(OSError, match=message):
        kenlm.Model(path)


@pytest.mark.parametrize("name", ["gaps.probing", "gaps.trie"])
def test_a_full_hash_table_or_a_wild_pointer_is_damage(name, tmp_path):
    start, stride, _, size = ngram.load(FOLDER / name)._contents.tables.layout.fields[1, 0, :4]
    if "trie" in name:  # only the pointers, which end each entry
        data = int.from_bytes((FOLDER / name).read_bytes(), "little")
        data |= sum(127 << int(start + stride * entry - 7) for entry in range(1, size + 2))
        data = data.to_bytes((FOLDER / name).stat().st_size, "little")
    else:
        data = changed(name, start // 8, b"\1" * (stride * size // 8))
    (path := tmp_path / "m.bin").write_bytes(data)
    model = ngram.load(path)
    with pytest.raises(NgramError, match="damaged"):
        model.score_many(sentences_for(name))
    with pytest.raises(NgramError, match="damaged"):
        model.score("a a a b a")
    with pytest.raises(NgramError, match="damaged"):
        model.start("a b a")


def mutated(rng, data):
    data, way = bytearray(data), rng.randrange(6)
    start = rng.randrange(34, 200 if rng.random() < 0.3 else len(data))
    size = min(rng.choice([1, 2, 4, 8, 64, 1000]), len(data) - start)
    if way == 0:
        del data[start : rng.choice([start + size, len(data)])]
    elif way == 1:
        data[start] ^= 1 << rng.randrange(8)
    elif way == 2:
        data[start : start + size] = rng.choice([b"\0", b"\xff", b"\x7f"]) * size
    else:
        data[start : start + size] = rng.randbytes(size)
    return data


@pytest.mark.parametrize("name", PROBING + TRIES)
def test_no_damage_crashes_or_hangs(name, tmp_path):
    """NGRAM_FUZZ sets the number of damaged copies."""
    rng, data, texts = random.Random(name), (FOLDER / name).read_bytes(), sentences_for(name)
    outcomes = set()
    for turn in range(int(os.environ.get("NGRAM_FUZZ", 60))):
        (path := tmp_path / f"{turn}.bin").write_bytes(mutated(rng, data))
        try:
            model = ngram.load(path)
            assert not np.isnan(model.score_many(texts, threads=1)).any()
            assert model.prob("a", rng.choice(texts)) >= 0
            assert model.evaluate(texts[-9:]).perplexity >= 0
            if name in TRIES:
                model.save(tmp_path / "full.ngram", threads=1)
                ngram.load(tmp_path / "full.ngram").score_many(texts)
            outcomes.add("scored")
        except NgramError as error:
            assert path.name in str(error)
            outcomes.add("refused")
    assert outcomes == {"scored", "refused"}
