"""A model's methods that write text."""

from collections.abc import Iterable
from functools import cached_property

from ngram.api.base import ModelBase
from ngram.corpus.text import Text
from ngram.errors import NgramError, option, real_number, whole_number
from ngram.generation import blanks
from ngram.generation.blanks import rescored_fillings
from ngram.generation.blocklist import Blocklists, best_allowed
from ngram.generation.complete import completions
from ngram.generation.conditions import choose_conditions
from ngram.generation.continuation import continuation
from ngram.generation.exact import exact_completions, rescored_completions
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import Completion, Prompt
from ngram.generation.suggest import suggest
from ngram.generation.typos import Correction, Corrector
from ngram.tokens.vocabulary import without_markers


class WritingMethods(ModelBase):
    def predict(
        self, context: Text = "", k: int = 5, *, prefix: str = "", bos: bool = True
    ) -> list[tuple[str, float]]:
        """The k likeliest next tokens and their probabilities; `prefix` ignores letter case.

        >>> [(word, round(p, 2)) for word, p in model.predict("The keeper", k=2)]
        [('looked', 0.14), ('was', 0.1)]
        """
        if not isinstance(prefix, str | None):
            raise NgramError(f"{option('prefix')} must be a string, not {prefix!r:.60}")
        k, predictor = whole_number("k", k, 1), self._predictor
        ranking = predictor.ranking(predictor.start(context, bos))

        def best(n: int) -> list[tuple[str, float]]:
            return [(predictor.word(column), prob) for column, prob in ranking(n, prefix, False)]

        if (blocklist := self._blocklists.avoiding()) is None:
            return best(k)
        given = Prompt(self._words, context, bos)

        def written(prediction: tuple[str, float]) -> str:
            tokens = without_markers([*given.tokens, prediction[0]])
            return given.added_in(given.write_as_it_is(tokens))

        return best_allowed(blocklist, best, k, written, given.text)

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
        parts, done = list[str](), 0
        for start, end, _, word in self.corrections(text):
            parts += text[done:start], word
            done = end
        return "".join(parts) + text[done:]

    def corrections(self, text: str) -> list[Correction]:
        """The changes that `correct` makes, in order, for showing them.

        >>> model.corrections("The keeper lit the lmap.")
        [Correction(start=19, end=23, typed='lmap', word='lamp')]
        """
        return self._corrector.corrections(self._backing_off(), text, self._blocklists.avoiding())

    @cached_property
    def _corrector(self) -> Corrector:
        return Corrector(self._words.kneser_ney)

    @cached_property
    def _blocklists(self) -> Blocklists:
        return Blocklists(self._contents)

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
        conditions = choose_conditions(
            self._contents.tokenizer,
            self._blocklists,
            avoid=avoid,
            min_words=min_words,
            max_words=max_words,
        )
        k = whole_number("k", k, 1)
        if not (raw or smoothed):
            words, predictor = self._words.kneser_ney, self._backing_off()
            return completions(words, predictor, prompt, k, conditions, partial, bos)
        if partial:
            exact = option("raw" if raw else "smoothed", True)
            raise NgramError(
                f"{exact} takes the last word as whole; drop it or {option('partial', True)}"
            )
        start = Prompt(self._words, prompt, bos)

        def best(n: int) -> list[Completion]:
            if smoothed and (reranker := self._trained.reranker):
                return rescored_completions(self._words, reranker, start, n, conditions)
            return exact_completions(self._words, start, n, conditions, bool(smoothed))

        return best_allowed(conditions.blocklist, best, k, lambda each: each.added, start.text)

    def continuation(
        self, text: Text, confidence: float = 0.3, *, avoid: Text | None = None
    ) -> str:
        """What to show in grey after `text`: the longest run of words that has at least this
        chance of being typed next, or "". An unfinished last word is finished first.

        >>> model.continuation("The keeper walked d"), model.continuation("The")
        ('own to the', '')
        """
        confidence = real_number("confidence", confidence, 0, 1)
        words, blocklist = self._words.kneser_ney, self._blocklists.avoiding(avoid)
        return continuation(words, self._backing_off(), text, confidence, blocklist)

    def _backing_off(self) -> Predictor:
        """The predictor, over Kneser-Ney. Most other smoothers are lost in an unseen context."""
        words, predictor = self._words.kneser_ney, self._predictor
        return predictor if words is self._words else predictor.over_words(words)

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

        def filled(text: Text) -> list[Completion]:
            if self._word_states:
                return blanks.fill(self._words, text, k, choices, blocklist)
            return rescored_fillings(self._words, self._predictor, text, k, choices, blocklist)

        texts = [text]
        # In prose only headings end without a stop, so their last words would come first.
        if choices is None and isinstance(text, str) and text.rstrip().endswith("___"):
            texts += (text.rstrip() + stop for stop in ".。।" if stop in self._words.vocabulary)
        return max(map(filled, texts), key=lambda found: [each.logprob for each in found])
