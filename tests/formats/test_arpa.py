import gzip
import json
import math
import random
import re
from dataclasses import replace
from doctest import DocTestParser
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ngram
from ngram.smoothing.methods import METHODS
from tests.arpa_oracle import exported, imported, random_arpa
from tests.oracle import random_corpus

CASES = Path(__file__).with_name("arpa")
EXPECTED = json.loads((CASES / "expected.json").read_text())
BASE = (CASES / "base.arpa").read_text()
DAMAGED_LINES = {"count_too_high": 14, "no_end": 23, "decimal_comma": 7, "duplicate": 19}


@pytest.fixture(params=[1 << 22, 23], ids=["whole", "in blocks"])
def load(request, tmp_path, monkeypatch):
    monkeypatch.setattr("ngram.io.files.BLOCK", request.param)

    def load(data, **options):
        (path := tmp_path / "model").write_bytes(data.encode() if isinstance(data, str) else data)
        return ngram.load(path, **options)

    return load


@pytest.mark.parametrize("name", EXPECTED)
def test_cases(load, name):
    data = (CASES / f"{name}.arpa").read_bytes()
    if EXPECTED[name] == "refuse":
        with pytest.raises(ngram.NgramError, match=f"model, line {DAMAGED_LINES[name]}:"):
            load(data)
        return
    for sentence, score in EXPECTED[name].items():
        assert load(data).score(sentence, base=10) == approx(float(score), abs=1e-5)


FRENCH = BASE.replace("fig", "pâté\u00a0d’été")
HARMLESS = {
    "byte-order mark": FRENCH.encode("utf-8-sig"),
    "utf-16": FRENCH.encode("utf-16"),
    "gzip": gzip.compress(FRENCH.encode()),
    "carriage returns": FRENCH.replace("\n", "\r"),
    "padded lines": FRENCH.replace("\n", " \t\n  "),
    "blank lines": FRENCH.replace("\n", "\n\n"),
    "wide gaps": FRENCH.replace("\t", " \t ").replace(" ", "  "),
    "no last line end": FRENCH.rstrip(),
    "exponents": FRENCH.replace("-0.1\t", "-1E-1\t").replace("-0.25", "-.025e+01"),
    "many digits": FRENCH.replace("-0.15", "-0.15" + "0" * 40 + "1"),
    "capitals": re.sub("</?s>|data|grams|end", lambda found: found[0].upper(), FRENCH),
    "a preamble about the format": "Its marks are \\data\\ and\n\\1-grams:\n\\end\\\n" + FRENCH,
    "remarks": FRENCH.replace("ngram 2", "# two\nngram 2") + "# done\n",
}


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_differences(load, name):
    assert load(HARMLESS[name]).score("owl ate pâté\u00a0d’été", base=10) == approx(-0.75)


@pytest.mark.parametrize(
    ("word", "encoding", "named"), [("pâté", "cp1252", "cp1252"), ("инжир", "koi8-r", "koi8-r")]
)
def test_other_encodings(tmp_path, word, encoding, named):
    (path := tmp_path / "model.arpa").write_text(BASE.replace("fig", word), encoding)
    assert word in ngram.load(path, encoding=named).vocabulary


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ngram 2=4", "ngram 2=3", "line 18: there are more 2-grams than the 3 .* line 3"),
        ("ngram 2=4", "ngram 2=1999999000", "line 20: the section ends after 4 2-grams"),
        ("ngram 2=4", f"ngram 2={10**20}", "line 3: .* limit of 2,000,000,000"),
        ("ngram 2=4", "ngram 2=4.5", "line 3: expected `ngram 2=COUNT`"),
        ("-0.6\towl", "-0.6\t<unk>", "line 10: '<unk>' was already listed"),
        ("ngram 2=4", "ngram 2=-4", "line 3: expected `ngram 2=COUNT`"),
        ("ngram 3=2", "\n".join(f"ngram {k}=0" for k in range(3, 99)), "line 66: .* limit of 64"),
        ("\\2-grams:", "\\3-grams:", r"line 14: expected \\2-grams:, not \\3-grams:"),
        ("-0.6\towl", "0.6\towl", "line 10: the log-probability 0.6 is above 0"),
        ("-0.6\towl", "nan\towl", "line 10: expected a number, not 'nan'"),
        ("-0.6\towl", "-0.6e\towl", "line 10: expected a number"),
        ("-0.6\towl", "-0.6\tate", "line 11: 'ate' was already listed, on line 10"),
        ("-0.6\towl", "-0.6\t" + "o" * 1_100_000, "line 10: a token is over the limit"),
        ("owl\t-0.2", "owl\tinf", "line 10: the back-off inf is over the limit"),
        ("\t-0.1", "\t200.1", "back-offs that add up"),
        ("owl\t-0.2", "owl\t-0.2\t1", "line 10: expected a log-probability, 1 token and"),
        ("ate fig\t", "ate figs\t", "line 17: 'figs' is not among the 1-grams"),
        ("<s> owl ate", "<s> owl", "line 21: expected a log-probability, 3 tokens"),
        ("-0.15\towl ate fig\n\n\\end\\\n", "", "line 21: the file is cut short after 1 3-grams"),
        ("\\end\\\n", "\\end\\\n" + BASE, r"line 25: the file goes on after \\end\\"),
        ("\\data\\", "data", "not an ngram model or an ARPA file"),
        ("\\data\\", "iARPA\n\\data\\", "IRSTLM"),
        ("\\data\\", "mmap lm http://kheafield.com/code format version 5\n\0", "KenLM binary"),
    ],
    ids=lambda value: value[:20],
)
def test_damage_is_refused_with_its_line(tmp_path, old, new, message):
    with pytest.raises(ngram.NgramError, match=message):
        imported(tmp_path, BASE.replace(old, new))


