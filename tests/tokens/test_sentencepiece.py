import gzip
import json

import pytest
from pytest import approx

import ngram
from ngram.tokens.tokenizer import Tokenizer
from tests.cli.running import run

sentencepiece = pytest.importorskip("sentencepiece")


@pytest.fixture(scope="module", params=[False, True], ids=["unigram", "bytes"])
def file(request, seen, tmp_path_factory):
    path = tmp_path_factory.mktemp("sp") / "pieces.model"
    with path.open("wb") as writer:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(seen),
            model_writer=writer,
            vocab_size=300 + 256 * request.param,
            byte_fallback=request.param,
            minloglevel=2,
        )
    return path


def test_tokens_are_the_librarys_and_come_back_as_text(file, seen, unseen, tmp_path):
    model = ngram.train(seen, tokenizer=f"sp:{file}")
    library = sentencepiece.SentencePieceProcessor(model_file=str(file))
    for text in unseen[:30]:
        assert model.tokenizer.tokens(text) == library.encode(text, out_type=str)
        assert model.tokenizer.join(model.tokenizer.tokens(text)) == text
    assert model.suggest("The kee")[0] == "keeper"
    assert "▁" not in model.sample(1, "The keeper", seed=1)[0]
    for name in "m.ngram", "m.arpa":
        model.save(tmp_path / name)
        assert ngram.load(tmp_path / name).score(unseen[0]) == approx(model.score(unseen[0]))


def test_each_unknown_character_is_unknown_unless_it_is_spelled_in_bytes(file, request):
    text = "The keeper saw 海边 and Жук."
    model = ngram.train([text], tokenizer=f"sp:{file}")
    tokens = model.tokenizer.tokens(text)
    if request.node.callspec.id == "bytes":
        assert model.tokenizer.join(tokens) == text
    else:
        assert tokens.count("<unk>") == 5
        assert "".join(model.vocabulary).replace("▁", "").isascii()


def test_another_toolkits_model_of_pieces_scores_raw_text(file, seen, unseen, tmp_path):
    split = sentencepiece.SentencePieceProcessor(model_file=str(file)).encode_as_pieces
    model = ngram.train(map(split, seen), tokenizer="whitespace")
    model.save(tmp_path / "m.arpa")
    loaded = ngram.load(tmp_path / "m.arpa", tokenizer=f"sp:{file}")
    assert loaded.score_many(unseen) == approx(model.score_many(map(split, unseen)), rel=1e-5)


# Each text, and what CCNet's text_normalizer.normalize makes of it.
CCNET = {
    " The KEEPER lit\nthe lamp.\r\n\nIt\twas 1984. ": "the keeper litthe lamp.itwas 0000.",
    "Café İSTANBUL naïve ΟΔΟΣ 한": "cafe istanbul naive οδος \u1112\u1161\u11ab",
    "１２ ٣ ² ½ Ⅳ": "00 0 ² ½ ⅳ",
    "„a“ «b» 「c」《d》 ‘e’ ´": '"a" "b" "c""d" ‘e\' \'',
    "a—b–c━d►e…f．g。h、i，j": "a - b-c-d-e...f. g.h,i,j",
    "∶：；？！～％（）【】\u3008\u3009\u2329": "::;?!~%()[]<><",
    "a\x00b\x7fc\x85d\x9fe\xa0f\xadg\u200bh": "abcde\xa0f\xadg\u200bh",
    "<s> the sea 海边 </s>": "<s> the sea 海边 </s>",
}


def test_ccnet_normalises_before_it_splits(file):
    split = sentencepiece.SentencePieceProcessor(model_file=str(file)).encode_as_pieces
    tokenizer = Tokenizer(f"ccnet:{file}")
    for text, normalised in CCNET.items():
        assert tokenizer.kind._before_splitting(text) == normalised
        assert tokenizer.tokens(text) == split(normalised)


def test_a_published_filter_gives_the_perplexities_of_ccnet(file, seen, tmp_path, monkeypatch):
    kenlm = pytest.importorskip("kenlm")
    monkeypatch.chdir(tmp_path)
    split = sentencepiece.SentencePieceProcessor(model_file=str(file)).encode_as_pieces
    ngram.train((split(text.lower()) for text in seen), tokenizer="whitespace").save("en.arpa")
    peer = kenlm.Model("en.arpa")
    expected = approx([peer.perplexity(" ".join(split(text))) for text in CCNET.values()], rel=1e-4)
    with gzip.open("crawl.jsonl.gz", "wt") as crawl:
        crawl.writelines(json.dumps({"raw_content": text}) + "\n" for text in CCNET)
    run("score", "en.arpa", "crawl.jsonl.gz", "--tokenizer", f"ccnet:{file}", "-o", "out.jsonl.gz")
    with gzip.open("out.jsonl.gz") as scored:
        assert [json.loads(line)["perplexity"] for line in scored] == expected
    ngram.load("en.arpa", tokenizer=f"ccnet:{file}").save("en.ngram")
    assert ngram.load("en.ngram").score_documents(list(CCNET)).perplexity == expected


@pytest.mark.parametrize("contents", [b"", b"<unk>\t0\n"])
def test_another_kind_of_file_is_refused(contents, pets, tmp_path):
    (tmp_path / "pieces.vocab").write_bytes(contents)
    with pytest.raises(ngram.NgramError, match="not a SentencePiece model"):
        ngram.train(pets, tokenizer=f"sp:{tmp_path / 'pieces.vocab'}")
