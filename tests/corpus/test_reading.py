import gzip
import textwrap
import unicodedata

import pytest

import ngram
from ngram.corpus.sentences import SPLITTERS, guess_split, last_sentence


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Finch met Dr. J. Smith at No. 5, e.g. on St. Mary's day.", "So did I.", "Good!"],
        ['"Oh!" said she.', '"It is late.', 'Go home."', "(He went.)", "'Why?'"],
        ["It cost 3.50... or so.", "2 of them stayed.--", "The rest left"],
        ["Er kam am 3. Mai an.", "Das ist z. B. gut."],
        [
            "Das Tor stammt aus dem 12. Jahrhundert.",
            "Hr. Vogt maß ca. 9 Meter.",
            "Er war 80.",
            "Gut.",
        ],
        ["Le pont mesure env. 40 mètres.", "Il est vieux."],
        ["Silta on n. 40 metriä pitkä.", "Se valmistui 3. kesäkuuta."],
        ["Дом построен ок. 1900 года в г. Твери.", "Он стоит."],
        ["I am 18.", "Tom saw the cat.", "9 dogs ran."],
        ["1. Buy bread.", "2. Eat it."],
        ["He waited . . .", "Nothing came."],
        ["他来了。", "“好！”", "यह घर है।", "هل أنت هنا؟", "نعم."],
    ],
)
def test_sentences_end_where_a_reader_would_stop(sentences):
    assert list(SPLITTERS["paragraphs"](" ".join(sentences))) == sentences


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("lines", ["One. Two", "and three.", "Title", "Four."]),
        ("paragraphs", ["One.", "Two", "and three.", "Title", "Four."]),
        ("prose", ["One.", "Two and three.", "Title", "Four."]),
        ("stanzas", ["One. Two\nand three.", "Title", "Four."]),
    ],
)
def test_each_split(tmp_path, split, expected, small_chunks):
    (tmp_path / "a").write_text("One. Two\n  and three.\n \t\nTitle\n\n\nFour.")
    corpus = ngram.read(tmp_path / "a", split=split)
    assert list(corpus) == list(corpus) == expected


@pytest.mark.parametrize("copies", [1, 400], ids=["rules", "kernel"])
def test_a_text_shows_its_own_abbreviations_and_ordinals(tmp_path, copies):
    sentences = [
        "Dom stoi przy ul. ogrodowej i jest stary.",  # lower case follows, so "ul." is no end
        "Mieszka przy ul. Długiej od roku.",
        "To ta sama ul.",
        "Jest tam cicho, a obok stoi Brama miejska.",
        "Przyszedł 3. raz.",
        "Tam stała 2. Brama miejska.",
        "Miał lat 12.",
        "Jest mu zimno.",
        "Ma dom.",
        "40 osób ma dom nad rzeką.",
    ] * copies
    (tmp_path / "a").write_text(" ".join(sentences), "utf-8")
    assert list(ngram.read(tmp_path / "a")) == sentences


def test_typing_goes_on_after_an_ordinal():
    assert last_sentence("Gut. Er kam aus dem 18. Jahr", False) == "Er kam aus dem 18. Jahr"


def test_a_line_broken_at_a_dash_is_joined_as_it_was():
    text = "a well-\nknown tune--\nor not --\nso—\nthen -\nwell"
    assert list(SPLITTERS["prose"](text)) == ["a well-known tune--or not -- so—then - well"]


def test_auto_tells_layouts_apart(story):
    paragraphs = [" ".join(story[i : i + 6]) for i in range(0, len(story), 6)]
    for width in 40, 72, 120:
        assert guess_split("\n\n".join(textwrap.fill(p, width) for p in paragraphs)) == "prose"
    uneven = (textwrap.fill(p, 30 + 25 * (i % 3)) for i, p in enumerate(paragraphs))
    assert guess_split("\n\n".join(uneven)) == "prose"
    indented = (textwrap.fill(sentence, 40, initial_indent="   ") for sentence in story)
    assert guess_split("\n".join(indented)) == "prose"
    assert guess_split(textwrap.fill(paragraphs[0], 60)) == "prose"
    assert guess_split("\n".join(paragraphs)) == guess_split(paragraphs[0]) == "paragraphs"
    assert guess_split("\n".join(story)) == guess_split("\n".join(story).lower()) == "lines"
    assert guess_split("Hi. You there?\nYes. Why?\nno reason\nOK. Bye!") == "lines"
    assert (
        guess_split("the same words of a transcript come again and again and again\n" * 9)
        == "lines"
    )
    verse = "The tide came in across the sand and lay along the wall,\nAnd every boat rose.\n"
    assert guess_split(verse * 9) == "lines"