def test_an_endless_line_is_refused(load, monkeypatch):
    monkeypatch.setattr("ngram.formats.arpa.lines.MAX_LINE_BYTES", 100)
    with pytest.raises(ngram.NgramError, match=r"line 25: .* limit of 100 bytes"):
        load(BASE + "x" * 200)


def test_tokens_that_begin_alike_are_told_apart(tmp_path):
    words = ["x" * size + end for size in range(26) for end in ("a", "\x01", "\f", "é", "\\")]
    model, oracle = imported(tmp_path, random_arpa(0, 2, words, keep=0.1))
    sentences = [random.Random(seed).choices(words, k=20) for seed in range(20)]
    assert model.score_many(sentences) == approx(list(map(oracle.score, sentences)), rel=1e-6)


def test_the_tokenizer_is_whitespace_unless_named(load, harbour, tmp_path):
    assert load(BASE).explain("Owl, ate")[0].token == "Owl,"
    model = load(BASE, tokenizer="words", lowercase=True)
    assert [each.token for each in model.explain("Owl, ate")] == ["owl", ",", "ate", "</s>"]
    harbour.save(tmp_path / "harbour.ngram")
    with pytest.raises(ngram.NgramError, match="its own tokenizer"):
        ngram.load(tmp_path / "harbour.ngram", tokenizer="chars")


def test_what_needs_counts_says_so(load):
    model = load(BASE)
    for call in (
        lambda: model.counts(1),
        lambda: model.smoothed("mle"),
        lambda: model.updated(["owl"]),
        lambda: model.pruned(min_counts=2),
        lambda: ngram.merge([model, model]),
    ):
        with pytest.raises(ngram.NgramError, match="needs counts"):
            call()


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize("smoothing", METHODS)
def test_what_is_written_scores_the_same(tmp_path, small_chunks, smoothing, order):
    corpus = random_corpus(order, sentences=80)
    model = ngram.train(corpus, order, smoothing=smoothing, tokenizer="whitespace")
    oracle, again = exported(tmp_path, model), ngram.load(tmp_path / "exported.arpa")
    sentences = [*corpus, *random_corpus(9, "abcdez")]
    expected = model.score_many(sentences)
    # Only our own reader tells log 0 from -99, and a short context from one never seen.
    is_plain = (expected > -math.inf) & (model.smoothing.normalised or order <= 3)
    theirs = np.array(list(map(oracle.score, sentences)))
    assert theirs[is_plain] == approx(expected[is_plain], rel=1e-6)
    assert (theirs[expected == -math.inf] <= -99 * math.log(10)).all()
    assert theirs[: len(corpus)] == approx(expected[: len(corpus)], rel=1e-6)
    assert again.score_many(sentences) == approx(expected, rel=1e-6)
    assert (again.sizes, again.smoothing.normalised) == (model.sizes, model.smoothing.normalised)
    # What Kaldi and KenLM insist on.
    text = (tmp_path / "exported.arpa").read_text()
    assert "inf" not in text
    assert text.startswith("\\data\\\n") == model.smoothing.normalised
    assert oracle.order >= 2
    assert all(oracle.backoffs.values())


