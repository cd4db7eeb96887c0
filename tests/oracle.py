"""N-gram models written the slow and obvious way, for the fast ones to be held to."""

import math
import random
from collections import Counter, defaultdict
from functools import cache

import ngram
from ngram.smoothing.methods import METHODS

UNK, BOS, EOS = "<unk>", "<s>", "</s>"
BACKING_OFF = [name for name in METHODS if name not in ("mle", "add-epsilon")]


def random_corpus(seed, words="abcde", sentences=30, longest=6):
    rng = random.Random(seed)
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [rng.choices(words, weights, k=rng.randint(1, longest)) for _ in range(sentences)]


def pair(corpus, order, **options):
    """The same model twice: fast, and naive."""
    model = ngram.train(corpus, order, tokenizer="whitespace", **options)
    return model, Oracle(corpus, order, **options)


def saved(model, folder):
    """The bytes of a model's file."""
    model.save(folder / "saved.ngram")
    return (folder / "saved.ngram").read_bytes()


class Oracle:
    def __init__(self, corpus, order, smoothing=None, epsilon=None, min_count=1, weights=()):
        self.weights = [0, *weights][-order - 1 :]
        self.order, self.epsilon = order, 0 if smoothing == "mle" else epsilon
        name = "additive" if self.epsilon is not None else smoothing or "kneser-ney"
        self.smoother = cache(getattr(self, name.replace("-", "_")))
        self.count_of_counts = cache(self.count_of_counts)
        seen = Counter(word for sentence in corpus for word in sentence)
        kept = [word for word in seen if seen[word] >= min_count]
        self.folded = len(seen) - len(kept)
        self.vocabulary = [UNK, BOS, EOS, *sorted(kept, key=lambda word: (-seen[word], word))]
        self.counts = Counter()
        for sentence in corpus:
            padded = (BOS, *map(self.known, sentence), EOS)
            for end in range(2, len(padded) + 1):
                for k in range(1, min(order, end) + 1):
                    self.counts[padded[end - k : end]] += 1
        self.followers = defaultdict(dict)
        for gram, count in self.counts.items():
            self.followers[gram[:-1]][gram[-1]] = count
        self.discounts = cache(self.discounts)
        self.adjusted = cache(self.adjusted)
        self.steps = cache(self.steps)

    def known(self, word):
        return word if word in self.vocabulary else UNK

    def context(self, words, bos=True):
        history = (BOS,) * bos + tuple(map(self.known, words))
        return history[max(0, len(history) - self.order + 1) :]

    def adjusted(self, gram):
        if len(gram) == self.order or gram[0] == BOS:
            return self.counts[gram]
        return sum((word, *gram) in self.counts for word in self.vocabulary)

    def discounts(self, k):
        n = Counter(self.adjusted(gram) for gram in self.counts if len(gram) == k)
        if n[1] and n[2] and n[3]:
            y = n[1] / (n[1] + 2 * n[2])
            estimate = [c - (c + 1) * y * n[c + 1] / n[c] for c in (1, 2, 3)]
            if min(estimate) > 1e-9:
                return [0, *estimate]
        return [0, 0.5, 1, 1.5]

    def kneser_ney(self, word, context):
        lower = self.lower(word, context)
        row = {other: self.adjusted((*context, other)) for other in self.followers[context]}
        if not row:
            return lower
        discount = self.discounts(len(context) + 1)
        own = row.get(word, 0) - discount[min(row.get(word, 0), 3)]
        spare = sum(discount[min(count, 3)] for count in row.values())
        return (own + spare * lower) / sum(row.values())

    def lower(self, word, context):
        return self.smoother(word, context[1:]) if context else 1 / (len(self.vocabulary) - 1)

    def count_of_counts(self, k):
        return Counter(count for gram, count in self.counts.items() if len(gram) == k)

    def witten_bell(self, word, context):
        row, lower = self.followers[context], self.lower(word, context)
        total = sum(row.values()) + len(row)
        return (row.get(word, 0) + len(row) * lower) / total if row else lower

    def absolute(self, word, context):
        row, lower = self.followers[context], self.lower(word, context)
        n = self.count_of_counts(len(context) + 1)
        discount = n[1] / (n[1] + 2 * n[2]) if n[1] and n[2] else 0.5
        own = max(row.get(word, 0) - discount, 0)
        return (own + discount * len(row) * lower) / sum(row.values()) if row else lower

    def good_turing(self, count, k):
        n = self.count_of_counts(k)
        for top in 5, 4, 3, 2:
            if all(n[r] for r in range(1, top + 2)) and n[1] > (top + 1) * n[top + 1]:
                common = (top + 1) * n[top + 1] / n[1]
                ratios = {
                    r: ((r + 1) * n[r + 1] / n[r] / r - common) / (1 - common)
                    for r in range(1, top + 1)
                }
                if all(1e-9 < ratio < 1 - 1e-9 for ratio in ratios.values()):
                    return count * ratios.get(count, 1)
        return count - 0.5

    def katz(self, word, context):
        row, lower = self.followers[context], self.lower(word, context)
        kept = {other: self.good_turing(count, len(context) + 1) for other, count in row.items()}
        total = sum(row.values()) + (kept == row)
        spare = 1 - sum(kept.values()) / total
        if not context:
            return kept.get(word, 0) / total + spare * lower
        unseen = sum(self.lower(w, context) for w in self.vocabulary if w not in (BOS, *row))
        if word in row:
            return kept[word] / (total if unseen else sum(kept.values()))
        return spare * lower / unseen

    def stupid_backoff(self, word, context):
        row = self.followers[context]
        if word in row or not context:
            return row.get(word, 0.4) / sum(row.values())
        return 0.4 * self.lower(word, context)

    def interpolated(self, word, context):
        terms = [(self.weights[0], 1 / (len(self.vocabulary) - 1))]
        for k in range(1, self.order + 1):
            is_whole = len(context) >= k - 1 or context[:1] == (BOS,)
            if is_whole and (row := self.followers[context[max(len(context) - k + 1, 0) :]]):
                terms.append((self.weights[k], row.get(word, 0) / sum(row.values())))
        return sum(w * prob for w, prob in terms) / sum(w for w, _ in terms)

    def additive(self, word, context):
        row = self.followers[context]
        total = sum(row.values()) + self.epsilon * (len(self.vocabulary) - 1)
        return (row.get(word, 0) + self.epsilon) / total if total else 0

    def prob(self, word, words, bos=True):
        if word == BOS:
            return 0
        share = 1 if word in self.vocabulary else max(self.folded, 1)
        return self.smoother(self.known(word), self.context(words, bos)) / share

    def score(self, words, bos=True, eos=True):
        tokens = [*words, *[EOS] * eos]
        probs = [self.prob(word, tokens[:i], bos) for i, word in enumerate(tokens)]
        return sum(math.log(prob) if prob else -math.inf for prob in probs)

    def steps(self, context, smoothed=False, temperature=1, top_k=None, top_p=1):
        """What generation may write next, and how likely each is."""
        if smoothed:
            weights = {word: self.smoother(word, context) for word in self.vocabulary[2:]}
        else:
            while not set(self.followers[context]) - {UNK}:
                context = context[1:]
            weights = self.followers[context]
        ranked = [word for word in self.vocabulary[2:] if weights.get(word)]
        ranked = sorted(ranked, key=lambda word: -round(weights[word], 12))[:top_k]
        tempered = {word: weights[word] ** (1 / temperature) for word in ranked}
        kept = {}
        for word in ranked:
            kept[word] = tempered[word]
            if top_p < 1 and sum(kept.values()) >= (top_p - 1e-9) * sum(tempered.values()):
                break
        return {word: weight / sum(kept.values()) for word, weight in kept.items()}

    def sentences(self, prompt, longest, **style):
        """Every sentence of up to `longest` tokens that begins with the prompt, and its chance."""
        found, pending = {}, [(tuple(prompt), 1.0)]
        while pending:
            words, chance = pending.pop()
            for word, prob in self.steps(self.context(words), **style).items():
                if word == EOS:
                    found[words] = chance * prob
                elif len(words) < longest:
                    pending.append(((*words, word), chance * prob))
        return found


def assert_drawn_from(draws, expected):
    """A chi-squared test at the 1e-6 level. What `expected` leaves of 1 is one more outcome."""
    from scipy.stats import chi2

    seen, n = Counter(draws), len(draws)
    rest = 1 - sum(expected.values())
    if rest < 1e-9:
        assert set(seen) <= set(expected)
    cells = [(seen[outcome], n * prob) for outcome, prob in expected.items() if n * prob >= 10]
    others = n - sum(count for count, _ in cells), n - sum(mean for _, mean in cells)
    cells.append(others if others[1] >= 10 else _merged(cells, others))
    statistic = sum((count - mean) ** 2 / mean for count, mean in cells)
    assert statistic < chi2.isf(1e-6, max(len(cells) - 1, 1))


def _merged(cells, small):
    count, mean = cells.pop()
    return count + small[0], mean + small[1]
