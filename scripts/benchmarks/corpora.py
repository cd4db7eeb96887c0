"""Making the corpora, their tiny stand-ins for --quick, and the README's chart.

brown.{train,dev,test}.txt  Brown in lower case, split by document 8:1:1. Words seen once in
                            train are spelled _rare_ in all three
mix.{train,test}.txt        All the English text at hand. Every 20th block of 100 distinct
                            sentences is test
mix.raw.txt                 The same sentences untokenised, in hard-wrapped paragraphs
emma.txt                    One novel, as it came

The first five have one tokenised sentence a line.
"""

import gzip
import html
import json
import os
import re
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import ngram

from .shared import ROOT, Bench, Missing, nltk_folder, part

WORD = re.compile(r"\w+(?:'\w+)?|[^\w\s]")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z\"'])|\n\s*\n")
PROSE = ["gutenberg", "reuters", "abc", "state_union", "inaugural", "webtext"]
LINE_BY_LINE = ["movie_reviews", "europarl_raw/english"]
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")

# The books of NLTK's gutenberg, and the languages of its europarl_raw, that some part reads.
BOOKS = [
    *("austen-emma", "austen-persuasion", "austen-sense", "bryant-stories", "burgess-busterbrown"),
    *("carroll-alice", "chesterton-ball", "chesterton-brown", "chesterton-thursday"),
    *("edgeworth-parents", "melville-moby_dick"),
]
LANGUAGES = [
    *("danish", "dutch", "english", "finnish", "french", "german", "greek", "italian"),
    *("portuguese", "spanish", "swedish"),
]

# A row of performance.md whose ratio is in bold, and the chart's sizes in pixels.
ROW = re.compile(r"^\| ([^|]+) \|[^|]+\| ([^|:]+):[^|]+\| \*\*([\d.]+)×\*\* \|", re.MULTILINE)
LEFT, BAR, LINE = 330, 330, 38


@part
def corpora(bench: Bench) -> None:
    """Write the corpora, from NLTK's data and Debian's dict-gcide."""
    if bench.quick or not GCIDE.exists():
        raise Missing("NLTK's real data and Debian's dict-gcide")
    source, target = nltk_folder(), bench.option("corpora")
    target.mkdir(parents=True, exist_ok=True)
    write_brown(source, target)
    write_mix(source, target)
    shutil.copyfile(source / "gutenberg/austen-emma.txt", target / "emma.txt")


def texts(folder: Path) -> Iterator[str]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.name not in ("README", "cats.txt", "stopwords"):
            yield path.read_text("latin-1")


def write(path: Path, lines: Iterable[str]) -> None:
    text = "".join(line + "\n" for line in lines)
    path.write_text(text, "utf-8")
    print(f"{path.name}: {text.count(chr(10)):,} sentences, {len(text.split()):,} words")


def brown_documents(source: Path) -> list[list[list[str]]]:
    documents = []
    for path in sorted((source / "brown").glob("c[a-r][0-9][0-9]")):
        lines = filter(None, map(str.split, path.read_text("latin-1").splitlines()))
        documents.append([[tagged.rsplit("/", 1)[0] for tagged in line] for line in lines])
    return documents


def write_brown(source: Path, out: Path) -> None:
    parts: dict[str, list[list[str]]] = {"train": [], "dev": [], "test": []}
    for number, document in enumerate(brown_documents(source)):
        part = {8: "dev", 9: "test"}.get(number % 10, "train")
        parts[part] += [[word.lower() for word in sentence] for sentence in document]
    seen = Counter(word for sentence in parts["train"] for word in sentence)
    for part, sentences in parts.items():
        lines = (" ".join(w if seen[w] > 1 else "_rare_" for w in s) for s in sentences)
        write(out / f"brown.{part}.txt", lines)


def mixed_sentences(source: Path) -> Iterator[str]:
    for document in brown_documents(source):
        yield from map(" ".join, document)
    for name in PROSE:
        for text in texts(source / name):
            yield from SENTENCE_END.split(text)
    for name in LINE_BY_LINE:
        for text in texts(source / name):
            yield from text.splitlines()
    for path in sorted((source / "framenet_v17").glob("[lf]u*/*.xml")):
        yield from map(html.unescape, re.findall(r"<text>(.*?)</text>", path.read_text("utf-8")))
    yield from SENTENCE_END.split(gzip.decompress(GCIDE.read_bytes()).decode("latin-1"))