def test_auto_is_reported_and_means_lines_for_tokenised_text():
    corpus = ngram.read(path := ngram.example("harbour.txt"))
    ngram.train(corpus)
    assert corpus.splits == {str(path): "prose"}
    ngram.train(corpus, tokenizer="whitespace")
    assert corpus.splits == {str(path): "lines"}


TEXT = "The café wasn’t open, said the señora.\n\nIt was a “quiet” day by the sea"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-32"),
        b"\xfe\xff" + TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        gzip.compress(TEXT.encode(), mtime=0),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "a.txt").write_bytes(data)
    assert list(ngram.read(tmp_path / "a.txt")) == TEXT.split("\n\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    "text", ["athe dogÜnï", "naïvethe dogÜnï", "$$$ ###\x1acaféthe dogÜ", "€5"]
)
def test_valid_utf_8_is_never_taken_for_anything_else(tmp_path, text, encoding):
    (tmp_path / "a").write_text(text, encoding)
    assert list(ngram.read(tmp_path / "a")) == [text]


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace("\n", " \n\n\n"),
    ],
)
def test_spellings_that_read_alike_give_the_same_model_file(tmp_path, respell):
    text = "É. Zola wasn't at the café. I DON'T. Why not ? It's 5 € :D\nSo well-known; so.\n"
    for name, spelled in ("a", text), ("b", respell(text)):
        (tmp_path / name).write_text(spelled, "utf-8")
        ngram.train(ngram.read(tmp_path / name, split="paragraphs")).save(tmp_path / f"{name}.m")
    assert (tmp_path / "a.m").read_bytes() == (tmp_path / "b.m").read_bytes()


def test_a_curly_apostrophe_changes_only_how_text_is_written_back():
    texts = "I DON'T and it wasn't.", "I DON’T and it wasn’t."
    straight, curly = models = [ngram.train([text]) for text in texts]
    assert straight.vocabulary == curly.vocabulary
    assert len({model.score(text) for model in models for text in texts}) == 1
    assert [*straight.sample(1, seed=1), *curly.sample(1, seed=1)] == list(texts)


def test_a_bad_byte_does_not_garble_the_rest(tmp_path):
    (tmp_path / "a").write_bytes("Señor Núñez".encode() + b" at the caf\xe9 today")
    with pytest.raises(ngram.NgramError, match=r"caf.*encoding="):
        list(ngram.read(tmp_path / "a"))


def test_an_encoding_can_be_named(tmp_path):
    (tmp_path / "a").write_bytes("Привет, мир".encode("koi8-r"))
    assert list(ngram.read(tmp_path / "a", encoding="koi8-r")) == ["Привет, мир"]
    for wrong in "utf-8", "klingon":
        with pytest.raises(ngram.NgramError, match="encoding='cp1252'"):
            list(ngram.read(tmp_path / "a", encoding=wrong))


@pytest.mark.parametrize(
    "data", [bytes(range(256)) * 9, b"a\0b\0", gzip.compress(b"a" * 99, mtime=0)[:-9]]
)
def test_what_is_not_text_is_refused_by_name(tmp_path, data):
    (tmp_path / "odd.bin").write_bytes(data)
    with pytest.raises(ngram.NgramError, match=r"odd\.bin"):
        ngram.train(ngram.read(tmp_path))


def test_a_folder_is_read_in_order_without_hidden_files_or_loops(tmp_path):
    for name in "b.txt", "a/c.txt", ".git/d", "a/.e", "a/old.ngram":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert list(ngram.read(tmp_path)) == ["a/c.txt", "b.txt"]


def test_missing_input_is_reported_at_once(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        ngram.read(tmp_path / "absent")
    with pytest.raises(ngram.NgramError, match="no files"):
        ngram.read(tmp_path)
    with pytest.raises(ngram.NgramError, match=r"read\(\*paths\)"):
        ngram.read(["a.txt"])


def test_a_folder_is_no_sentence_but_its_bare_name_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "books").mkdir()
    for name in "books/", "./books":
        with pytest.raises(ngram.NgramError, match="not a sentence"):
            ngram.train([name])
    assert "books" in ngram.train(["books"]).vocabulary
    assert "/" in ngram.train(["/"]).vocabulary
