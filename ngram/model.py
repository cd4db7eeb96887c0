"""`Model`, which is all that users call on a language model, its adaptive view, and `load`."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from ngram.adaptive.adapting import Adapting, ViewMemory
from ngram.adaptive.observing import Observer
from ngram.corpus.sentences import split_document
from ngram.corpus.text import Text, is_missing
from ngram.ensemble.mixture import Mixture
from ngram.errors import NgramError, real_number, whole_number
from ngram.evaluation import Evaluation, evaluate
from ngram.formats.dispatch import load_model, save_model, saved_format
from ngram.formats.model_file import Stored, View, read_learned, write_learned
from ngram.generation.blanks import fill
from ngram.generation.complete import complete
from ngram.generation.conditions import Blocklists, choose_conditions, choose_decoding, entries_of
from ngram.generation.continuation import continuation
from ngram.generation.joins import SourceFinder
from ngram.generation.kenlm import KenlmPredictor
from ngram.generation.predictor import (
    BackoffPredictor,
    Predictor,
    advance,
    checked_state,
    column_of,
    next_logprobs,
)
from ngram.generation.prompt import Completion
from ngram.generation.sample import Sampler
from ngram.generation.short_contexts import Refunding, ShortContexts
from ngram.generation.suggest import predict, suggest
from ngram.generation.typos import Correction, Corrector, corrected
from ngram.generation.walkers import sampler_transitions
from ngram.io.files import StrPath
from ngram.phrases import BigramTable, bigram_table, count_of, most_common
from ngram.runtime.arrays import Float32s, Float64s, Int64s, Integers, frozen
from ngram.runtime.randomness import Seed
from ngram.runtime.workspace import thread_count
from ngram.scoring.documents import Scores
from ngram.scoring.score import LOGPROB, TOKENS
from ngram.scoring.scores import Explanation, Scored, log_of_base
from ngram.smoothing.methods import Epsilon, choose_smoothing, resmoothed
from ngram.store.class_models import Ensemble
from ngram.store.contents import Contents
from ngram.store.kenlm import KenlmTables
from ngram.store.tables import STUPID_BACKOFF, Smoothing
from ngram.store.trie import count_matrix
from ngram.tokens.ids import batches
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import UNSEEN, Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from ngram.chain import Chain


class Model:
    """An n-gram language model, from `ngram.train` or `ngram.load`. It never changes.

    Wherever it takes text it takes a list of tokens too. Text begins a sentence unless `bos` is
    False, and logarithms are natural unless a `base` is given.
    """

    def __init__(self, contents: Contents) -> None:
        self._answer_with(_predictor_for(contents))

    def _answer_with(self, predictor: Predictor) -> None:
        self._unchecked, self._watch = predictor, predictor.contents.watch
        # `step` reads these on every call, so they are kept at hand.
        self._word_states = predictor.word_states
        self._stepper = predictor.words.stepper if predictor.word_states else None
        self._stepped: dict[str, int] = {}
        """The columns of the known words that `step` has been given, as they were spelled."""

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self._contents,)

    def __repr__(self) -> str:
        mixed = "" if self._unchecked.contents.ensemble is None else ", ensemble"
        compact = ", compact" if self.is_compact else ""
        return (
            f"<{type(self).__name__} of order {self.order}, {self.smoothing}{mixed}{compact}: "
            f"{len(self.vocabulary):,} words, {sum(self.sizes):,} n-grams>"
        )

    @property
    def order(self) -> int:
        return self._unchecked.order

    @property
    def vocabulary(self) -> Vocabulary:
        return self._unchecked.vocabulary

    @property
    def tokenizer(self) -> Tokenizer:
        return self._unchecked.contents.tokenizer

    @property
    def smoothing(self) -> Smoothing:
        return self._unchecked.contents.smoothing

    @property
    def ensemble(self) -> Ensemble | None:
        """The class models that the word model is mixed with; None in a plain model."""
        return self._contents.ensemble

    @property
    def is_compact(self) -> bool:
        """Whether `compact` made it, so that its probabilities are rounded."""
        return self._unchecked.contents.is_compact

    @property
    def sizes(self) -> list[int]:
        """How many distinct n-grams there are of each length, from 1 up."""
        return self._unchecked.contents.tables.sizes

    # Counts

    @property
    def word_counts(self) -> Integers:
        """How often each word of the vocabulary occurred; </s> counts the sentences."""
        counts = self._contents.counts_for("a table of word frequencies")
        return frozen(counts[self._contents.tables.trie.level(1)].copy())

    def counts(self, k: int) -> "csr_array[np.int64]":
        """The k-gram counts: a row for each of `contexts(k)`, a column for each word.

        >>> int(model.counts(2).max()) == model.most_common(2)[0][1]
        True
        """
        trie = self._contents.tables.trie
        k = whole_number("k", k, 1, trie.order)
        return count_matrix(trie, self._contents.counts_for("a count matrix"), k)

    def contexts(self, k: int) -> list[tuple[str, ...]]:
        """The k - 1 words that each row of `counts(k)` stands for.

        >>> model.contexts(2)[:2]
        [('<unk>',), ('<s>',)]
        """
        trie = self._contents.tables.trie
        k = whole_number("k", k, 1, trie.order)
        return self._contents.vocabulary.spell_rows(trie.ngrams(k - 1))

    def count(self, phrase: Text) -> int:
        """How often a phrase of up to `order` tokens occurred. It may have <s> and </s>.

        >>> model.count("<s> The keeper") <= model.count("The keeper") < model.count(["keeper"])
        True
        """
        return count_of(self._contents, phrase)

    def most_common(
        self, n: int = 1, k: int | None = 10, *, words_only: bool = False
    ) -> list[tuple[tuple[str, ...], int]]:
        """The k commonest n-grams, or all if k is None, with their counts.

        `words_only` leaves out those that have punctuation or a marker.

        >>> [phrase for phrase, count in model.most_common(1, k=2, words_only=True)]
        [('the',), ('and',)]
        """
        return most_common(self._contents, n, k, words_only)

    def table(self, words: Text, *, probabilities: bool = False) -> BigramTable:
        """How often each of some words follows each, or how likely the model finds that.

        A row is the first word and a column the second, also in `pandas.DataFrame(table)`.

        >>> table = model.table(["the", "keeper", "sea"])
        >>> table["the", "sea"] == model.count("the sea")
        True
        """
        return bigram_table(self._predictor, words, probabilities)

    # Scoring

    def prob(self, word: str, context: Text = "", *, bos: bool = True) -> float:
        """P(word | context).

        >>> round(model.prob("looked", "The keeper"), 2)
        0.14
        """
        return math.exp(self.step(self.start(context, bos=bos), word)[0])

    def distribution(self, context: Text = "", *, bos: bool = True) -> Float64s:
        """P(word | context) for every word of the vocabulary.

        >>> model.vocabulary[model.distribution("The keeper").argmax()]
        'looked'
        """
        probs = self._predictor.probs(self.start(context, bos=bos))
        # The tables are single precision, and rng.choice wants a sum closer to 1 than that gives.
        if total := probs.sum():
            probs /= total
        return probs

    def start(self, context: Text = "", *, bos: bool = True) -> int:
        """The state to begin `step` from. Equal states have equal futures.

        >>> model.start("He saw the sea") == model.start("She heard the sea")
        True
        """
        return self._predictor.start(context, bos)

    def step(self, state: int, word: str) -> tuple[float, int]:
        """The log-probability of one more token, and the state after it. "</s>" ends a sentence.

        >>> logprob, state = model.step(model.start("The"), "keeper")
        >>> state == model.start("The keeper")
        True
        """
        # A decoder calls this millions of times, so the usual case passes through no other method.
        if (watch := self._watch) is not None and perf_counter() >= watch.due:
            watch.check()
        if type(state) is int and 0 <= state < self._word_states:
            try:
                return self._stepper.call(state, self._stepped[word])  # type: ignore[no-any-return,union-attr]
            except (KeyError, TypeError):
                pass
        state, column = checked_state(self._predictor, state), column_of(self._predictor, word)
        if column != UNSEEN:
            self._stepped[word] = column
        return self._predictor.advance(state, column)

    def score(
        self,
        text: Text,
        *,
        base: float | None = None,
        bos: bool = True,
        eos: bool = True,
        per_token: bool = False,
        spell_unknown: bool = False,
    ) -> float:
        """The log-probability of one sentence; with `per_token`, its mean over the tokens.

        Missing text, such as None or NaN, scores NaN. All unknown words cost the same, unless
        `spell_unknown` also charges for their letters.

        >>> model.score("The keeper lit the lamp.") > model.score("The lamp lit the keeper.")
        True
        """
        if (watch := self._watch) is not None and perf_counter() >= watch.due:
            watch.check()
        if type(text) is not str and is_missing(text):
            return math.nan
        if spell_unknown:
            scores = self.explain(text, bos=bos, eos=eos, spell_unknown=True)
            logprob = sum(each.logprob for each in scores) / log_of_base(base)
            return logprob / max(len(scores), 1) if per_token else logprob
        totals = self._unchecked.score(text, bos, eos)
        logprob = totals[LOGPROB] if base is None else totals[LOGPROB] / log_of_base(base)
        return logprob / max(totals[TOKENS], 1) if per_token else logprob

    def score_many(
        self,
        sentences: Iterable[Text],
        *,
        base: float | None = None,
        bos: bool = True,
        eos: bool = True,
        per_token: bool = False,
        spell_unknown: bool = False,
        threads: int | None = None,
    ) -> Float64s:
        """The `score` of each sentence. On many it is several times faster than a loop.

        >>> int(model.score_many(["The lamp lit the keeper.", "The keeper lit the lamp."]).argmax())
        1
        """
        predictor = self._predictor
        if threads is None and not spell_unknown and predictor.are_few(sentences):
            score, scale = predictor.score, log_of_base(base)
            totals = [score(text, bos, eos) for text in sentences]
            logprobs = np.array([each[LOGPROB] / scale for each in totals])
            return logprobs / [max(each[TOKENS], 1) for each in totals] if per_token else logprobs
        scored = self.score_batches(
            sentences, bos=bos, eos=eos, spell_unknown=spell_unknown, threads=threads
        )
        return np.concatenate([np.empty(0), *(batch.totals(base, per_token) for batch in scored)])

    def score_batches(
        self,
        sentences: Iterable[Text],
        *,
        bos: bool = True,
        eos: bool = True,
        spell_unknown: bool = False,
        threads: int | None = None,
    ) -> Iterator[Scored]:
        """Score lazily. A batch has `.totals()`, `.tokens` and `.unknown` for each sentence.

        >>> [batch.unknown.tolist() for batch in model.score_batches(["The cat.", "The quokka."])]
        [[0, 1]]
        """
        scorer = self._predictor.bulk(threads, bos, eos, spell_unknown)
        return scorer.sentences(batches(sentences, self.tokenizer))

    def score_documents(
        self,
        texts: Iterable[Text],
        *,
        split: str = "auto",
        base: float | None = None,
        bos: bool = True,
        eos: bool = True,
        per_token: bool = False,
        spell_unknown: bool = False,
        threads: int | None = None,
    ) -> Scores:
        """Cut each text into sentences and add up their scores, as `ngram score --column` does.

        The result has the arrays `.logprob`, `.perplexity`, `.tokens` and `.unknown`.

        >>> scores = model.score_documents(["The keeper lit the lamp. He saw a yak.", "The sea."])
        >>> scores.tokens.tolist(), scores.unknown.tolist()
        ([13, 4], [1, 0])
        """
        scorer = self._predictor.bulk(threads, bos, eos, spell_unknown, base, per_token)
        return scorer.corpus(texts, split)

    def explain(
        self, text: Text, *, bos: bool = True, eos: bool = True, spell_unknown: bool = False
    ) -> Explanation:
        """Each token's share of the score, and the length of the n-gram that it matched.

        >>> [(each.token, each.order) for each in model.explain("The keeper yodelled", eos=False)]
        [('The', 2), ('keeper', 3), ('yodelled', 1)]
        """
        if (watch := self._watch) is not None and perf_counter() >= watch.due:
            watch.check()
        scores = self._unchecked.explain(text, bos, eos)
        return self._trained.speller.explained(scores) if spell_unknown else scores

    def evaluate(
        self,
        corpus: Iterable[Text],
        *,
        completion: bool = False,
        adapt: bool = False,
        vocabulary_size: int | None = None,
        threads: int | None = None,
    ) -> Evaluation:
        """Perplexity on held-out text and, with `completion`, how well `suggest` does on it.

        With `adapt`, an `adaptive` view observes each token after scoring it, and is then dropped.
        To compare models that know different words, give them all one `vocabulary_size`: P(<unk>)
        is then shared among the words that a model lacks, and not given whole to each.

        >>> round(model.evaluate(["The baker looked at the lamp."]).perplexity, 1)
        6.1
        """
        new_view = (lambda: Adapting(self._trained, self._copy_of_memory())) if adapt else None
        return evaluate(self._predictor, corpus, new_view, completion, vocabulary_size, threads)

    def next_logprobs(self, states: ArrayLike, *, out: Float32s | None = None) -> Float32s:
        """The log-probability of each word of the vocabulary: a float32 row for each state.

        `out` is an array to fill in place of a new one.

        >>> logprobs = model.next_logprobs([model.start("The keeper"), model.start()])
        >>> model.vocabulary[logprobs[0].argmax()]
        'looked'
        """
        return next_logprobs(self._predictor, states, out)

    def advance(self, states: ArrayLike, columns: ArrayLike) -> tuple[Float64s, Int64s]:
        """`step` for many states: each one's log-probability of its column, and the next states.

        A column is a place in the vocabulary, or -1 for an unknown word.

        >>> logprobs, states = model.advance([model.start("The")], [model.vocabulary.index("sea")])
        >>> states.tolist() == [model.start("The sea")]
        True
        """
        return advance(self._predictor, states, columns)

    # Writing

    def predict(
        self, context: Text = "", k: int = 5, *, prefix: str = "", bos: bool = True
    ) -> list[tuple[str, float]]:
        """The k likeliest next tokens and their probabilities; `prefix` ignores letter case.

        >>> [(word, round(p, 2)) for word, p in model.predict("The keeper", k=2)]
        [('looked', 0.14), ('was', 0.1)]
        """
        k, blocklist = whole_number("k", k, 1), self._blocklists.avoiding()
        return predict(self._predictor, context, k, prefix, bos, blocklist)

    def suggest(self, text: str, k: int = 3, *, avoid: Text | None = None) -> list[str]:
        """The k likeliest words for raw text as it is being typed, half a word or a typo included.

        >>> model.suggest("It rained. The keeper w")
        ['was', 'walked', 'watched']
        >>> model.suggest("The keeper was very hapy")
        ['happy']
        """
        blocklist = self._blocklists.avoiding(avoid)
        return suggest(self._predictor, text, whole_number("k", k, 1), blocklist)

    def correct(self, text: str) -> str:
        """The text with its typos mended. Names, numbers, spacing and capitals stay as they are.

        >>> model.correct("Teh keeper looked at the see for a lnog time.")
        'The keeper looked at the sea for a long time.'
        """
        return corrected(text, self.corrections(text))

    def corrections(self, text: str) -> list[Correction]:
        """The changes that `correct` makes, in order, for showing them.

        >>> model.corrections("The keeper lit the lmap.")
        [Correction(start=19, end=23, typed='lmap', word='lamp')]
        """
        return self._corrector.corrections(
            self._predictor.backing_off, text, self._blocklists.avoiding()
        )

    def complete(
        self,
        prompt: Text = "",
        k: int = 3,
        *,
        min_words: int | None = None,
        max_words: int | None = None,
        avoid: Text | None = None,
        partial: bool | None = None,
        raw: bool = False,
        smoothed: bool = False,
        bos: bool = True,
    ) -> list[Completion]:
        """k ways to finish the text, which read well and begin differently, best first.

        The last word is finished too if it seems unfinished, or as `partial` says. After a whole
        sentence the next is written. Lengths count the sentence's tokens, the prompt's included.

        `raw` gives exactly the k likeliest sentences instead, by the steps that the corpus took,
        and `smoothed` gives them by the smoothed model.

        >>> best = model.complete("The grey ca", k=1)[0]
        >>> best.text, best.added
        ('The grey cat sat down and looked at the kitchen door.', 't sat down and looked at ...')
        """
        conditions = choose_conditions(self._blocklists, None, None, avoid, min_words, max_words)
        return complete(self._predictor, prompt, k, conditions, partial, raw, smoothed, bos)

    def continuation(
        self, text: Text, confidence: float = 0.3, *, avoid: Text | None = None
    ) -> str:
        """What to show in grey after `text`: the longest run of words that has at least this
        chance of being typed next, or "". An unfinished last word is finished first.

        >>> model.continuation("The keeper walked d"), model.continuation("The")
        ('own to the', '')
        """
        confidence = real_number("confidence", confidence, 0, 1)
        blocklist = self._blocklists.avoiding(avoid)
        return continuation(self._predictor.backing_off, text, confidence, blocklist)

    def fill(
        self,
        text: Text,
        k: int = 3,
        *,
        choices: Iterable[str] | None = None,
        avoid: Text | None = None,
    ) -> list[Completion]:
        """The k best-scoring ways to fill each ___ with a token, or with one of `choices`.

        `.logprob` is the sentence's `score`. An ensemble ranks by that plus `.affinity`: how well
        the new words go with the rest of the sentence. An open blank that ends the text is
        followed by a full stop, if that scores better.

        >>> model.fill("The grey ___ sat down.", k=1, choices=["cap", "cat", "cot"])[0].text
        'The grey cat sat down.'
        """
        k, blocklist = whole_number("k", k, 1), self._blocklists.avoiding(avoid)
        return fill(self._predictor, text, k, choices, blocklist)

    def sample(
        self,
        n: int = 1,
        prompt: Text = "",
        *,
        seed: Seed = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        smoothed: bool = False,
        bos: bool = True,
        contains: str | Iterable[str] | None = None,
        ends_with: Text | None = None,
        avoid: str | Iterable[str] | None = None,
        min_words: int | None = None,
        max_words: int | None = None,
        max_chars: int | None = None,
        about: Text | None = None,
        sentences: int = 1,
        order: int | None = None,
        unique: bool = False,
        novel: bool | None = None,
        raw: bool = False,
    ) -> list[str]:
        """Write n random sentences that meet every condition.

        Each is a whole sentence of a length that can be posted, and is neither a copy nor a
        near-copy of the training text, wherever the model has such a sentence.

        >>> [text] = model.sample(1, "The baker", contains="lamp")
        >>> text.startswith("The baker") and "lamp" in text and not model.is_copy(text)
        True

        Args:
            prompt: How each begins. After a finished sentence, the next one is written.
            seed: A number, for the same text each time, or a generator to draw from.
            temperature: Below 1 favours likely steps, above 1 evens them out; 0 takes the best.
            top_k: Each step is among the k likeliest.
            top_p: Each step is among the fewest that hold this share of the probability.
            smoothed: Draw from the smoothed model, not just the steps that the corpus took.
            contains: A word, or up to four, that must all appear.
            ends_with: The last words, closing punctuation aside.
            avoid: Words or phrases that must not appear, in any letter case; "darn*" is any
                word that begins so.
            min_words: The fewest tokens, the prompt's included.
            max_words: The most. A sentence is never cut short to fit.
            max_chars: The longest text.
            about: A message to reply to. Sentences that have its rarer words are preferred.
            sentences: How many make up each text. Each is about those before it.
            order: Draw as a model of this lower order would.
            unique: Repeat no sentence.
            novel: If True, raise an error rather than copy. If False, allow copies.
            raw: Take the chain's draws as they come, whatever they look like.
        """
        return self._sampler.sample(
            n,
            prompt,
            choose_decoding(smoothed, temperature, top_k, top_p),
            choose_conditions(self._blocklists, contains, ends_with, avoid, min_words, max_words),
            seed=seed,
            bos=bos,
            max_chars=max_chars,
            about=about,
            sentences=sentences,
            order=order,
            unique=unique,
            novel=novel,
            raw=raw,
        )

    def sources(self, text: Text) -> list[str]:
        """The kept sentences that a text is made of, in its own order. A join has two.

        >>> text = "The keeper lived in the lighthouse at the bottom of the steps."
        >>> print(*model.sources(text), sep="\\n")
        The keeper lived in the lighthouse at the top of the hill.
        The old captain lived in a blue boat at the bottom of the steps.
        """
        tokenizer, finder = self._contents.tokenizer, self._source_finder
        parts = split_document(text, tokenizer.typed_split) if isinstance(text, str) else [text]
        numbers = (number for part in parts for number in finder.numbers(tokenizer.tokens(part)))
        found, blocklist = map(finder.text, dict.fromkeys(numbers)), self._blocklists.avoiding()
        return [sentence for sentence in found if not blocklist or blocklist.allows(sentence)]

    # Other models, and files

    def smoothed(
        self,
        smoothing: str | None = None,
        *,
        epsilon: Epsilon = None,
        weights: Iterable[float] | None = None,
        discount: float | None = None,
        threads: int | None = None,
    ) -> Self:
        """A new model from the same counts. It is plain, even if this one is an ensemble.

        >>> model.smoothed("mle").prob("lamp", "The keeper")
        0.0
        """
        request = choose_smoothing(smoothing, epsilon, weights, discount)
        return self._with(resmoothed(self._contents, request, thread_count(threads)))

    def updated(
        self,
        corpus: Iterable[Text],
        *,
        counts: Iterable[int] | str | None = None,
        threads: int | None = None,
    ) -> Self:
        """The model that training on the old text and this together would give; `counts` as there.

        >>> "quokka" in model.updated(["The quokka ate the bread."]).vocabulary
        True
        """
        from ngram.combining.merge import update_contents

        return self._with(update_contents(self._contents, corpus, counts, thread_count(threads)))

    def pruned(
        self,
        *,
        min_counts: int | Sequence[int] | None = None,
        size: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> Self:
        """A smaller model: of the n-grams seen often enough, or of the `size` that matter most.

        With `min_counts` alone it works within `memory`, as `train` does. A compact model gives a
        compact one.

        >>> sum(model.pruned(size=2000).sizes)
        2000
        """
        from ngram.combining.shrink import prune_contents

        threads = thread_count(threads)
        pruned = self._with(prune_contents(self._contents, min_counts, size, memory, threads))
        return pruned.compact(threads=threads) if self.is_compact else pruned

    def compact(
        self,
        *,
        bits: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> Self:
        """The same n-grams and counts in far fewer bytes, with rounded probabilities.

        `bits` is what each probability takes: by default 8, or 6 or 7 for a large model's long
        n-grams. It works within `memory`, as `train` does.

        >>> small = model.compact()
        >>> small.sizes == model.sizes, small.sample(3, seed=1) == model.sample(3, seed=1)
        (True, True)
        """
        from ngram.combining.shrink import compact_contents

        return self._with(compact_contents(self._contents, bits, memory, thread_count(threads)))

    @property
    def blocklist(self) -> list[str]:
        """The words and phrases that it never writes."""
        return list(self._contents.blocklist)

    def blocking(self, words: str | Iterable[str], *, replace: bool = False) -> Self:
        """The same model, which never writes these words or phrases. Its scores do not change.

        Letter case and possessives are ignored, and "darn*" is any word that begins so. The words
        are added to those that are blocked already, unless they `replace` them.

        >>> model.blocking(["walk*"]).suggest("The keeper w")
        ['was', 'watched', 'with']
        """
        entries = dict.fromkeys([*([] if replace else self.blocklist), *entries_of(words)])
        return self._of(dataclasses.replace(self._contents, blocklist=tuple(entries)))

    def save(self, path: StrPath, *, threads: int | None = None) -> None:
        """Write the model to one file, as ARPA if its name ends in .arpa, .arpa.gz or the like.

        An earlier file there stays whole until this one is. A KenLM trie is saved as a full model.

        >>> model.save("story.arpa")
        >>> ngram.load("story.arpa").sizes == model.sizes
        True
        """
        save_model(path, Stored(self._contents), thread_count(threads))

    def adaptive(self, path: StrPath | None = None) -> "AdaptiveModel":
        """A view of this model that also learns from the text given to its `observe`.

        It starts from what is in `path`, which a view of this model saved with `model=False`.

        >>> view = model.adaptive()
        >>> view.observe("The quokka ate the bread.")
        >>> view.suggest("He saw a quo")
        ['quokka']
        """
        _ = self._words  # a KenLM file has no word model to build on, and raises an error here
        if path is None:
            return AdaptiveModel(self, ViewMemory())
        return AdaptiveModel(self, *read_learned(path, self._trained))

    def is_copy(self, text: Text) -> bool:
        """Whether the text, quotes and brackets aside, was a sentence of the training corpus.

        >>> pets = ngram.train(["i like dogs", "you like cats"])
        >>> pets.is_copy("i like dogs"), pets.is_copy("i like cats")
        (True, False)
        """
        return self._contents.is_copy(self.tokenizer.tokens(text))

    def chain(self) -> "Chain":
        """The raw sampler as a Markov chain over contexts, ending in the state "</s>".

        >>> chain = ngram.train(["i like dogs", "i like cats"], 2).chain()
        >>> chain.transition(("like",), ("cats",))
        0.5
        """
        from ngram.chain import Chain

        matrix, states, start = sampler_transitions(self._words)
        return Chain(matrix, states=states, initial={states[start]: 1.0})

    # What the calls above share

    @property
    def _predictor(self) -> Predictor:
        """What answers queries."""
        if self._watch is not None:
            self._watch.check()
        return self._unchecked

    @property
    def _contents(self) -> Contents:
        return self._predictor.contents

    @property
    def _trained(self) -> Predictor:
        """The same, without what a view has observed."""
        return self._predictor.trained

    @property
    def _words(self) -> BackoffPredictor:
        """The word model, whose rows `complete` and `sample` follow."""
        return self._predictor.words

    @cached_property
    def _corrector(self) -> Corrector:
        return Corrector(self._words.kneser_ney)

    @cached_property
    def _blocklists(self) -> Blocklists:
        return Blocklists(self._contents)

    @cached_property
    def _source_finder(self) -> SourceFinder:
        return SourceFinder(self._contents)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self._words, self._trained.reranker)

    def _copy_of_memory(self) -> ViewMemory:
        """What has been observed, which in a model is nothing."""
        return ViewMemory()

    def _with(self, contents: Contents) -> Self:
        """A model of other contents, with this one's blocklist."""
        return self._of(dataclasses.replace(contents, blocklist=self._contents.blocklist))

    def _of(self, contents: Contents) -> Self:
        """A view gives a view, which knows what it does."""
        return type(self)(contents)


