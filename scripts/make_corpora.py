#!/usr/bin/env python3
"""Write the benchmark corpora, one tokenised sentence a line.

    make_corpora.py NLTK_DATA OUT

NLTK_DATA is the folder that holds NLTK's corpora/ (conda-forge's nltk_data package
installs it as lib/nltk_data). Debian's dict-gcide must be installed. Standard library only.

OUT/brown.{train,dev,test}.txt  Brown, lower case; split by document 8:1:1; words seen
                                once in train are spelled _rare_ in all three
OUT/mix.{train,test}.txt        all the English text at hand; every 20th block of 100
                                distinct sentences is test
OUT/mix.raw.txt                 the same sentences untokenised, in hard-wrapped paragraphs
OUT/emma.txt                    one novel, as it came
"""

import gzip
import html
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

WORD = re.compile(r"\w+(?:'\w+)?|[^\w\s]")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z\"'])|\n\s*\n")
PROSE = ["gutenberg", "reuters", "abc", "state_union", "inaugural", "webtext"]
LINE_BY_LINE = ["movie_reviews", "europarl_raw/english"]
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")


def texts(folder: Path) -> Iterator[str]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.name not in ("README", "cats.txt", "stopwords"):
            yield path.read_text("latin-1")


def write(path: Path, lines: Iterable[str]) -> None:
    text = "".join(line + "\n" for line in lines)
    path.write_text(text, "utf-8")
    print(f"{path.name}: {text.count(chr(10)):,} sentences, {len(text.split()):,} words")


def brown_documents(corpora: Path) -> list[list[list[str]]]:
    documents = []
    for path in sorted((corpora / "brown").glob("c[a-r][0-9][0-9]")):
        lines = filter(None, map(str.split, path.read_text("latin-1").splitlines()))
        documents.append([[tagged.rsplit("/", 1)[0] for tagged in line] for line in lines])
    return documents


def write_brown(corpora: Path, out: Path) -> None:
    parts: dict[str, list[list[str]]] = {"train": [], "dev": [], "test": []}
    for number, document in enumerate(brown_documents(corpora)):
        part = {8: "dev", 9: "test"}.get(number % 10, "train")
        parts[part] += [[word.lower() for word in sentence] for sentence in document]
    seen = Counter(word for sentence in parts["train"] for word in sentence)
    for part, sentences in parts.items():
        lines = (" ".join(w if seen[w] > 1 else "_rare_" for w in s) for s in sentences)
        write(out / f"brown.{part}.txt", lines)


def mixed_sentences(corpora: Path) -> Iterator[str]:
    for document in brown_documents(corpora):
        yield from map(" ".join, document)
    for name in PROSE:
        for text in texts(corpora / name):
            yield from SENTENCE_END.split(text)
    for name in LINE_BY_LINE:
        for text in texts(corpora / name):
            yield from text.splitlines()
    for path in sorted((corpora / "framenet_v17").glob("[lf]u*/*.xml")):
        yield from map(html.unescape, re.findall(r"<text>(.*?)</text>", path.read_text("utf-8")))
    yield from SENTENCE_END.split(gzip.decompress(GCIDE.read_bytes()).decode("latin-1"))


def write_prose(path: Path, sentences: list[str]) -> None:
    paragraphs = (" ".join(sentences[i : i + 5]) for i in range(0, len(sentences), 5))
    text = "".join(textwrap.fill(each, 72, break_long_words=False) + "\n\n" for each in paragraphs)
    path.write_text(text, "utf-8")
    print(f"{path.name}: {path.stat().st_size:,} bytes")


def write_mix(corpora: Path, out: Path) -> None:
    raw = {" ".join(WORD.findall(sentence)): sentence for sentence in mixed_sentences(corpora)}
    lines = list(filter(None, raw))
    write_prose(out / "mix.raw.txt", [" ".join(raw[line].split()) for line in lines])
    write(out / "mix.train.txt", (s for i, s in enumerate(lines) if i // 100 % 20))
    write(out / "mix.test.txt", (s for i, s in enumerate(lines) if not i // 100 % 20))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    source, target = Path(sys.argv[1]) / "corpora", Path(sys.argv[2])
    target.mkdir(parents=True, exist_ok=True)
    write_brown(source, target)
    write_mix(source, target)
    (target / "emma.txt").write_bytes((source / "gutenberg" / "austen-emma.txt").read_bytes())
