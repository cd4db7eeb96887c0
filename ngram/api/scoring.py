"""A model's methods that say how likely text is."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, tee
from time import perf_counter
from typing import TypeGuard

import numpy as np

from ngram.adaptive.adapting import Adapting
from ngram.api.base import ModelBase
from ngram.corpus.blocks import not_paths
from ngram.corpus.reading import Corpus
from ngram.corpus.sentences import SPLITTERS
from ngram.corpus.text import Text, is_missing
from ngram.errors import one_of
from ngram.generation.predictor import checked_state, column_of, scored_batches
from ngram.generation.suggest import Typist, states_along
from ngram.runtime.arrays import Float64s
from ngram.runtime.parallel import thread_count
from ngram.scoring.documents import DocumentScorer, Scores, document_batches
from ngram.scoring.evaluation import Evaluation, evaluate, evaluate_few, unknown_charge
from ngram.scoring.explanation import Explanation
from ngram.scoring.scores import Scored, log_of_base
from ngram.scoring.sentence import LOGPROB, TOKENS
from ngram.tokens.ids import Encoder, batches
from ngram.tokens.vocabulary import UNSEEN

# Up to this many sentences, scoring them one by one is over before a batch is set up.
_FEW = 100


class ScoringMethods(ModelBase):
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
        if threads is None and not spell_unknown and self._are_few(sentences):
            score, scale = self._predictor.score, log_of_base(base)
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
        parts, workers = batches(sentences, self._contents.tokenizer), thread_count(threads)
        if not spell_unknown:
            return scored_batches(self._predictor, parts, workers, bos=bos, eos=eos)
        parts, again = tee(parts)
        scored = scored_batches(self._predictor, parts, workers, bos=bos, eos=eos)
        return self._trained.speller.charged(scored, chain.from_iterable(again))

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
        if split == "auto" and isinstance(texts, Corpus):
            split = texts.split
        one_of("split", split, ["auto", *SPLITTERS])
        scorer = self._document_scorer(base, per_token, bos, eos, spell_unknown, threads)
        watched, scores = self._contents.checking_file, [scorer.documents([], split)]
        if isinstance(texts, Corpus):
            scores += (scorer.records(batch, split) for batch in watched(texts.records()))
        else:
            scores += (scorer.documents(part, split) for part in watched(document_batches(texts)))
        return Scores._make(map(np.concatenate, zip(*scores, strict=True)))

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
        if isinstance(corpus, list) and corpus:
            not_paths(corpus)
        contents = self._contents
        normalised = contents.smoothing.normalised
        has_options = completion or adapt or threads is not None or vocabulary_size is not None
        if not has_options and self._are_few(corpus):
            return evaluate_few(self._unchecked.score, corpus, normalised)
        charge = unknown_charge(contents.vocabulary, vocabulary_size)
        sentences = contents.checking_file(batches(corpus, contents.tokenizer))
        workers = thread_count(threads)
        typist = self._typist(adapt) if completion else None
        if typist:
            sentences = typist.following(sentences)
        scored: Iterator[Scored]
        if adapt:
            scored = map(Adapting.over(self._predictor).learn, sentences)
        else:
            scored = scored_batches(self._predictor, sentences, workers, keep_empty=False)
        result = evaluate(scored, normalised, charge)
        return typist.report(result) if typist else result

    def _document_scorer(
        self,
        base: float | None,
        per_token: bool,
        bos: bool,
        eos: bool,
        spell_unknown: bool,
        threads: int | None,
    ) -> DocumentScorer:
        contents, score = self._contents, self._predictor.score_stream
        encoder = Encoder(contents.tokenizer, self._predictor.columns)
        workers, speller = thread_count(threads), self._trained.speller if spell_unknown else None
        return DocumentScorer(contents, score, encoder, base, per_token, bos, eos, workers, speller)

    def _typist(self, adapt: bool) -> Typist:
        if adapt:
            view = Adapting.over(self._predictor)
            return Typist(view, view.learning_states)
        return Typist(self._predictor, partial(states_along, self._predictor))

    def _are_few(self, sentences: Iterable[Text]) -> TypeGuard[list[str]]:
        if not self._unchecked.is_quick or type(sentences) is not list or len(sentences) > _FEW:
            return False
        for text in sentences:  # noqa: SIM110 (all() is three times as slow on one sentence)
            if type(text) is not str:
                return False
        return True
