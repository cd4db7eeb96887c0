"""Measure how often `fill` finds a word that was removed from a held-out book.

    NLTK_DATA=... python scripts/benchmark_blanks.py CORPORA [PART ...]

CORPORA is the folder that make_corpora.py wrote, and NLTK_DATA holds gutenberg. `weights` tries
settings on two books, and `accuracy` reports the defaults on two others. No model is trained on
any of the four. cloze.py makes the questions. `compact` times an open blank on a compact model.
"""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmark_prediction import heading, lines, row
from cloze import BLANK, Question, QuestionSetter
from make_corpora import SENTENCE_END, WORD
from measuring import arguments

import ngram
from ngram.generation import blanks

ORDER = 4
DEV = "chesterton-thursday", "austen-persuasion"
TEST = "chesterton-brown", "austen-sense"
NOVELS = (
    "austen-emma",
    "bryant-stories",
    "burgess-busterbrown",
    "carroll-alice",
    "chesterton-ball",
    "edgeworth-parents",
    "melville-moby_dick",
)
QUESTIONS = {"rare": 3_000, "common": 2_000, "ordinary": 2_500, "open": 1_500}


def books(*names: str) -> list[str]:
    """Read, split and tokenised as make_corpora.py does for mix."""
    paths = (Path(os.environ["NLTK_DATA"], f"corpora/gutenberg/{name}.txt") for name in names)
    sentences = (each for path in paths for each in SENTENCE_END.split(path.read_text("latin-1")))
    return [line for each in sentences if (line := " ".join(WORD.findall(each)))]


def training_texts(corpora: Path) -> Iterator[tuple[str, list[str]]]:
    held_out = set(books(*DEV, *TEST))
    yield "Seven novels", [line for line in books(*NOVELS) if line not in held_out]
    mix = [line for line in lines(corpora / "mix.train.txt") if line not in held_out]
    yield "A fifth of mix", [line for i, line in enumerate(mix) if i // 100 % 5 == 0]
    yield "mix", mix


def set_questions(
    plain: ngram.Model, counts: Counter[str], names: Sequence[str]
) -> dict[str, list[Question]]:
    setter = QuestionSetter(plain, counts, books(*names))
    return {kind: list(islice(getattr(setter, kind)(), size)) for kind, size in QUESTIONS.items()}


def share_right(model: ngram.Model, questions: list[Question]) -> str:
    right = 0
    for tokens, answer, choices in questions:
        right += model.fill(tokens, 1, choices=choices)[0].tokens[tokens.index(BLANK)] == answer
    return f"{right / len(questions):.1%}"


def weighing(weight: float, rare_choice_weight: float) -> AbstractContextManager[object]:
    return patch.multiple(blanks, WEIGHT=weight, RARE_CHOICE_WEIGHT=rare_choice_weight)


def weights(model: ngram.Model, plain: ngram.Model, counts: Counter[str], title: str) -> None:
    questions = set_questions(plain, counts, DEV)
    heading(f"{title}: settings", "Weight", "Of rare choices", *questions)
    flat = [(weight, weight) for weight in (0, 0.25, 0.5, 1, 3)]
    for pair in *flat, *((0.25, weight) for weight in (1, 2, 3, 5)):
        with weighing(*pair):
            row(*pair, *(share_right(model, each) for each in questions.values()))


def accuracy(model: ngram.Model, plain: ngram.Model, counts: Counter[str], title: str) -> None:
    questions = set_questions(plain, counts, TEST)
    heading(title, "Model", *(f"{len(each):,} {kind}" for kind, each in questions.items()))
    row("Plain", *(share_right(plain, each) for each in questions.values()))
    with weighing(0, 0):
        row("Ensemble's score alone", *(share_right(model, each) for each in questions.values()))
    row("Ensemble", *(share_right(model, each) for each in questions.values()))


def compact(model: ngram.Model, plain: ngram.Model, counts: Counter[str], title: str) -> None:
    questions = list(islice(QuestionSetter(plain, counts, books(*TEST)).open(), 200))
    heading(f"{title}: an open blank", "Model", "Median", "Slowest")
    for name, each in ("Full", plain), ("Compact", plain.compact()):
        seconds = []
        for tokens, _, _ in questions[0], *questions:  # the first call warms up
            start = time.process_time()
            each.fill(tokens)
            seconds.append(time.process_time() - start)
        row(name, *(f"{1000 * of(seconds[1:]):.0f} ms" for of in (median, max)))


PARTS = {part.__name__: part for part in (weights, accuracy, compact)}


def main() -> None:
    corpora, parts = arguments(__doc__, PARTS)
    for name, text in training_texts(corpora):
        model = ngram.train(text, ORDER, tokenizer="whitespace", ensemble=True)
        counts = Counter(word for line in text for word in line.split())
        title = f"{name}, {counts.total():,} tokens"
        for part in parts:
            PARTS[part](model, model.smoothed("kneser-ney"), counts, title)


if __name__ == "__main__":
    main()