class AdaptiveModel(Model):
    """What `Model.adaptive` returns. `observe` and `forget` change it, but never its `model`.

    Its vocabulary is the model's, followed by the new words it has observed. `complete`, `sample`
    and all that reads the corpus's counts are the model's own. `updated`, `pruned`, `smoothed` and
    `compact` give a view of the new model, which knows what this one does.
    """

    def __init__(self, model: Model, memory: ViewMemory, unfinished: int | None = None) -> None:
        self.model, self._memory, self._view = model, memory, Adapting(model._trained, memory)
        self._observer = Observer(self._view, unfinished)
        self._answer_with(self._view)

    def __reduce__(self) -> tuple[object, ...]:
        return AdaptiveModel, (self.model, self._memory, self._observer.unfinished)

    def adaptive(self, path: StrPath | None = None) -> "AdaptiveModel":
        """A second view, which knows what this one does and from now on learns apart from it.

        With a `path`, it knows what is in that file instead.

        >>> first = model.adaptive()
        >>> second = first.adaptive()
        >>> second.observe("The quokka ate the bread.")
        >>> "quokka" in first.vocabulary, "quokka" in second.vocabulary
        (False, True)
        """
        if path is not None:
            return self.model.adaptive(path)
        return AdaptiveModel(self.model, self._copy_of_memory(), self._observer.unfinished)

    def _copy_of_memory(self) -> ViewMemory:
        return deepcopy(self._memory)

    def _of(self, contents: Contents) -> Self:
        model = Model(contents)
        return type(self)(model, *self._observer.moved_to(model._trained))

    def observe(self, text: Text | Iterable[Text], *, eos: bool = True) -> None:
        """Learn from a string of any length, a list of tokens, or a corpus as `train` takes it.

        With `eos=False` the last sentence is unfinished, and the next text goes on with it.
        What looks like a secret is learned only from its second sighting.

        >>> view, text = model.adaptive(), "The baker lit the oven."
        >>> view.observe(text)
        >>> view.score(text) > model.score(text)
        True
        """
        self._observer.observe(text, eos)

    def forget(self, word: str) -> None:
        """Remove all that was learned of a word, in any letter case and as a possessive.

        >>> view = model.adaptive()
        >>> view.observe("The Quokka's bread is stale.")
        >>> view.forget("quokka")
        >>> [word for word in view.vocabulary if "uokka" in word]
        []
        """
        AdaptiveModel.__init__(self, self.model, *self._observer.forgetting(word))

    def save(self, path: StrPath, *, model: bool = True, threads: int | None = None) -> None:
        """Write the model and all that the view has learned to one file, for `ngram.load`.

        With `model=False` the file has only what was learned, for `Model.adaptive`, and only its
        owner may read it.

        >>> view = model.adaptive()
        >>> view.observe("The quokka ate the bread.")
        >>> view.save("view.ngram")
        >>> ngram.load("view.ngram").suggest("He saw a quo")
        ['quokka']
        """
        view = View(self._memory, self._observer.unfinished)
        is_arpa = saved_format(path)[0]  # which save_model refuses
        if model or is_arpa:
            save_model(path, Stored(self._contents, view), thread_count(threads))
        else:
            write_learned(path, view, self._contents)


