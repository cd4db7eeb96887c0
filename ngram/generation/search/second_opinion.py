"""Giving an ensemble or a view its say in a beam search that runs on the word model.

Each of its distributions costs a pass over the vocabulary, which is too slow for every step. So it
proposes a few paths beforehand, and ranks the finished sentences afterwards.
"""

import math
from itertools import pairwise

from ngram.corpus.text import Text
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import Phrase
from ngram.generation.predict.runs import likely_runs
from ngram.generation.predict.stand_ins import respelled, with_stand_ins
from ngram.generation.predictor import Predictor, score_batch
from ngram.generation.search.beam import Beam
from ngram.generation.search.cost_model import FIRST_WEIGHT, Path

# It proposes the runs to which it gives this chance, up to this many tokens.
_LEAST_CHANCE, _LONGEST = 0.015, 12


def expected_paths(beam: Beam, predictor: Predictor, start: Path, bos: bool) -> list[Path]:
    """Paths along what the predictor expects, which the word model may never have seen."""
    model, roles = beam.model, beam.model.common_steps.roles
    state = predictor.start(respelled(predictor, list(start.tokens), bos), bos)
    paths: dict[Phrase, tuple[Path, float]] = {(): (start._replace(surprise=0.0), 1.0)}
    for run in likely_runs(predictor, roles, state, beam.first_roles, _LEAST_CHANCE, _LONGEST):
        if run.tokens and run.tokens[:-1] in paths:
            (parent, chance), token = paths[run.tokens[:-1]], run.tokens[-1]
            state = model.start(with_stand_ins(model, [*parent.tokens, token], bos), bos)
            step = math.log(chance / run.chance), token, roles[token], state
            for path in beam.cost_model.extended(parent, [step]):
                paths[run.tokens] = path, run.chance
    return [path for path, _ in paths.values()][1:]


def rescored(
    model: BackoffPredictor, predictor: Predictor, paths: list[Path], origins: list[Path], bos: bool
) -> list[Path]:
    """Put the predictor's costs for the word model's, after the origin that each path grew from."""
    by_length = sorted(origins, key=lambda origin: -len(origin.tokens))
    grown_from = [
        next(each for each in by_length if path.tokens[: len(each.tokens)] == each.tokens)
        for path in paths
    ]
    own, other = (_costs(scorer, paths, grown_from, bos) for scorer in (model, predictor))
    return sorted(
        path._replace(cost=path.cost + new - old) if math.isfinite(new - old) else path
        for path, old, new in zip(paths, own, other, strict=True)
    )


def _costs(scorer: Predictor, paths: list[Path], origins: list[Path], bos: bool) -> list[float]:
    contexts = {each: with_stand_ins(scorer, list(each.tokens), bos) for each in set(origins)}
    sentences: list[Text] = [
        [*contexts[origin], *path.tokens[len(origin.tokens) :]]
        for path, origin in zip(paths, origins, strict=True)
    ]
    scored = score_batch(scorer, sentences, bos=bos)
    logprobs, costs = scored.logprobs.tolist(), []
    for origin, (start, stop) in zip(
        origins, pairwise(scored.stream.offsets.tolist()), strict=True
    ):
        first, *rest = logprobs[start + 1 + len(contexts[origin]) : stop]
        costs.append(-first * (FIRST_WEIGHT if len(origin.opening) == 1 else 1) - sum(rest))
    return costs
