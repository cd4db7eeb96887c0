import json
import pickle

import pytest

import ngram
from ngram.tokens.tokenizer import Tokenizer

TEXT = ["the cat likes fish.", "the cats (mostly) sleep.", "the dog can't sleep, é."]
LETTERS = sorted(set("".join(TEXT) + "a0<s>/") - {" "})
WHOLE = ["the", "cat", "dog", "fish", "like"]
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
MERGES = [(word[:i], word[i]) for word in ["Ġ" + w for w in WHOLE] for i in range(1, len(word))]


def numbered(tokens):
    return {token: i for i, token in enumerate(dict.fromkeys(tokens))}


KINDS = {
    "bytes": {
        "pre_tokenizer": BYTES,
        "model": {
            "type": "BPE",
            "vocab": numbered([*map(chr, range(33, 324)), *map("".join, MERGES)]),
            "merges": MERGES,
        },
    },
    "wordpiece": {
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": numbered(["[UNK]", *WHOLE, *LETTERS, *("##" + c for c in LETTERS)]),
        },
    },
    "unigram": {
        "pre_tokenizer": METASPACE,
        "model": {
            "type": "Unigram",
            "unk_id": 0,
            "vocab": [
                [t, -1.0] for t in ["<unk>", "<s>", "▁", *("▁" + w for w in WHOLE), *LETTERS]
            ],
        },
    },
}
LIMITS = {
    "version": "1.0",
    "added_tokens": [],
    "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
    "padding": {
        "strategy": {"Fixed": 50},
        "direction": "Right",
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "!",
    },
}


@pytest.fixture(params=KINDS)
def name(request, tmp_path):
    (tmp_path / "t.json").write_text(json.dumps(LIMITS | KINDS[request.param]))
    return f"hf:{tmp_path / 't.json'}"


@pytest.fixture
def model(name, tmp_path):
    ngram.train(TEXT, order=12, tokenizer=name).save(tmp_path / "m")
    (tmp_path / "t.json").unlink()
    return ngram.load(tmp_path / "m")


def test_a_saved_model_needs_no_file_and_neither_pads_nor_truncates(model, tmp_path):
    assert [token.strip("Ġ▁#") for token in model.tokenizer.tokens_inside("cats like")] == [
        *["cat", "s", "like"]
    ]
    assert str(tmp_path).encode() not in (tmp_path / "m").read_bytes()
    assert pickle.loads(pickle.dumps(model)).score(TEXT[0]) == model.score(TEXT[0])


def test_text_comes_back_as_typed(model):
    assert set(model.sample(60, seed=0)) == set(TEXT)
    assert model.complete("the cats ", k=1, raw=True)[0].text == TEXT[1]
    assert model.complete("the dog can", k=1, raw=True)[0].text == TEXT[2]


def test_completions_finish_the_last_word_and_no_other(name):
    model = ngram.train(TEXT * 9, order=12, tokenizer=name)
    assert model.complete("the cat li", k=1)[0].text == TEXT[0]
    assert model.complete("the cats (mos", k=1)[0].text == TEXT[1]
    assert not any(each.added[:1].isalpha() for each in model.complete("the cat", partial=False))
    assert model.continuation("the cat li", 0.4).startswith("kes fish")


def test_blanks_take_whole_words(model):
    best = model.fill("the ___ likes ___.", k=1)[0]
    assert (best.text, best.tokens) == (TEXT[0], model.tokenizer.tokens(TEXT[0]))
    chosen = model.fill("the cats (___) ___.", k=1, choices=["sleep", "mostly"])[0]
    assert (chosen.text, chosen.tokens) == (TEXT[1], model.tokenizer.tokens(TEXT[1]))


def test_suggestions_are_whole_words(model):
    assert model.suggest("the cat l", k=1) == ["likes"]
    assert model.suggest("the dog can't ", k=1) == ["sleep"]
    assert model.suggest("t", k=1) == ["the"]
    assert model.suggest("the cats (m", k=1) == ["mostly"]


def test_conditions_are_of_words_inside_a_sentence(model):
    assert set(model.sample(20, contains="dog", seed=0)) == {TEXT[2]}
    assert set(model.sample(20, avoid="sleep", novel=False, seed=0)) == {TEXT[0]}


def test_markers_are_plain_text_within_a_sentence(name):
    tokens = Tokenizer(name).tokens
    assert not {"<s>", "</s>"} & {*tokens("a <s> a </s> a")}
    assert tokens("<s> a </s>") == ["<s>", *tokens("a"), "</s>"]


def test_options_apply_to_the_text_not_to_the_signs(name):
    plain = Tokenizer(name, lowercase=True, punctuation=False)
    tokens = plain.tokens("THE CAT.")
    assert tokens == plain.tokens(tokens) == Tokenizer(name).tokens("the cat")


def test_stanzas(name, tmp_path):
    (tmp_path / "poem").write_text("the cat\nthe dog")
    model = ngram.train(ngram.read(tmp_path / "poem", split="stanzas"), 9, tokenizer=name)
    assert model.sample(1) == ["the cat\nthe dog"]


@pytest.mark.parametrize("content", ["", "[]", '{"a": 1}', '{"model": {"type": "New"}}'])
def test_another_file_is_refused(tmp_path, content):
    (tmp_path / "t.json").write_text(content)
    with pytest.raises(ngram.NgramError, match=r"t\.json.*tokenizer\.json"):
        Tokenizer(f"hf:{tmp_path / 't.json'}")


def test_an_arpa_file_holds_the_tokenizer_too(model, tmp_path):
    model.save(tmp_path / "m.arpa")
    again = ngram.load(tmp_path / "m.arpa")
    assert again.tokenizer == model.tokenizer
    assert again.score(TEXT[0]) == pytest.approx(model.score(TEXT[0]), rel=1e-5)


def test_each_unknown_character_costs_a_token(model):
    tokens = model.tokenizer.tokens("the 海边的猫 cat Жук")
    assert len(tokens) >= 9
    assert tokens.count("<unk>") == (0 if "Ġcat" in tokens else 7)


@pytest.mark.parametrize("unknown", [{}, {"unk_token": "?", "fuse_unk": True}])
def test_bpe_neither_drops_nor_fuses_unknown_characters(tmp_path, unknown):
    spec = {"model": {"type": "BPE", "vocab": numbered("?ab"), "merges": [], **unknown}}
    (tmp_path / "t.json").write_text(json.dumps(LIMITS | spec))
    assert Tokenizer(f"hf:{tmp_path / 't.json'}").tokens("a海边b") == ["a", "<unk>", "<unk>", "b"]