def write_prose(path: Path, sentences: list[str]) -> None:
    paragraphs = (" ".join(sentences[i : i + 5]) for i in range(0, len(sentences), 5))
    text = "".join(textwrap.fill(each, 72, break_long_words=False) + "\n\n" for each in paragraphs)
    path.write_text(text, "utf-8")
    print(f"{path.name}: {path.stat().st_size:,} bytes")


def write_mix(source: Path, out: Path) -> None:
    raw = {tokenised(sentence): sentence for sentence in mixed_sentences(source)}
    lines = list(filter(None, raw))
    write_prose(out / "mix.raw.txt", [" ".join(raw[line].split()) for line in lines])
    write(out / "mix.train.txt", (s for i, s in enumerate(lines) if i // 100 % 20))
    write(out / "mix.test.txt", (s for i, s in enumerate(lines) if not i // 100 % 20))


def tokenised(sentence: str) -> str:
    return " ".join(WORD.findall(sentence))


def write_stand_ins(bench: Bench) -> None:
    """Put text sampled from the built-in story in the place of every corpus, NLTK's included."""
    story, rng = ngram.example("harbour.txt"), np.random.default_rng(1)
    model, folder = ngram.train(ngram.read(story), 3), bench.scratch / "corpora"

    def sampled(name: str, count: int, form=str, frame: str = "{}\n") -> None:
        sentences = model.sample(count, smoothed=True, raw=True, seed=rng)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(frame.format("\n".join(map(form, sentences))), "utf-8")

    for name in "brown.train", "mix.train":
        sampled(f"{name}.txt", 1_500, tokenised)
    for name in "brown.dev", "brown.test", "mix.test":
        sampled(f"{name}.txt", 300, tokenised)
    sampled("mix.raw.txt", 1_500)
    for name in BOOKS:
        sampled(f"gutenberg/{name}.txt", 150)
    for language in LANGUAGES:
        for sitting in range(3):
            sampled(f"europarl_raw/{language}/{sitting}", 100, tokenised)
    post = '<Post class="Statement">{}<terminals/></Post>'
    sampled("nps_chat/a.xml", 200, lambda text: post.format(html.escape(text)), "<a>{}</a>")
    sampled("twitter_samples/a.json", 50, lambda text: json.dumps({"text": text}))
    sampled("webtext/overheard.txt", 200, "Keeper: {}".format)
    shutil.copyfile(story, folder / "emma.txt")

    os.environ["NLTK_DATA"] = str(bench.scratch)
    bench.given.corpora, bench.given.held_out = folder, story
    bench.given.sheet = bench.scratch / "sheet"


@part
def chart(bench: Bench) -> None:
    """Draw the README's chart, from the ratios in bold in performance.md."""
    docs = ROOT / "docs/reference"
    drawn = bars((docs / "performance.md").read_text("utf-8"))
    (bench.size(docs, bench.scratch) / "ratios.svg").write_text(drawn, "utf-8")


def bars(page: str) -> str:
    rows = sorted(ROW.findall(page.replace("`", "")), key=lambda row: -float(row[2]))
    unit, height = BAR / float(rows[0][2]), LINE * len(rows) + 44
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + BAR + 60} {height}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        f'<text x="{LEFT}" y="20" font-weight="bold">Times as fast as the peer</text>',
    ]
    for i, (work, peer, ratio) in enumerate(rows):
        top, width = 34 + LINE * i, float(ratio) * unit
        label = f'<text x="{LEFT - 10}" text-anchor="end"'
        shapes += [
            f'{label} y="{top + 11}">{html.escape(work)}</text>',
            f'{label} y="{top + 26}" font-size="11" fill="#666">{html.escape(peer)}</text>',
            f'<rect x="{LEFT}" y="{top + 2}" width="{width:.1f}" height="22" fill="#2a6f97"/>',
            f'<text x="{LEFT + width + 6:.1f}" y="{top + 18}" font-weight="bold">{ratio}×</text>',
        ]
    return "\n".join([*shapes, "</svg>", ""])
