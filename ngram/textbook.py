"""The whole method in one short file, written to be read and not to be fast.

It tokenises, counts into a sparse matrix for each order, adds ε, and then scores, completes and
samples. The rest of the package does the same quickly, and the tests hold it to this file.

>>> from ngram.textbook import TextbookModel
>>> pets = TextbookModel(["I like dogs.", "I like cats.", "I love dogs."], order=2, epsilon=0.1)
>>> pets.complete("I love")
['I', 'love', 'dogs', '.']
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

UNKNOWN, START, END = "<unk>", "<s>", "</s>"
Context = tuple[str, ...]


def tokenize(text: str) -> list[str]:
    """A token is a word, which may have apostrophes inside it, or one punctuation mark."""
    return re.findall(r"\w+(?:'\w+)*|[^\w\s]", text)


def count_matrix(
    sentences: list[list[str]], k: int, columns: dict[str, int]
) -> tuple[dict[Context, int], "csr_array[np.int64]"]:
    """Count the k-grams. There is a row for each context of k - 1 tokens that was seen.

    Return the number of each context's row, and the matrix, which has a column for each word.
    """
    rows: dict[Context, int] = {}
    row_numbers, column_numbers = [], []
    for tokens in sentences:
        for i in range(max(k - 1, 1), len(tokens)):  # <s> is a context, but is never predicted
            row_numbers.append(rows.setdefault(tuple(tokens[i - k + 1 : i]), len(rows)))
            column_numbers.append(columns[tokens[i]])
    ones = np.ones(len(row_numbers), np.int64)
    # SciPy adds up the ones that fall in the same cell.
    return rows, csr_array((ones, (row_numbers, column_numbers)), (len(rows), len(columns)))


class TextbookModel:
    """An n-gram model with add-ε smoothing. With ε = 1 that is add-one, and with 0 it is none."""

    def __init__(self, corpus: Iterable[str], order: int = 2, epsilon: float = 1.0) -> None:
        self.order, self.epsilon = order, epsilon
        sentences = [tokenize(sentence) for sentence in corpus]
        counts = Counter(token for tokens in sentences for token in tokens)
        self.vocabulary = [UNKNOWN, START, END, *sorted(counts, key=lambda w: (-counts[w], w))]
        self.columns = {word: column for column, word in enumerate(self.vocabulary)}
        marked = [[START, *tokens, END] for tokens in sentences if tokens]
        # The first words of a sentence have shorter contexts, so every order is counted.
        self.counts = {k: count_matrix(marked, k, self.columns) for k in range(1, order + 1)}

    def context(self, tokens: list[str]) -> Context:
        """All that the model remembers of a sentence so far: its last order - 1 tokens."""
        return (START, *tokens)[max(len(tokens) + 2 - self.order, 0) :]

    def probabilities(self, context: Context) -> NDArray[np.float64]:
        """P(w | context) = (count(context w) + ε) / (count(context) + εV), for every word w."""
        rows, matrix = self.counts[len(context) + 1]
        smoothed = np.full(len(self.vocabulary), float(self.epsilon))
        if context in rows:
            smoothed += matrix[[rows[context]]].toarray()[0]
        smoothed[self.columns[START]] = 0
        return smoothed / smoothed.sum() if smoothed.any() else smoothed

    def score(self, sentence: str) -> float:
        """The natural log-probability of a sentence, which is the sum of those of its tokens."""
        tokens, total = [*tokenize(sentence), END], 0.0
        for i, token in enumerate(tokens):
            column = self.columns.get(token, self.columns[UNKNOWN])
            probability = self.probabilities(self.context(tokens[:i]))[column]
            total += np.log(probability) if probability else -np.inf
        return float(total)

    def next_words(self, tokens: list[str]) -> dict[str, float]:
        """What may be written next, with its probability. <unk> is no word, so it is left out."""
        probabilities = self.probabilities(self.context(tokens))
        probabilities[self.columns[UNKNOWN]] = 0
        total = probabilities.sum()
        return {self.vocabulary[i]: probabilities[i] / total for i in np.flatnonzero(probabilities)}

    def complete(self, prompt: str) -> list[str]:
        """The tokens of the likeliest sentence that begins so, by Dijkstra's algorithm."""
        paths, visited = [(0.0, tokenize(prompt))], set()
        while paths:
            cost, tokens = heapq.heappop(paths)
            if tokens[-1:] == [END]:
                return tokens[:-1]
            # Paths with one context have the same future, so only the likeliest needs to go on.
            if self.context(tokens) not in visited:
                visited.add(self.context(tokens))
                for word, probability in self.next_words(tokens).items():
                    heapq.heappush(paths, (cost - np.log(probability), [*tokens, word]))
        raise ValueError("no sentence begins so; use an epsilon above 0")

    def sample(self, rng: np.random.Generator) -> list[str]:
        """The tokens of a random sentence, each drawn given those before it, as Shannon did."""
        tokens: list[str] = []
        while tokens[-1:] != [END]:
            choices = self.next_words(tokens)
            tokens.append(str(rng.choice(list(choices), p=list(choices.values()))))
        return tokens[:-1]