@pytest.mark.parametrize("suffix", [".arpa", ".ARPA.gz", ".arpa.bz2", ".arpa.xz", ".arpa.zst", ""])
def test_an_imported_model_can_be_saved_again(tmp_path, suffix):
    model, _ = imported(tmp_path, random_arpa(3, 4, keep=0.1))
    model.save(path := tmp_path / f"again{suffix}")
    assert path.read_bytes().startswith(b"\\data\\") == (suffix == ".arpa")
    sentences = random_corpus(0, "abcdz", 100)
    assert ngram.load(path).score_many(sentences) == approx(model.score_many(sentences), abs=1e-5)


def test_numbers_keep_their_precision(tmp_path):
    values = [0, -1e-12, -1.234567e-5, -0.00999999, -0.01, -0.5, -1, -9.9999999, -10, -100, -1234.5]
    lines = [f"{value}\tw{i}\t{-value / 10}" for i, value in enumerate(values)]
    text = f"\\data\\\nngram 1={len(values)}\nngram 2=0\n\\1-grams:\n" + "\n".join(lines)
    (path := tmp_path / "numbers.arpa").write_text(text + "\n\\end\\\n")
    ngram.load(path).save(path)
    written = re.findall(r"(\S+)\tw(\d+)\t(\S+)", path.read_text())
    assert len(written) == len(values)
    for logprob, i, backoff in written:
        assert float(logprob) == approx(values[int(i)], rel=1e-6, abs=1e-16)
        assert float(backoff) == approx(-values[int(i)] / 10, rel=1e-5, abs=1e-16)


def test_awkward_tokens_survive(tmp_path):
    tokens = ["a b", " ", "\n", "\t\r", "\0", "\ud800", "\\u0020", "\\ ", "\\end\\", "<UNK>", "-1"]
    model = ngram.train([tokens, tokens[::-1]], tokenizer="whitespace")
    model.save(path := tmp_path / "awkward.arpa")
    assert sorted(ngram.load(path).vocabulary) == sorted(model.vocabulary)
    assert ngram.load(path).score(tokens) == approx(model.score(tokens))
    # Without white space to hide, no token is changed.
    assert "\\u0020" in exported(tmp_path, ngram.train([["\\u0020"]])).vocabulary


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_verse_survives(tmp_path, tokenizer):
    (poem := tmp_path / "poem.txt").write_text("the sea,\nthe sky\n\nthe sky\nthe gull\n")
    model = ngram.train(ngram.read(poem, split="stanzas"), tokenizer=tokenizer)
    model.save(tmp_path / "poem.arpa")
    again = ngram.load(tmp_path / "poem.arpa", tokenizer=tokenizer)
    assert again.score("the gull\nthe sea") == approx(model.score("the gull\nthe sea"))


def test_what_cannot_be_written_leaves_the_old_file(tmp_path):
    (path := tmp_path / "old.arpa").write_text(BASE)
    with pytest.raises(ngram.NgramError, match="limit of 1,048,576"):
        ngram.train([["x" * 1_100_000]], tokenizer="whitespace").save(path)
    with pytest.raises(ngram.NgramError, match=r"\.arpa\.gz"):
        ngram.load(path).save(tmp_path / "model.gz")
    assert [each.read_text() for each in tmp_path.iterdir()] == [BASE]


def test_kenlm_agrees(tmp_path, story):
    kenlm = pytest.importorskip("kenlm", reason="it needs a C++ compiler to install")
    seen, unseen = story[::2], story[1::2]
    models = [
        ngram.train(seen, order, smoothing=smoothing, tokenizer="whitespace")
        for order in (1, 3)
        for smoothing in METHODS
    ]
    base = ngram.train(seen, 5, tokenizer="whitespace")
    models += [base.pruned(size=len(base.vocabulary) + 300), ngram.mix([base, models[0]])]
    for model in models:
        model.save(path := tmp_path / "model.arpa")
        theirs = np.array(list(map(kenlm.Model(str(path)).score, seen + unseen)))
        ours = model.score_many(seen + unseen, base=10)
        assert theirs[ours > -math.inf] == approx(ours[ours > -math.inf], rel=1e-4)
        assert (theirs[ours == -math.inf] <= -99).all()


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_the_manuals_recipe_gives_kenlm_the_same_tokens(tmp_path, story, tokenizer):
    kenlm = pytest.importorskip("kenlm", reason="it needs a C++ compiler to install")
    manual = (Path(__file__).parents[2] / "docs/reference/arpa.md").read_text("utf-8")
    names = {"re": re}
    exec(next(e.source for e in DocTestParser().get_examples(manual) if "def " in e.source), names)
    model = ngram.train([*story[:80], "a\ttab"], 4, tokenizer=tokenizer, lowercase=True)
    model.save(path := tmp_path / "model.arpa")
    other = kenlm.Model(str(path))
    for text in *story[80:90], "A\ttab, é":
        score = other.score(names["for_kenlm"](model, text))
        assert score == approx(model.score(text, base=10), rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": True, "punctuation": False},
        {"min_count": 3},
        {"tokenizer": "whitespace", "vocabulary": ["the", "sea"]},
        {"tokenizer": "whitespace", "lowercase": True, "smoothing": "mle"},
        {"tokenizer": "chars", "min_count": 40},
        {"tokenizer": "nltk", "smoothing": "stupid-backoff", "order": 5},
    ],
    ids=str,
)
def test_our_own_file_comes_back_as_the_model(tmp_path, seen, unseen, options):
    model = ngram.train([*seen, "Oui ! so — then"], **options)
    sentences = [*seen[:20], *unseen, "Xq zzv, JJK: wqé."]
    for name in "first.arpa", "second.arpa.gz":
        (model if name == "first.arpa" else ngram.load(tmp_path / "first.arpa")).save(
            tmp_path / name
        )
        again = ngram.load(tmp_path / name)
        assert again.tokenizer == model.tokenizer
        for bos in True, False:
            # Under mle a short context takes the counts, which ARPA does not hold.
            same = model if bos else ngram.Model(replace(model._contents, counts=None))
            expected = same.score_many(sentences, bos=bos)
            assert again.score_many(sentences, bos=bos) == approx(expected, rel=1e-5)


