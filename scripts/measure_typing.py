"""Measure how honest `continuation` is, the keystrokes saved, and how well typos are mended.

    NLTK_DATA=... python scripts/measure_typing.py PART ...

NLTK_DATA holds gutenberg, webtext, nps_chat and europarl_raw.
"""

import argparse
import html
import random
import re
import string
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import fmean, quantiles

import nltk

import ngram

PROSE = [
    *("austen-emma", "austen-sense", "bryant-stories", "burgess-busterbrown", "carroll-alice"),
    *("chesterton-ball", "chesterton-brown", "chesterton-thursday", "edgeworth-parents"),
    "melville-moby_dick",
]
REPORT_BOOK = "austen-persuasion"
CUTS, TYPED_SENTENCES, MISTYPED_SENTENCES = 4_000, 100, 3_000
CONFIDENCES = 0.1, 0.3, 0.5, 0.7, 0.9

Split = tuple[list[str], list[str]]
"""Sentences to train on, and sentences held out."""


def corpus_folder(name: str) -> Path:
    return Path(nltk.data.find(f"corpora/{name}"))


def books(*names: str) -> list[str]:
    paths = [corpus_folder("gutenberg") / f"{name}.txt" for name in names]
    return [str(sentence) for path in paths for sentence in ngram.read(path, encoding="latin-1")]


