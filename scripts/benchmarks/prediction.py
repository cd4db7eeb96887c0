"""How well models predict held-out text: the ensemble and its cost, blanks, and classifying."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import accumulate, islice
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import ngram

from .corpora import BOOKS, SENTENCE_END, tokenised
from .shared import ORDER_5, Bench, heading, megabytes, nltk_folder, part, read_lines, row

# Tuned discounts, the ensemble and adapting.


def compare(
    title: str, train: Sequence[str], dev: Sequence[str], test: Sequence[str], completion: bool
) -> None:
    fit = partial(ngram.train, train, 5, tokenizer="whitespace")
    plain, ensemble = fit(), fit(dev=dev, ensemble=True)
    typing = ["Top 1", "Top 3", "Keystrokes saved"] * completion
    heading(title, "Perplexity", "Of known tokens", *typing)
    for name, model, adapt in [
        ("Plain", plain, False),
        ("Tuned discounts", fit(dev=dev), False),
        ("Ensemble, without `dev`", fit(ensemble=True), False),
        ("Ensemble", ensemble, False),
        ("Plain, adaptive", plain, True),
        ("Ensemble, adaptive", ensemble, True),
    ]:
        result = model.evaluate(test, adapt=adapt, completion=completion)
        shares = (result.top1, result.top3, result.keystrokes_saved) if completion else ()
        perplexities = f"{result.perplexity:.1f}", f"{result.perplexity_known:.1f}"
        row(name, *perplexities, *(f"{share:.1%}" for share in shares))


@part
def ensemble(bench: Bench) -> None:
    """What tuned discounts, the ensemble and adapting gain, on Brown and Europarl."""
    train, dev, test = (bench.lines(f"brown.{name}") for name in ("train", "dev", "test"))
    compare("Brown", train, dev, test[: bench.size(None, 5)], completion=True)
    for language in bench.size(["german", "finnish", "french"], ["german"]):
        # Of a language's ten sittings, the last is the test text and the one before is dev.
        *train, dev, test = sorted(nltk_folder(f"europarl_raw/{language}").iterdir())
        texts = read_lines(*train), read_lines(dev), read_lines(test)
        compare(f"Europarl, {language}", *texts, completion=False)


@part
def ensemble_brown(bench: Bench) -> None:
    """What training and scoring with an ensemble cost on Brown."""
    heading("Brown", "Cost")
    path, dev = bench.scratch / "ensemble.ngram", ("--dev", bench.text("brown.dev"))
    ways = {"`--dev`": dev, "`--ensemble`": ("--ensemble",), "both": ("--ensemble", *dev)}
    for name in bench.size(ways, ["both"]):
        cost = bench.command("train", bench.text("brown.train"), "-o", path, *ORDER_5, *ways[name])
        row(f"Training with {name}", f"{cost}; the file is {megabytes(path)}")
    report_scoring(bench, ngram.load(path), bench.lines("brown.test"))


@part
def ensemble_mix(bench: Bench) -> None:
    """What an ensemble gains and costs on mix, without dev."""
    heading("mix", "Result")
    path, test = bench.scratch / "ensemble.ngram", bench.lines("mix.test")
    for name, *options in ["Plain"], ["Ensemble", "--ensemble"]:
        arguments = bench.text("mix.train"), "-o", path, *ORDER_5, *options
        row(name, f"{bench.command('train', *arguments, repeats=1)}; the file is {megabytes(path)}")
        model = ngram.load(path)
        for label, adapt in (name, False), (f"{name}, adaptive", True):
            result = model.evaluate(test, adapt=adapt)
            row(label, f"perplexity {result.perplexity:.1f}, {result.perplexity_known:.1f} known")
    report_scoring(bench, model, test)


def report_scoring(bench: Bench, model: ngram.Model, test: list[str]) -> None:
    tokens = model.evaluate(test).tokens
    calls = {
        "Scoring, one thread": partial(model.score_many, test, threads=1),
        "Scoring, every core": partial(model.score_many, test),
        "Scoring while adapting": partial(model.evaluate, test, adapt=True),
    }
    for work, seconds in zip(calls, bench.side_by_side(*calls.values()), strict=True):
        row(work, f"{tokens / seconds:,.0f} tokens a second")
    report_single_calls(bench, model, test)


def microseconds_each(bench: Bench, call: Callable[[Any], object], items: Sequence[object]) -> str:
    (seconds,) = bench.side_by_side(lambda: [call(item) for item in items])
    return f"{seconds / len(items) * 1e6:,.1f}"


def report_single_calls(bench: Bench, ensemble: ngram.Model, test: list[str]) -> None:
    """On sentences of 20 to 28 words, or their first four. The views have observed other text."""
    sentences = [line for line in test if 20 <= len(line.split()) <= 28][: bench.size(200, 2)]
    prompts = [" ".join(line.split()[:4]) for line in sentences]
    blanked = [" ".join([*words[:6], "___", *words[7:]]) for words in map(str.split, sentences)]
    choices = ["cat", "house", "the", "was", "green"]
    plain = ensemble.smoothed("kneser-ney")
    views = {"Plain view": plain.adaptive(), "Ensemble view": ensemble.adaptive()}
    columns = {}
    for view in views.values():
        view.observe(test[-1_000:])
    for name, model in {"Plain": plain, "Ensemble": ensemble, **views}.items():
        calls = {
            "`step`": (partial(model.step, word="the"), list(map(model.start, prompts))),
            "`start`": (model.start, prompts),
            "`prob`": (partial(model.prob, "the"), prompts),
            "`score`": (model.score, sentences),
            "`explain`": (model.explain, sentences),
            "`predict`": (model.predict, prompts),
            "`distribution`": (model.distribution, prompts),
            "`fill`, five choices": (partial(model.fill, choices=choices), blanked),
            "`fill`, an open blank": (model.fill, blanked[:10]),
        }
        if name in views:
            calls["`observe`"] = views[name].observe, sentences
        columns[name] = {work: microseconds_each(bench, *call) for work, call in calls.items()}
    heading("One call, in µs", *columns)
    for work in columns["Ensemble view"]:
        row(work, *(column.get(work, "") for column in columns.values()))


# Fill-in-the-blank questions, made from books that no model is trained on.

BLANK = "___"
DECOYS = 4
# The greatest share of the training text that a rare word has, and the least count of any choice.
RARE, LEAST_COUNT = 1e-4, 3
COMMON_WORDS = 100
# So many words are drawn to fit the left side of a blank, and the best few of them on the right.
DRAWN, SHORTLISTED = 150, 30
# A decoy is within this factor of the answer's frequency.
SIMILAR = 10
QUESTIONS = {"rare": 3_000, "common": 2_000, "ordinary": 2_500, "open": 1_500}
DEV_BOOKS = "chesterton-thursday", "austen-persuasion"
TEST_BOOKS = "chesterton-brown", "austen-sense"


class Question(NamedTuple):
    tokens: list[str]
    answer: str
    choices: list[str] | None


class QuestionSetter:
    """Sets at most one question of a kind on each sentence of 10 to 40 tokens.

    Only words in lower case are removed or offered, so that no name gives an answer away.
    """

    def __init__(
        self, model: ngram.Model, counts: Counter[str], sentences: Sequence[str], rare: float
    ) -> None:
        self._model, self._random = model, np.random.default_rng(1)
        self._sentences = [words for words in map(str.split, sentences) if 10 <= len(words) <= 40]
        self._random.shuffle(self._sentences)
        self._counts = np.array([counts[word] for word in model.vocabulary])
        is_word = np.array([word.isalpha() and word.islower() for word in model.vocabulary])
        self._is_word = is_word & (self._counts >= LEAST_COUNT)
        self._is_rare = self._is_word & (self._counts < rare * counts.total())
        self._is_common = self._is_word & (self._is_word.cumsum() <= COMMON_WORDS)

    def rare(self) -> Iterator[Question]:
        """A rare word, among rare decoys that suit the words on either side."""
        for before, answer, after in self._gaps(self._is_rare):
            count = self._counts[self._model.vocabulary.index(answer)]
            is_similar = (self._counts <= count * SIMILAR) & (self._counts * SIMILAR >= count)
            drawn = self._draw(before, answer, self._is_rare & is_similar, DRAWN)
            fits = [self._model.prob(after[0], [*before[-2:], word], bos=False) for word in drawn]
            shortlist = [drawn[i] for i in np.argsort(fits, kind="stable")[-SHORTLISTED:]]
            decoys = self._random.choice(shortlist, DECOYS, replace=False).tolist()
            yield Question([*before, BLANK, *after], answer, sorted([answer, *decoys]))

    def common(self) -> Iterator[Question]:
        """One of the commonest words, among others of them that suit the words before."""
        return self._among(self._is_common)

    def ordinary(self) -> Iterator[Question]:
        """Any word, among any others that suit the words before."""
        return self._among(self._is_word)

    def open(self) -> Iterator[Question]:
        """Any word, with no choices."""
        for before, answer, after in self._gaps(self._is_word):
            yield Question([*before, BLANK, *after], answer, None)

    def _among(self, is_allowed: np.ndarray) -> Iterator[Question]:
        for before, answer, after in self._gaps(is_allowed):
            decoys = self._draw(before, answer, is_allowed, DECOYS)
            yield Question([*before, BLANK, *after], answer, sorted([answer, *decoys]))

    def _gaps(self, is_allowed: np.ndarray) -> Iterator[tuple[list[str], str, list[str]]]:
        allowed = {self._model.vocabulary[column] for column in np.flatnonzero(is_allowed)}
        for words in self._sentences:
            if places := [i for i in range(1, len(words) - 1) if words[i] in allowed]:
                place = self._random.choice(places)
                yield words[:place], words[place], words[place + 1 :]

    def _draw(self, before: list[str], answer: str, is_allowed: np.ndarray, n: int) -> list[str]:
        vocabulary, columns = self._model.vocabulary, np.flatnonzero(is_allowed)
        columns = columns[columns != vocabulary.index(answer)]
        probs = np.asarray(self._model.distribution(before), np.float64)[columns]
        drawn = self._random.choice(
            columns, min(n, len(columns)), replace=False, p=probs / probs.sum()
        )
        return [vocabulary[column] for column in drawn]


def books(*names: str) -> list[str]:
    """Read, split and tokenised as for mix."""
    paths = (nltk_folder("gutenberg") / f"{name}.txt" for name in names)
    sentences = (each for path in paths for each in SENTENCE_END.split(path.read_text("latin-1")))
    return list(filter(None, map(tokenised, sentences)))


def examinations(bench: Bench, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """For each training text: a title, the ensemble, the plain model and questions on the books."""
    held_out = set(books(*DEV_BOOKS, *TEST_BOOKS))
    novels = books(*(name for name in BOOKS if name not in DEV_BOOKS + TEST_BOOKS))
    mix = [line for line in bench.lines("mix.train") if line not in held_out]
    texts = {
        "Seven novels": [line for line in novels if line not in held_out],
        "A fifth of mix": [line for i, line in enumerate(mix) if i // 100 % 5 == 0],
        "mix": mix,
    }
    for name in bench.size(texts, ["mix"]):
        model = ngram.train(texts[name], 4, tokenizer="whitespace", ensemble=True)
        plain = model.smoothed("kneser-ney")
        counts = Counter(word for line in texts[name] for word in line.split())
        setter = QuestionSetter(plain, counts, books(*names), bench.size(RARE, 10 * RARE))
        questions = {
            kind: list(islice(getattr(setter, kind)(), bench.size(size, 2)))
            for kind, size in QUESTIONS.items()
        }
        yield f"{name}, {counts.total():,} tokens", model, plain, questions


def shares_right(model: ngram.Model, questions: dict[str, list[Question]]) -> Iterator[str]:
    for of_a_kind in questions.values():
        right = 0
        for tokens, answer, choices in of_a_kind:
            right += model.fill(tokens, 1, choices=choices)[0].tokens[tokens.index(BLANK)] == answer
        yield f"{right / len(of_a_kind):.1%}"


def weighing(weight: float, rare_choice_weight: float) -> AbstractContextManager[object]:
    weights = {"WEIGHT": weight, "RARE_CHOICE_WEIGHT": rare_choice_weight}
    return patch.multiple("ngram.generation.blanks", **weights)


@part
def blanks(bench: Bench) -> None:
    """How often `fill` finds a word that was removed from two held-out novels."""
    for title, model, plain, questions in examinations(bench, TEST_BOOKS):
        heading(title, *(f"{len(each):,} {kind}" for kind, each in questions.items()))
        row("Plain", *shares_right(plain, questions))
        with weighing(0, 0):
            row("Ensemble's score alone", *shares_right(model, questions))
        row("Ensemble", *shares_right(model, questions))


@part
def blank_weights(bench: Bench) -> None:
    """Try the weights of `fill` on two other novels."""
    flat = [(weight, weight) for weight in (0, 0.25, 0.5, 1, 3)]
    for title, model, _, questions in examinations(bench, DEV_BOOKS):
        heading(f"{title}: weight", "Of rare choices", *questions)
        for pair in *flat, *((0.25, weight) for weight in (1, 2, 3, 5)):
            with weighing(*pair):
                row(*pair, *shares_right(model, questions))


# Classifying. Each source is cut into a training part, a dev part and a test part.

# Words of training text.
LANGUAGES = {
    "english": 200_000,
    "german": 100_000,
    "spanish": 50_000,
    "french": 30_000,
    "dutch": 20_000,
    "portuguese": 10_000,
    "italian": 5_000,
}
OTHER_LANGUAGES = "greek", "finnish", "swedish", "danish"
AUTHORS = "austen", "chesterton", "melville", "edgeworth", "carroll"


def parts(sentences):
    """Consecutive runs, so that held-out text is not from the pages that were trained on."""
    size = len(sentences)
    held_out = sentences[size * 6 // 10 : size * 8 // 10], sentences[size * 8 // 10 :]
    return dict(
        zip(("train", "dev", "test"), (sentences[: size * 6 // 10], *held_out), strict=True)
    )


def first_words(sentences, words):
    ends = accumulate(len(s.split() if isinstance(s, str) else s) for s in sentences)
    return [sentence for sentence, end in zip(sentences, ends, strict=True) if end <= words]


def language(name):
    files = sorted(nltk_folder(f"europarl_raw/{name}").iterdir())
    return parts(list(filter(None, read_lines(*files))))


def author(name):
    return parts(
        list(ngram.read(*sorted(nltk_folder("gutenberg").glob(f"{name}-*")), encoding="latin-1"))
    )


def five_words(sentences, count):
    rng, worded = random.Random(1), ([w for w in s.split() if w.isalpha()] for s in sentences)
    chosen = rng.sample([words for words in worded if len(words) >= 5], count)
    return [
        " ".join(words[(start := rng.randint(0, len(words) - 5)) : start + 5]) for words in chosen
    ]


def some(sentences, count):
    return random.Random(1).sample(sentences, min(count, len(sentences)))


def labelled(sources, held_out, choose, count):
    pairs = [
        (name, text) for name, source in sources.items() for text in choose(source[held_out], count)
    ]
    return np.array([name for name, _ in pairs]), [text for _, text in pairs]


def report_labels(title, models, truth, texts):
    found = ngram.classify(models, texts)
    is_right = np.array([each.label for each in found]) == truth
    sureness = np.mean([max(each.probabilities.values()) for each in found])
    unlabelled = np.mean([each.label is None for each in found])
    print(f"{title}: {is_right.mean():.1%} right, {unlabelled:.1%} none, {sureness:.1%} sure")


def highest_score(models, truth, texts):
    scores = [model.score_many(texts) for model in models.values()]
    return np.mean(np.array(list(models))[np.argmax(scores, axis=0)] == truth)


def equal_sizes(corpora, truth, texts):
    """Bigram models of corpora cut to one size, over one vocabulary, without punctuation."""
    split = ngram.train(["a"], lowercase=True, punctuation=False).tokenizer.tokens
    known = {name: list(map(split, corpus)) for name, corpus in corpora.items()}
    size = min(sum(map(len, corpus)) for corpus in known.values())
    equal = {name: first_words(corpus, size) for name, corpus in known.items()}
    counts = Counter(word for corpus in equal.values() for words in corpus for word in words)
    shared = [word for word, count in counts.items() if count > 1]

    def masked(corpus):
        return [[word if counts[word] > 1 else "<unk>" for word in words] for words in corpus]

    models = {name: ngram.train(masked(text), 2, vocabulary=shared) for name, text in equal.items()}
    return highest_score(models, truth, masked(map(split, texts)))


@part
def classify(bench: Bench) -> None:
    """How often `classify` finds the language of five words, and the author of a sentence."""
    classifying("test", bench.size(400, 5))


@part
def classify_dev(bench: Bench) -> None:
    """The same on the text that its settings were chosen on."""
    classifying("dev", bench.size(400, 5))


def classifying(held_out, count):
    sources = {name: language(name) for name in LANGUAGES}
    known = {name: first_words(sources[name]["train"], size) for name, size in LANGUAGES.items()}
    truth, texts = labelled(sources, held_out, five_words, count)
    others = {name: language(name)[held_out] for name in OTHER_LANGUAGES}
    for title, options in ("words", {"order": 4}), ("chars", {"tokenizer": "chars", "order": 5}):
        models = {name: ngram.train(corpus, **options) for name, corpus in known.items()}
        report_labels(f"Languages, {title}", models, truth, texts)
        print(f"  highest score: {highest_score(models, truth, texts):.1%}")
        for name, sentences in others.items():
            shares = (
                np.mean(
                    [
                        each.label is None
                        for each in ngram.classify(models, choose(sentences, count))
                    ]
                )
                for choose in (five_words, some)
            )
            print("  {} is none: {:.1%} of five words, {:.1%} of sentences".format(name, *shares))

    sources = {name: author(name) for name in AUTHORS}
    known = {name: source["train"] for name, source in sources.items()}
    truth, texts = labelled(sources, held_out, some, count)
    models = {name: ngram.train(corpus, 4) for name, corpus in known.items()}
    report_labels("Authors", models, truth, texts)
    print(f"  highest score: {highest_score(models, truth, texts):.1%}")
    print(f"  equal sizes, one vocabulary: {equal_sizes(known, truth, texts):.1%}")
