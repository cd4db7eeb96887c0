"""The quality of what a model writes: samples, completions, help with typing, and spacing."""

import html
import json
import random
import re
import string
import sysconfig
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count, islice
from pathlib import Path
from statistics import fmean, quantiles
from xml.etree import ElementTree

import ngram

from .corpora import BOOKS
from .shared import Bench, heading, nltk_folder, part, peer_module, read_lines, row

# Defects in samples. These tests look at the training text, and share nothing with the sampler's.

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


def given_books(bench: Bench) -> tuple[str, list[str]]:
    """The whole text and the sentences of the books, which are in UTF-8 or Windows-1252."""
    texts, sentences = [], []
    for path in bench.given.books or [bench.text("emma")]:
        data = path.read_bytes()
        encoding = "utf-8" if data.decode(errors="replace").encode() == data else "cp1252"
        texts.append(data.decode(encoding))
        sentences += ngram.read(path, encoding=encoding)
    return "\n".join(texts), sentences


@part
def defects(bench: Bench) -> None:
    """Count the defects in samples from --books, beside markovify's, and time one sample."""
    markovify, (source, sentences) = peer_module("markovify"), given_books(bench)
    model, size = ngram.train(sentences), bench.size(2_000, 10)
    peer = (markovify.NewlineText if bench.given.messages else markovify.Text)(source).compile()
    tests = {"Verbatim, or a near-copy": near_copy_test(source)}
    if not bench.given.messages:
        tests |= {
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
    heading("In 1,000 samples", *tests, "Any", "µs a sample")
    for name, write in writers.items():
        model.sample(size)
        write()
        started = time.process_time()
        samples = [write() for _ in range(size)]
        seconds = time.process_time() - started
        found = [[test(text) for test in tests.values()] for text in samples]
        counts = [*map(sum, zip(*found, strict=True)), sum(map(any, found))]
        row(name, *(f"{n * 1000 / size:.1f}" for n in counts), f"{seconds / size * 1e6:.0f}")


# A blind reading. No automatic judge that was tried agrees with a reader, so this is the measure.
#
# Each run of `blind-samples` or `blind-completions` adds its texts to the folder --sheet, and
# shuffles all of them into sheet.txt. Give the reader that file alone, once it is complete.
# Choose settings on other books than you report on.

INSTRUCTIONS = """\
Accept a sentence (1) if it is grammatical as a whole and someone could have meant it. Reject (0) a
fragment, a second main verb, a subject that changes by accident, a statement that ends in "?", and
speech that runs into narration. Write number:verdict for each line, as in 17:1, to verdicts.txt.

"""

Texts = dict[str, list[list[str]]]
"""For each writer, its answers. An answer is one sample, or the completions of one prompt."""


def of_middling_length(write: Callable[[], str | None], n: int) -> list[list[str]]:
    """Short sentences are easier, so all writers are compared at one length."""
    texts = (" ".join((write() or "").split()) for _ in count())
    return [[text] for text in islice((t for t in texts if 10 <= len(t.split()) <= 20), n)]


@part
def blind_samples(bench: Bench) -> None:
    """Draw sentences of 10 to 20 words from --books, for a blind reading."""
    markovify, (text, sentences) = peer_module("markovify"), given_books(bench)
    size, peer_size, for_variety = bench.size((200, 100, 500), (2, 1, 5))
    model, walker = ngram.train(sentences), ngram.train(sentences, keep_sentences=False)
    seeds = count()
    found = {
        "ngram": of_middling_length(lambda: model.sample(seed=next(seeds))[0], size),
        "no kept sentences": of_middling_length(
            lambda: walker.sample(seed=next(seeds))[0], peer_size
        ),
    }
    random.seed(1)
    for state_size in 2, 3:
        peer = markovify.Text(text, state_size=state_size)
        found[f"markovify {state_size}"] = of_middling_length(peer.make_sentence, peer_size)

    apart = [model.sample(seed=seed)[0] for seed in range(for_variety)]
    print(f"{sum(len(each.split()) for each in sentences):,} words")
    print(f"Mean length: {fmean(len(each.split()) for each in apart):.1f} words")
    together = model.sample(for_variety, seed=1)
    print(f"Distinct of {for_variety}: {len(set(together))} in one call, {len(set(apart))} apart")
    ours, theirs = (fmean(bool(re.search('["“”]', t)) for t in each) for each in (apart, sentences))
    print(f"With quotes: {ours:.0%}, and {theirs:.0%} in the corpus")
    add_to_sheet(bench, "samples", found)


@part
def blind_completions(bench: Bench) -> None:
    """Finish prompts from the book --held-out, for a blind reading."""
    rng, sentences = random.Random(1), given_books(bench)[1]
    model, walker = ngram.train(sentences), ngram.train(sentences, keep_sentences=False)
    whole = [each for each in ngram.read(bench.option("held-out")) if re.match(r'"?[A-Z]', each)]
    long = [words for words in map(str.split, whole) if len(words) > 8]
    prompts = [
        " ".join(words[: rng.randint(3, 6)]) for words in rng.sample(long, bench.size(200, 2))
    ]

    joined = [each[: each.index(", and ") + 5] for each in whole if ", and " in each]
    joined = rng.sample(joined, bench.size(100, 2))
    firsts = [model.complete(prompt, partial=False)[0] for prompt in joined]
    [(opening, times)] = Counter(" ".join(each.added.split()[:2]) for each in firsts).most_common(1)
    print(f'After 100 prompts that end in ", and", the commonest opening is {opening!r}: {times}')
    found = {
        "ngram": [[each.text for each in model.complete(p, partial=False)] for p in prompts],
        "no kept sentences": [[walker.complete(p, partial=False)[0].text] for p in prompts],
    }
    add_to_sheet(bench, "completions", found)


def add_to_sheet(bench: Bench, kind: str, texts: Texts) -> None:
    folder, books = bench.option("sheet"), bench.given.books or [bench.text("emma")]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{kind}-{books[0].stem}-{len(books)}.json").write_text(json.dumps(texts))
    lines = "".join(f"{n} {text}\n" for n, text in enumerate(shuffled(folder)))
    (folder / "sheet.txt").write_text(INSTRUCTIONS + lines, "utf-8")


def drawn(folder: Path) -> dict[str, Texts]:
    return {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}


def shuffled(folder: Path) -> list[str]:
    answers = (a for texts in drawn(folder).values() for each in texts.values() for a in each)
    lines = sorted({text for answer in answers for text in answer})
    random.Random(1).shuffle(lines)
    return lines


@part
def blind_tally(bench: Bench) -> None:
    """Count the reader's verdicts, in verdicts.txt in the folder --sheet."""
    lines = shuffled(folder := bench.option("sheet"))
    if bench.quick:  # there is no reader
        verdicts = " ".join(f"{n}:{n % 2}" for n in range(len(lines)))
    else:
        verdicts = (folder / "verdicts.txt").read_text()
    accepted = {lines[int(n)]: v == "1" for n, v in re.findall(r"(\d+):([01])", verdicts)}
    for name, texts in drawn(folder).items():
        for writer, answers in texts.items():
            by_quotes = defaultdict(list)
            for first, *_ in answers:
                by_quotes["with quotes" if '"' in first else "without"].append(accepted[first])
            shares = [f"{fmean(accepted[answer[0]] for answer in answers):.0%} of {len(answers)}"]
            shares += [f"{fmean(each):.0%} {kind}" for kind, each in sorted(by_quotes.items())]
            if max(map(len, answers)) > 1:
                shares.append(f"{fmean(any(map(accepted.get, a)) for a in answers):.0%} for any")
            print(f"{name}, {writer}: {', '.join(shares)}")


# Help with typing.

REPORT_BOOK = "austen-persuasion"
CONFIDENCES = 0.1, 0.3, 0.5, 0.7, 0.9

Split = tuple[list[str], list[str]]
"""Sentences to train on, and sentences held out."""


def books(*names: str) -> list[str]:
    paths = [nltk_folder("gutenberg") / f"{name}.txt" for name in names]
    return [str(sentence) for path in paths for sentence in ngram.read(path, encoding="latin-1")]


def last_tenth_held_out(lines: list[str]) -> Split:
    lines = [line.strip() for line in lines if line.strip()]
    return lines[: len(lines) * 9 // 10], lines[len(lines) * 9 // 10 :]


def chat() -> Split:
    files = sorted(nltk_folder("nps_chat").glob("*.xml"))
    post = re.compile(r'<Post class="(?!System)[^>]*>(.*?)<terminals', re.DOTALL)
    posts = (text for path in files for text in post.findall(path.read_text("utf-8")))
    return last_tenth_held_out(list(map(html.unescape, posts)))


def speech() -> Split:
    lines = (nltk_folder("webtext") / "overheard.txt").read_text("latin-1").splitlines()
    return last_tenth_held_out([line.partition(": ")[2] for line in lines])


def french() -> Split:
    files = sorted(nltk_folder("europarl_raw/french").iterdir())
    text = "\n".join(read_lines(*files))
    return last_tenth_held_out(re.sub(r" (?=[,.])|(?<=\w') ", "", text).splitlines())


@cache
def held_out_texts() -> dict[str, Split]:
    novels = books(*(name for name in BOOKS if name != REPORT_BOOK)), books(REPORT_BOOK)
    return {"Novels": novels, "Chat": chat(), "Speech": speech(), "French": french()}


def is_right(offered: str, rest: str) -> bool:
    """An offer that stops inside a word is wrong."""
    ends_inside = offered[-1].isalnum() and re.match(r"['’-]?\w", rest[len(offered) :])
    return rest.startswith(offered) and not ends_inside


def cuts_of(sentences: list[str], cuts: int) -> Iterator[tuple[str, str]]:
    """What has been typed and what is to come, at random characters."""
    rng = random.Random(1)
    for sentence in rng.choices(sentences, list(map(len, sentences)), k=cuts):
        cut = rng.randrange(len(sentence))
        yield sentence[:cut], sentence[cut:]


@part
def honesty(bench: Bench) -> None:
    """How often `continuation` is right, at each confidence."""
    cuts = bench.size(4_000, 20)
    heading("Right (offered)", *map(str, CONFIDENCES))
    for name, (train, held_out) in held_out_texts().items():
        model, cells = ngram.train(train, 4), []
        for confidence in CONFIDENCES:
            offers = ((model.continuation(a, confidence), b) for a, b in cuts_of(held_out, cuts))
            outcomes = [is_right(offered, rest) for offered, rest in offers if offered]
            cells.append(f"{fmean(outcomes or [0]):.0%} ({len(outcomes) / cuts:.0%})")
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


@part
def keystrokes(bench: Bench) -> None:
    """The keystrokes that suggestions and grey text save."""
    ways = {
        "One suggestion": (1, False),
        "Grey text": (0, True),
        "Three suggestions": (3, False),
        "Three, and grey text": (3, True),
    }
    heading("Keystrokes saved", *ways)
    for name, (train, held_out) in held_out_texts().items():
        model, sentences = ngram.train(train, 4), random.Random(1).sample(held_out, bench.size(100))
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


def slips(sentences: list[str], most: int) -> Iterator[tuple[str, str, str, str]]:
    """For each sentence: what is before one lower-case word, the word, its typo, and the rest."""
    rng = random.Random(1)
    for sentence in rng.sample(sentences, min(len(sentences), most)):
        if words := list(re.finditer(r"(?<![\w'’-])[a-z]{3,}(?![\w'’-])", sentence)):
            word = rng.choice(words)
            yield sentence[: word.start()], word[0], mistyped(word[0], rng), sentence[word.end() :]


@part
def typos(bench: Bench) -> None:
    """How well `correct` mends typos, beside SymSpell."""
    symspell = peer_module("symspellpy")
    heading(
        *("Text", "Errors", "SymSpell's", "Ratio", "Other words harmed", "Sentences a second"),
        *("Suggested", "`suggest`, median and 99th percentile"),
    )
    for name, (train, held_out) in held_out_texts().items():
        model, peer = ngram.train(train, 4), symspell.SymSpell()
        cases = list(slips(held_out, bench.size(3_000, 20)))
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
            looked_up = peer.lookup(typo, symspell.Verbosity.TOP, include_unknown=True)
            peer_errors += looked_up[0].term != word
            start = time.perf_counter()
            suggested += word in model.suggest(before + typo)
            times.append(1000 * (time.perf_counter() - start))
        shares = f"{errors / len(cases):.1%}", f"{peer_errors / len(cases):.1%}"
        median, slowest = quantiles(times, n=100)[49::49]
        row(
            *(name, *shares, f"{errors / max(peer_errors, 1):.2f}", f"{harmed / others:.2%}"),
            *(f"{rate:,.0f}", f"{suggested / len(cases):.0%}", f"{median:.2f}, {slowest:.2f} ms"),
        )


# Writing real lines back as they were typed.


def typed_texts(bench: Bench) -> dict[str, list[str]]:
    """Each source's texts, by name."""
    corpora = nltk_folder()
    chats = sorted(corpora.glob("nps_chat/*.xml"))
    found = {"nps_chat": [p.text or "" for f in chats for p in ElementTree.parse(f).iter("Post")]}
    for path in sorted(corpora.glob("twitter_samples/*.json")):
        with path.open(encoding="utf-8") as records:
            found[f"twitter_samples/{path.name}"] = [json.loads(line)["text"] for line in records]
    for path in sorted(corpora.glob("webtext/*.txt")):
        found[f"webtext/{path.name}"] = [path.read_text("latin-1")]
    pages = markdown(Path(sysconfig.get_path("purelib")))
    return found | {"Markdown": list(islice(pages, bench.size(None, 2)))}


def markdown(packages: Path) -> Iterator[str]:
    for path in sorted([*packages.rglob("*.md"), *packages.glob("*/METADATA")]):
        text = path.read_text("utf-8", "replace")
        if path.suffix == ".md":
            yield text
        elif "text/markdown" in text:
            yield text.partition("\n\n")[2]


def survivors(lines: list[str]) -> tuple[int, int]:
    """How many lines a model of them writes back the same: as they are, and when balancing."""
    from ngram.tokens.writing.writer import COMPLETE  # no public call only balances

    tokenizer = ngram.train(lines, order=1).tokenizer
    tokenised = [(line, tokenizer.tokens(line)) for line in lines]
    return (
        sum(tokenizer.join(tokens) == line for line, tokens in tokenised),
        sum(tokenizer.kind.write(each, 0, None, COMPLETE).text == line for line, each in tokenised),
    )


@part
def round_trip(bench: Bench) -> None:
    """How many real lines come back as typed, runs of white space aside.

    The rules were chosen on the first half of each source, and the figures are of the second. The
    Markdown is that of the installed packages, so it varies with the environment.
    """
    totals: dict[str, list[int]] = {}
    for name, texts in typed_texts(bench).items():
        lines = [" ".join(line.split()) for text in texts for line in text.split("\n")]
        lines = list(filter(None, lines))
        lines = lines[len(lines) // 2 :]
        total = totals.setdefault(name.partition("/")[0], [0, 0, 0])
        for i, number in enumerate([len(lines), *survivors(lines)]):
            total[i] += number
    heading("Text", "Lines", "Come back", "Also unchanged by balancing")
    for name, (size, joined, balanced) in totals.items():
        row(name, f"{size:,}", f"{joined / size:.2%}", f"{balanced / size:.1%}")
