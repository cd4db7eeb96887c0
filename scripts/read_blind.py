"""Have generated text read blind, beside markovify's.

    read_blind.py samples FOLDER NAME BOOK...              draw sentences of 10 to 20 words
    read_blind.py completions FOLDER NAME HELD_OUT BOOK... finish prompts from a held-out book
    read_blind.py sheet FOLDER                             shuffle all of them into sheet.txt
    read_blind.py tally FOLDER                             count the verdicts in verdicts.txt

Give the reader sheet.txt alone. It begins with the instructions. No automatic judge that was tried
agrees with a reader, so this is the measure. Choose settings on other books than you report on.
"""

import json
import random
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import fmean

import markovify

import ngram

SAMPLES, PEER_SAMPLES, PROMPTS, FOR_VARIETY = 200, 100, 200, 500
INSTRUCTIONS = """\
Accept a sentence (1) if it is grammatical as a whole and someone could have meant it. Reject (0) a
fragment, a second main verb, a subject that changes by accident, a statement that ends in "?", and
speech that runs into narration. Write number:verdict for each line, as in 17:1, to verdicts.txt.

"""

Texts = dict[str, list[list[str]]]
"""For each writer, its answers. An answer is one sample, or the completions of one prompt."""


def of_middling_length(write: Callable[[], str | None], n: int) -> list[list[str]]:
    """Short sentences are easier, so all writers are compared at one length."""
    texts = (" ".join((write() or "").split()) for _ in iter(int, 1))
    return [[text] for text in islice((t for t in texts if 10 <= len(t.split()) <= 20), n)]


def samples(*books: str) -> Texts:
    sentences = list(ngram.read(*books))
    model, walker = ngram.train(sentences), ngram.train(sentences, keep_sentences=False)
    seeds = iter(range(10**9))
    found = {
        "ngram": of_middling_length(lambda: model.sample(seed=next(seeds))[0], SAMPLES),
        "no kept sentences": of_middling_length(
            lambda: walker.sample(seed=next(seeds))[0], PEER_SAMPLES
        ),
    }
    random.seed(1)
    text = "\n".join(Path(book).read_text("utf-8") for book in books)
    for size in 2, 3:
        peer = markovify.Text(text, state_size=size)
        found[f"markovify {size}"] = of_middling_length(peer.make_sentence, PEER_SAMPLES)

    apart = [model.sample(seed=seed)[0] for seed in range(FOR_VARIETY)]
    print(f"{sum(len(each.split()) for each in sentences):,} words")
    print(f"Mean length: {fmean(len(each.split()) for each in apart):.1f} words")
    together = model.sample(FOR_VARIETY, seed=1)
    print(f"Distinct of {FOR_VARIETY}: {len(set(together))} in one call, {len(set(apart))} apart")
    ours, theirs = (fmean(bool(re.search('["“”]', t)) for t in each) for each in (apart, sentences))
    print(f"With quotes: {ours:.0%}, and {theirs:.0%} in the corpus")
    return found


def completions(held_out: str, *books: str) -> Texts:
    rng, sentences = random.Random(1), list(ngram.read(*books))
    model, walker = ngram.train(sentences), ngram.train(sentences, keep_sentences=False)
    whole = [each for each in ngram.read(held_out) if re.match(r'"?[A-Z]', each)]
    long = [words for words in map(str.split, whole) if len(words) > 8]
    prompts = [" ".join(words[: rng.randint(3, 6)]) for words in rng.sample(long, PROMPTS)]

    joined = [each[: each.index(", and ") + 5] for each in whole if ", and " in each]
    firsts = [model.complete(prompt, partial=False)[0] for prompt in rng.sample(joined, 100)]
    [(opening, count)] = Counter(" ".join(each.added.split()[:2]) for each in firsts).most_common(1)
    print(f'After 100 prompts that end in ", and", the commonest opening is {opening!r}: {count}')
    return {
        "ngram": [[each.text for each in model.complete(p, partial=False)] for p in prompts],
        "no kept sentences": [[walker.complete(p, partial=False)[0].text] for p in prompts],
    }


def drawn(folder: Path) -> dict[str, Texts]:
    return {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}


def shuffled(folder: Path) -> list[str]:
    answers = (a for texts in drawn(folder).values() for each in texts.values() for a in each)
    lines = sorted({text for answer in answers for text in answer})
    random.Random(1).shuffle(lines)
    return lines


def tally(folder: Path) -> None:
    lines, verdicts = shuffled(folder), (folder / "verdicts.txt").read_text()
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


def main(command: str, place: str, *arguments: str) -> None:
    folder = Path(place)
    folder.mkdir(parents=True, exist_ok=True)
    if command == "sheet":
        lines = "".join(f"{n} {text}\n" for n, text in enumerate(shuffled(folder)))
        (folder / "sheet.txt").write_text(INSTRUCTIONS + lines, "utf-8")
    elif command == "tally":
        tally(folder)
    else:
        name, *books = arguments
        texts = {"samples": samples, "completions": completions}[command](*books)
        (folder / f"{name}.json").write_text(json.dumps(texts))


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("samples", "completions", "sheet", "tally"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
