"""Finishing what is in a text box with sentences that read well and begin differently."""

import math
from itertools import pairwise, takewhile

from ngram.corpus.text import Text
from ngram.errors import NgramError, option
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import MAX_TOKENS, Conditions, Phrase, added_lengths
from ngram.generation.predict.last_word import Ending, last_word
from ngram.generation.predict.roles import MARK, SPACE
from ngram.generation.predict.stand_ins import with_commoner_last
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import Prompt
from ngram.generation.search.beam import Beam
from ngram.generation.search.completion import Completion
from ngram.generation.search.cost_model import CostModel, Path
from ngram.generation.search.second_opinion import expected_paths, rescored
from ngram.tokens.vocabulary import EOS, MARKERS

MAX_RESULTS = MAX_ADDED = 500
# How much wider the search is made if it has lengths to meet, and again if it finds too few.
_MORE_EFFORT = 2
# Charged, in nats, for each pair of tokens that a result shares with a better one, and for
# finishing the prompt's last word as a better one does.
_SHARED_PAIR, _SHARED_WORD = 2.0, 2.0
# Finishing a word with the wrong one is worse than any other step.
_ENDING_WEIGHT = 3.0
# Words that are this many nats less likely than the best are not tried at all.
_ENDING_RANGE = 2.5
# Charged for going on as a commoner word than the prompt's last one would.
_BORROWED = 9.0
# Characters of the earlier sentences that are not to be repeated.
_RECENT = 400

_Prompts = dict[str, Prompt]
"""By how the last word was finished, which is "" if it was whole."""


def natural_completions(
    model: BackoffPredictor,
    predictor: Predictor,
    text: Text,
    k: int,
    conditions: Conditions,
    partial: bool | None,
    bos: bool,
) -> list[Completion]:
    """`predictor` is the word `model`, or an ensemble or a view that is built on it."""
    given = Prompt(model, text, bos, raw=False)
    if partial is None and not isinstance(text, str):
        partial = False
    beam = _beam(model, given, k, given.without_other_quotes(model, conditions), partial)
    prompts, starts = _starts(beam, given, _endings(predictor, given, partial))
    seeds = [] if predictor is model else expected_paths(beam, predictor, starts[0], given.bos)

    effort = _MORE_EFFORT if conditions.min_words or conditions.max_words else 1
    paths = beam.finished(starts, seeds, effort)
    if len({path.opening for path in paths if path.words}) < beam.k:
        paths = beam.finished(starts, seeds, effort * _MORE_EFFORT)
    if not paths:
        names = " and ".join(map(option, conditions.given()))
        within = f" within {names}; loosen that, or" if names else ";"
        raise NgramError(f"this prompt cannot be completed{within} try {option('raw', True)}")
    # To add nothing is no answer, unless it is the only one.
    paths = [path for path in paths if list(path.tokens) != given.tokens] or paths
    if predictor is not model:
        paths = rescored(model, predictor, paths, [*starts, *seeds], given.bos)
    return [
        _written(model, predictor, given, prompts[path.opening[0]], list(path.tokens))
        for path in _varied(paths, beam.k, len(given.tokens))
    ]


def _beam(
    model: BackoffPredictor, given: Prompt, k: int, conditions: Conditions, partial: bool | None
) -> Beam:
    exact = option("raw", True)
    if min(k, len(model.vocabulary)) > MAX_RESULTS:
        raise NgramError(f"{option('k')} is over {MAX_RESULTS}; lower it, or use {exact}")
    if added_lengths(conditions, given.tokens)[0] > MAX_ADDED:
        raise NgramError(
            f"{option('min_words')} adds over {MAX_ADDED} tokens; lower it, or use {exact}"
        )
    steps, recent = model.common_steps, given.before[-_RECENT:]
    earlier = tuple(model.contents.tokenizer.tokens(recent)) if recent else ()
    cost_model = CostModel(steps, conditions, earlier, " ".join([*earlier, *given.tokens]))
    lengths = conditions.min_words, conditions.max_words or MAX_TOKENS
    return Beam(
        model, cost_model, min(k, MAX_RESULTS), *lengths, given.next_roles(steps.roles, partial)
    )


