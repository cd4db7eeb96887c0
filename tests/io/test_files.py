import bz2
import gzip
import io
import lzma

import pytest

import ngram
from ngram.io.files import TextReader, read_text

PACKERS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress}


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
@pytest.mark.parametrize("padding", [b"", b"\0" * 8])
@pytest.mark.parametrize("block", [5, 1 << 22])
def test_every_stream_is_read(tmp_path, monkeypatch, pack, padding, block):
    monkeypatch.setattr("ngram.io.files.BLOCK", block)
    texts = ["café\n" * 40, "", "two\n", "three\n"]
    (tmp_path / "a").write_bytes(b"".join(pack(text.encode()) + padding for text in texts))
    assert read_text(tmp_path / "a") == "".join(texts)


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
@pytest.mark.parametrize(
    "damage", [lambda s: b"?" + s[1:], lambda s: s[:14] + b"????" + s[18:], lambda s: s[:-5]]
)
def test_a_damaged_later_stream_is_refused(tmp_path, pack, damage):
    stream = pack(b"the tide came in and the boats rose\n")
    (tmp_path / "a").write_bytes(stream + damage(stream))
    with pytest.raises(ngram.NgramError, match="fresh copy"):
        read_text(tmp_path / "a")


def test_a_file_that_the_browser_unpacked_may_keep_its_name(tmp_path):
    (tmp_path / "a.txt.gz").write_text("plain")
    assert read_text(tmp_path / "a.txt.gz") == "plain"


@pytest.mark.parametrize(
    ("line", "encoding"), [("Işık söndü", "cp1254"), ("Příliš", "cp1250"), ("£5", "cp1252")]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("part", [100, 1 << 25])
def test_a_code_page_is_never_guessed(tmp_path, monkeypatch, line, encoding, newline, part):
    monkeypatch.setattr("ngram.io.files.BLOCK", 64)
    monkeypatch.setattr("ngram.corpus.sources.PART", part)
    lines = ["plain words"] * 90 + [line, "more"]
    (tmp_path / "old").write_text("\n".join(lines), encoding, newline=newline)
    with pytest.raises(ngram.NgramError, match=r"old is not.* line 91 .*encoding='cp1252'"):
        list(ngram.read(tmp_path, split="lines"))
    assert list(ngram.read(tmp_path, encoding=encoding)) == lines


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_outranks_the_named_encoding(tmp_path, encoding):
    (tmp_path / "a").write_text("café", encoding)
    assert read_text(tmp_path / "a", "cp1252") == "café"


def test_a_code_page_named_for_one_file_does_not_garble_another(tmp_path):
    for name, encoding in ("a", "cp1252"), ("b", "utf-8-sig"):
        (tmp_path / name).write_text("café", encoding)
    assert list(ngram.read(tmp_path, encoding="cp1252")) == ["café", "café"]
    (tmp_path / "c").write_text("café", "utf-8")
    with pytest.raises(ngram.NgramError, match="c is in UTF-8"):
        ngram.read(tmp_path, encoding="cp1252")


@pytest.mark.parametrize("block", [4, 5, 6, 7, 1 << 22])
def test_utf_8_is_checked_wherever_a_block_ends(tmp_path, monkeypatch, block):
    monkeypatch.setattr("ngram.io.files.BLOCK", block)
    data = "\ufeffé€😀\r\n😀€é\r😀".encode()
    (tmp_path / "a").write_bytes(data)
    assert read_text(tmp_path / "a") == "é€😀\n😀€é\n😀"
    for damaged in data[:-1], data[:-1] + b"x", data + b"\xed\xa0\x80":
        (tmp_path / "a").write_bytes(damaged)
        with pytest.raises(ngram.NgramError, match="not in utf-8: line 3 "):
            read_text(tmp_path / "a")


def test_a_range_is_read_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr("ngram.io.files.BLOCK", 4)
    file = io.BytesIO("no\ncafé au lait\nnor this".encode())
    file.seek(3)
    chunks = iter(TextReader(file, "a", None, size=14))
    assert (next(chunks), file.tell()) == (b"caf", 7)
    assert b"".join(chunks).decode() == "é au lait\n"


def test_half_a_pair_in_utf_16_is_found_by_its_line_or_skipped(tmp_path):
    text = "\ufeffid,text\n1,One.\n2,Half \ud83d here.\n3,Three.\n"
    (path := tmp_path / "a.csv").write_bytes(text.encode("utf-16-le", "surrogatepass"))
    with pytest.raises(ngram.NgramError, match="line 3 has"):
        read_text(path)
    assert list(ngram.read(path, column="text", skip_bad=True)) == ["One.", "Three."]