def test_options_replace_only_what_they_name(tmp_path, story):
    ngram.train(story, punctuation=False, min_count=2).save(path := tmp_path / "story.arpa")
    same = ngram.load(path, tokenizer="words", lowercase=True)
    assert same.tokenizer.tokens("The sea, Ada.") == ["the", "sea", "ada"]
    other = ngram.load(path, tokenizer="whitespace")
    assert other.tokenizer.tokens("The sea, Ada.") == ["The", "sea,", "Ada."]
    assert other.vocabulary.folded == same.vocabulary.folded > 1


@pytest.mark.parametrize(
    "settings",
    ["{", "[]", '{"folded":-1}', '{"tokenizer":3}', '{"tokenizer":{"name":"hf:absent.json"}}'],
)
def test_damaged_settings_are_refused(load, settings):
    with pytest.raises(ngram.NgramError, match=r"model has damaged `# ngram settings"):
        load(f"# ngram settings: {settings}\n{BASE}")


def test_settings_may_be_longer_than_other_text_above_the_data(tmp_path, monkeypatch, harbour):
    monkeypatch.setattr("ngram.formats.arpa.reader.MAX_PREAMBLE", 500)
    spacing = tuple(("+ " * n, 1, 2) for n in range(99))
    tokenizer = replace(harbour.tokenizer, spacing=spacing)
    ngram.Model(replace(harbour._contents, tokenizer=tokenizer)).save(path := tmp_path / "m.arpa")
    assert max(map(len, path.read_text("utf-8").split("\n"))) < 1000
    assert ngram.load(path).tokenizer == tokenizer


def test_each_word_of_a_unigram_file_has_three_fields(tmp_path, pets):
    # pyctcdecode takes its words from just such lines.
    model = ngram.train(pets, 1)
    model.save(path := tmp_path / "pets.arpa")
    fields = [line.split("\t") for line in path.read_text().split("\n")]
    assert [each[1] for each in fields if len(each) == 3] == list(model.vocabulary)


@pytest.mark.parametrize(
    ("name", "scores"), [("eos-twice", [-0.75, -0.4]), ("float-count", [-0.75, -1.0])]
)
def test_files_that_scripts_have_patched_score_as_in_kenlm(name, scores):
    model = ngram.load(CASES / f"{name}.arpa")
    assert model.score_many(["tea cake", "tea"], base=10) == approx(scores)
    assert model.sizes == [5, 4]


@pytest.mark.parametrize("count", ["4.", "4.000", "4e0", "0.4E+01"])
def test_a_count_may_be_written_as_a_float(load, count):
    assert load(BASE.replace("ngram 2=4", f"ngram 2={count}")).sizes == load(BASE).sizes


def test_the_file_is_the_same_in_pages_of_any_size(harbour, tmp_path, monkeypatch):
    harbour.save(tmp_path / "a.arpa")
    monkeypatch.setattr("ngram.formats.arpa.writer.PAGE", 100)
    harbour.save(tmp_path / "b.arpa")
    assert (tmp_path / "a.arpa").read_bytes() == (tmp_path / "b.arpa").read_bytes()