def _endings(predictor: Predictor, given: Prompt, partial: bool | None) -> list[Ending]:
    """The ways to finish the prompt's last word. There are none if it is whole."""
    if partial is None or partial:
        word = last_word(predictor, given.text, given.bos)
        if partial or word.is_unfinished:
            return word.longer
    return []


def _starts(beam: Beam, given: Prompt, endings: list[Ending]) -> tuple[_Prompts, list[Path]]:
    """A prompt and a path for each of the likeliest endings that the conditions allow."""
    model, prompts, costs = beam.model, _Prompts(), dict[str, float]()
    for rest, prob in endings:
        cost = math.log(endings[0].prob / prob)
        if len(prompts) == beam.k or cost > min(costs.values(), default=cost) + _ENDING_RANGE:
            break
        prompt = Prompt(model, given.text + rest, given.bos, raw=False)
        tokens = tuple(prompt.tokens)
        ends = range(_shared_length(given.tokens, prompt.tokens) + 1, len(tokens) + 1)
        if len(tokens) <= beam.most and not any(
            beam.cost_model.is_avoided(tokens[:i]) for i in ends
        ):
            prompts[rest], costs[rest] = prompt, cost
    if not prompts:
        prompts[""], costs[""] = given, 0.0
    open_marks = given.write_balanced([*given.tokens, "x"]).added
    starts = []
    for rest, prompt in prompts.items():
        context = prompt.with_known_context(model).context
        role = model.common_steps.roles[context[-1]] if context else SPACE
        state, tokens = model.start(context, prompt.bos), tuple(prompt.tokens)
        path = Path(
            _ENDING_WEIGHT * costs[rest], state, tokens, role, int(bool(rest)), (rest,), open_marks
        )
        # Nothing that follows a stand-in is sure.
        is_known = "".join(tokens[-1:]).lower() == "".join(context[-1:]).lower()
        starts.append(path._replace(surprise=costs[rest] if is_known else math.inf))
        if not rest and (other := with_commoner_last(model, context, prompt.bos)):
            state = model.start(other, prompt.bos)
            starts.append(path._replace(cost=_BORROWED, state=state, surprise=math.inf))
    return prompts, starts


def _varied(paths: list[Path], k: int, given: int) -> list[Path]:
    """Take the cheapest in turn, charging each for what it shares with those already taken.

    Two begin alike only once no other beginning is left.
    """
    chosen: dict[Phrase, Path] = {}
    pairs, openings, endings = set[tuple[str, str]](), set[Phrase](), set[str]()
    while len(chosen) < k and (paths := [path for path in paths if path.tokens not in chosen]):
        best, lowest = paths[0], math.inf
        for path in paths:
            if path.cost >= lowest:
                break
            if path.opening not in openings:
                shared = pairs.intersection(pairwise(path.tokens[given:]))
                cost = path.cost + _SHARED_PAIR * len(shared)
                cost += _SHARED_WORD if path.opening[0] in endings else 0
                if cost < lowest:
                    best, lowest = path, cost
        chosen[best.tokens] = best
        pairs.update(pairwise(best.tokens[given:]))
        openings.add(best.opening)
        endings.add(best.opening[0])
    return list(chosen.values())


def _written(
    model: BackoffPredictor, predictor: Predictor, given: Prompt, prompt: Prompt, tokens: list[str]
) -> Completion:
    written, size = prompt.write_balanced(tokens), len(prompt.tokens)
    if written.guessed:
        roles = model.common_steps.roles
        tokens[size:] = [token for token in tokens[size:] if roles[token] != MARK]
        written = prompt.write_balanced(tokens)
    size = _shared_length(given.tokens, tokens)
    state, total = predictor.start(tokens[:size], prompt.bos), 0.0
    for token in *tokens[size:], MARKERS[EOS]:
        logprob, state = predictor.advance(state, predictor.columns[token])
        total += logprob
    added = given.added_in(written.text)
    return Completion(given.text + added, tokens, total, added)


def _shared_length(first: list[str], second: list[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second))))
