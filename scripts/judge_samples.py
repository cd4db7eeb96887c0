"""Count the defects in default samples, beside markovify's, and time one sample of each.

    python scripts/judge_samples.py books BOOK...   raw books, in UTF-8 or Windows-1252
    python scripts/judge_samples.py lines FILE...   chat or the like, a message a line

The tests here look at the training text itself, and share nothing with the sampler's own.
"""

import random
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import markovify

import ngram

SAMPLES = 2_000
HEADING = re.compile(
    r"^\W*(CHAPTER|Chapter|BOOK|VOLUME|PART)\b|^[\W\dIVXLC]*$|\[(Pg )?\d+\]|^\W*\d"
)
LICENCE = re.compile(r"(?i)gutenberg|\be-?texts?\b|\bebooks?\b|electronic works?|copyright|refund")
CLOSED = re.compile(r"""[.!?…]["'”’)\]_*]*$""")
SPEECH_TAG = re.compile(r"[,?!] (said|cried|replied|asked) [A-Z]")


def near_copy_test(source: str) -> Callable[[str], bool]:
    """markovify's rule, made stricter by ignoring the quotes that either tool may add or drop."""

    def bare(text: str) -> str:
        return " ".join(re.sub('["“”]', "", text).split())

    source = bare(source)

    def is_near_copy(text: str) -> bool:
        words = bare(text).split()
        shared = min(15, round(0.7 * len(words)))
        runs = (words[i : i + shared + 1] for i in range(max(len(words) - shared, 1)))
        return any(" ".join(run) in source for run in runs)

    return is_near_copy


def main(kind: str, *paths: str) -> None:
    texts = [decoded(Path(path).read_bytes()) for path in paths]
    source = "\n".join(texts)
    corpus = [
        sentence
        for path in paths
        for sentence in ngram.read(path, encoding=encoding_of(Path(path).read_bytes()))
    ]
    model = ngram.train(corpus)
    peer = (markovify.Text if kind == "books" else markovify.NewlineText)(source).compile()
    defects = {"Verbatim, or a near-copy": near_copy_test(source)}
    if kind == "books":
        defects |= {
            "A heading or page number": lambda text: text.isupper() or bool(HEADING.search(text)),
            "Licence text": lambda text: bool(LICENCE.search(text)),
            "No closing mark": lambda text: not CLOSED.search(text),
            "A speech tag without quotes": lambda text: (
                bool(SPEECH_TAG.search(text)) and not re.search("[\"'“‘]", text)
            ),
            "Over 40 words": lambda text: len(text.split()) > 40,
        }
    random.seed(1)
    writers = {
        "ngram": lambda: model.sample()[0],
        "raw": lambda: model.sample(raw=True)[0],
        "markovify": lambda: next(filter(None, iter(peer.make_sentence, ""))),
    }
    print(f"Per 1,000 samples: | {' | '.join(defects)} | Any | µs a sample")
    for name, write in writers.items():
        model.sample(SAMPLES)
        write()
        started = time.process_time()
        samples = [write() for _ in range(SAMPLES)]
        seconds = time.process_time() - started
        found = [[test(text) for test in defects.values()] for text in samples]
        counts = [*map(sum, zip(*found, strict=True)), sum(map(any, found))]
        figures = " | ".join(f"{count * 1000 / SAMPLES:.1f}" for count in counts)
        print(f"{name} | {figures} | {seconds / SAMPLES * 1e6:.0f}")


def encoding_of(data: bytes) -> str:
    return "utf-8" if data.decode(errors="replace").encode() == data else "cp1252"


def decoded(data: bytes) -> str:
    return data.decode(encoding_of(data))


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("books", "lines"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