def last_tenth_held_out(lines: list[str]) -> Split:
    lines = [line.strip() for line in lines if line.strip()]
    return lines[: len(lines) * 9 // 10], lines[len(lines) * 9 // 10 :]


def chat() -> Split:
    files = sorted(corpus_folder("nps_chat").glob("*.xml"))
    post = re.compile(r'<Post class="(?!System)[^>]*>(.*?)<terminals', re.DOTALL)
    posts = (text for path in files for text in post.findall(path.read_text("utf-8")))
    return last_tenth_held_out(list(map(html.unescape, posts)))


def speech() -> Split:
    lines = (corpus_folder("webtext") / "overheard.txt").read_text("latin-1").splitlines()
    return last_tenth_held_out([line.partition(": ")[2] for line in lines])


def french() -> Split:
    files = sorted(corpus_folder("europarl_raw/french").iterdir())
    text = "\n".join(path.read_text("utf-8") for path in files)
    return last_tenth_held_out(re.sub(r" (?=[,.])|(?<=\w') ", "", text).splitlines())


@cache
def held_out_texts() -> dict[str, Split]:
    novels = books(*PROSE), books(REPORT_BOOK)
    return {"Novels": novels, "Chat": chat(), "Speech": speech(), "French": french()}


def heading(*columns: str) -> None:
    print()
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def is_right(offered: str, rest: str) -> bool:
    """An offer that stops inside a word is wrong."""
    ends_inside = offered[-1].isalnum() and re.match(r"['’-]?\w", rest[len(offered) :])
    return rest.startswith(offered) and not ends_inside


def cuts_of(sentences: list[str]) -> Iterator[tuple[str, str]]:
    """What has been typed and what is to come, at random characters."""
    rng = random.Random(1)
    for sentence in rng.choices(sentences, list(map(len, sentences)), k=CUTS):
        cut = rng.randrange(len(sentence))
        yield sentence[:cut], sentence[cut:]


def honesty() -> None:
    heading("Right (offered)", *map(str, CONFIDENCES))
    for name, (train, held_out) in held_out_texts().items():
        model, cells = ngram.train(train, 4), []
        for confidence in CONFIDENCES:
            offers = ((model.continuation(a, confidence), b) for a, b in cuts_of(held_out))
            outcomes = [is_right(offered, rest) for offered, rest in offers if offered]
            cells.append(f"{fmean(outcomes):.0%} ({len(outcomes) / CUTS:.0%})")
        row(name, *cells)


def keys_to_type(model: ngram.Model, sentence: str, suggestions: int, has_grey: bool) -> int:
    """One key takes whichever right offer goes furthest, with the space after it."""
    keys = done = 0
    while done < len(sentence):
        typed, rest = sentence[:done], sentence[done:]
        offers = [model.continuation(typed)] if has_grey else []
        if suggestions:
            prefix = model.tokenizer.split_typing(typed)[1]
            words = model.suggest(typed, suggestions)
            offers += [word[len(prefix) :] for word in words if word.startswith(prefix)]
        taken = max((len(each) for each in offers if each and is_right(each, rest)), default=0)
        done += taken + (rest[taken : taken + 1] == " ") if taken else 1
        keys += 1
    return keys


def keystrokes() -> None:
    ways = {
        "One suggestion": (1, False),
        "Grey text": (0, True),
        "Three suggestions": (3, False),
        "Three, and grey text": (3, True),
    }
    heading("Keystrokes saved", *ways)
    for name, (train, held_out) in held_out_texts().items():
        model, sentences = ngram.train(train, 4), random.Random(1).sample(held_out, TYPED_SENTENCES)
        keys = (sum(keys_to_type(model, each, *way) for each in sentences) for way in ways.values())
        row(name, *(f"{1 - used / sum(map(len, sentences)):.1%}" for used in keys))


def mistyped(word: str, rng: random.Random) -> str:
    """The word with one letter left out, added, replaced, or swapped with the next."""
    typed = word
    while typed == word:
        i, letter = rng.randrange(len(word)), rng.choice(string.ascii_lowercase)
        head, here, rest = word[:i], word[i], word[i + 1 :]
        tails = rest, letter + here + rest, letter + rest, rest[:1] + here + rest[1:]
        typed = head + rng.choice(tails)
    return typed


def slips(sentences: list[str]) -> Iterator[tuple[str, str, str, str]]:
    """For each sentence: what is before one lower-case word, the word, its typo, and the rest."""
    rng = random.Random(1)
    for sentence in rng.sample(sentences, min(len(sentences), MISTYPED_SENTENCES)):
        if words := list(re.finditer(r"(?<![\w'’-])[a-z]{3,}(?![\w'’-])", sentence)):
            word = rng.choice(words)
            yield sentence[: word.start()], word[0], mistyped(word[0], rng), sentence[word.end() :]


def typos() -> None:
    from symspellpy import SymSpell, Verbosity

    heading(
        *("Text", "Errors", "SymSpell's", "Ratio", "Other words harmed", "Sentences a second"),
        *("Suggested", "`suggest`, median and 99th percentile"),
    )
    for name, (train, held_out) in held_out_texts().items():
        model, peer, cases = ngram.train(train, 4), SymSpell(), list(slips(held_out))
        for word in filter(str.isalpha, model.vocabulary):
            peer.create_dictionary_entry(word.lower(), model.count([word]))
        for sentence in train[:: len(train) // 50]:  # so that kernels are compiled
            model.correct(sentence.replace("e", "ee"))
        start = time.perf_counter()
        found = [model.corrections(before + typo + rest) for before, _, typo, rest in cases]
        rate = len(cases) / (time.perf_counter() - start)

        errors = peer_errors = harmed = others = suggested = 0
        times = []
        for (before, word, typo, rest), corrections in zip(cases, found, strict=True):
            mended = {each.start: each.word for each in corrections}
            errors += mended.pop(len(before), typo) != word
            harmed, others = harmed + len(mended), others + len((before + rest).split())
            peer_errors += peer.lookup(typo, Verbosity.TOP, include_unknown=True)[0].term != word
            start = time.perf_counter()
            suggested += word in model.suggest(before + typo)
            times.append(1000 * (time.perf_counter() - start))
        shares = f"{errors / len(cases):.1%}", f"{peer_errors / len(cases):.1%}"
        median, slowest = quantiles(times, n=100)[49::49]
        row(
            *(name, *shares, f"{errors / peer_errors:.2f}", f"{harmed / others:.2%}"),
            *(f"{rate:,.0f}", f"{suggested / len(cases):.0%}", f"{median:.2f}, {slowest:.2f} ms"),
        )


PARTS = {part.__name__: part for part in (honesty, keystrokes, typos)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=PARTS)
    for part in parser.parse_args().parts:
        PARTS[part]()


if __name__ == "__main__":
    main()