def load(
    path: StrPath,
    *,
    tokenizer: str | None = None,
    lowercase: bool = False,
    encoding: str | None = None,
    threads: int | None = None,
) -> Model:
    """Open a model file, an ARPA file or a KenLM binary. A saved view comes back as a view.

    The options are for other toolkits' files, whose tokenizer is "whitespace" by default.

    >>> model.save("story.ngram")
    >>> load("story.ngram").sizes == model.sizes
    True
    """
    return model_of(load_model(path, tokenizer, lowercase, encoding, thread_count(threads)), path)


def model_of(stored: Stored, path: StrPath) -> Model:
    model = Model(stored.contents)
    model.start()  # indexes the vocabulary, so that the first query is as quick as the rest
    if stored.view is None:
        return model
    view, state = AdaptiveModel(model, *stored.view), stored.view.unfinished
    if state is not None and not view._view.is_state(state):
        raise NgramError(f"{path} is damaged: its parts do not fit together. Copy it again")
    return view


def _predictor_for(contents: Contents) -> Predictor:
    """The predictor for this kind of model. Nothing else needs to ask which kind it is."""
    if isinstance(contents.tables, KenlmTables):
        return KenlmPredictor(contents, contents.tables)
    words = BackoffPredictor(contents)
    if contents.ensemble is not None and contents.ensemble.members:
        return Mixture(words, contents.ensemble)
    if contents.smoothing.epsilon is not None and contents.counts is not None:
        return ShortContexts(words)
    return Refunding(words) if contents.smoothing.name == STUPID_BACKOFF else words
