"""ARPA files read the slow and obvious way, and random ones to read."""

import itertools
import math
import random

import ngram
from tests.oracle import BOS, EOS, UNK, Oracle


def random_arpa(seed, order, words="abcd", keep=0.35):
    """Unnormalised, shuffled, with back-offs above 1, and with any prefix or suffix missing."""
    rng = random.Random(seed)
    sections = [[(word,) for word in (UNK, BOS, EOS, *words)]]
    for k in range(2, order + 1):
        grams = itertools.product([BOS, UNK, *words], *[words] * (k - 2), [EOS, UNK, *words])
        sections.append([gram for gram in grams if rng.random() < keep])
    lines = ["\\data\\", *(f"ngram {k}={len(grams)}" for k, grams in enumerate(sections, 1))]
    for k, grams in enumerate(sections, 1):
        lines += ["", f"\\{k}-grams:"]
        for gram in rng.sample(grams, len(grams)):
            backoff = f"\t{rng.uniform(-1, 0.7):.5f}" if k < order and rng.random() < 0.8 else ""
            lines.append(f"{rng.uniform(-1.5, -0.1):.5f}\t{' '.join(gram)}{backoff}")
    return "\n".join([*lines, "", "\\end\\", ""])


def imported(folder, text):
    """The same file twice: fast, and naive."""
    (path := folder / "imported.arpa").write_text(text, "utf-8")
    return ngram.load(path), Backoff(text)


def exported(folder, model):
    model.save(path := folder / "exported.arpa")
    return Backoff(path.read_text("utf-8"))


class Backoff:
    known, context, sentences = Oracle.known, Oracle.context, Oracle.sentences
    score = Oracle.score

    def __init__(self, text):
        self.probs, self.backoffs, self.order = {}, {}, 0
        for line in text.split("\n"):
            self.order += line.endswith("-grams:")
            if "\t" in line:
                logprob, words, backoff, *_ = *line.split("\t"), 0
                gram = tuple(words.split(" "))
                self.probs[gram], self.backoffs[gram] = 10 ** float(logprob), 10 ** float(backoff)
        self.vocabulary = [gram[0] for gram in self.probs if len(gram) == 1]
        self.prefixes = {gram[:end] for gram in self.probs for end in range(1, len(gram) + 1)}
        self._steps = {}

    def after(self, context, word):
        if (*context, word) in self.probs:
            return self.probs[(*context, word)]
        return self.backoffs.get(context, 1) * self.after(context[1:], word)

    def prob(self, word, words, bos=True):
        return 0 if word == BOS else self.after(self.context(words, bos), self.known(word))

    def steps(self, context, smoothed=False, temperature=1, top_k=None):
        key = context, smoothed, temperature, top_k
        if key not in self._steps:
            words = [word for word in self.vocabulary if word not in (UNK, BOS)]
            if not smoothed:
                while not (listed := [w for w in words if (*context, w) in self.prefixes]):
                    context = context[1:]
                words = listed
            words = sorted(words, key=lambda word: -self.after(context, word))[:top_k]
            weights = [self.after(context, word) ** (1 / temperature) for word in words]
            total = math.fsum(weights)
            self._steps[key] = {w: each / total for w, each in zip(words, weights, strict=True)}
        return self._steps[key]


def totals(model):
    """What the probabilities of all words sum to, after every context."""
    words = [word for word in model.vocabulary if word not in (BOS, EOS)]
    return [
        sum(math.exp(model.step(state, word)[0]) for word in (*words, EOS))
        for state in {
            model.start(context, bos=bos)
            for length in range(model.order)
            for context in itertools.product(words, repeat=length)
            for bos in (False, True)
        }
    ]
