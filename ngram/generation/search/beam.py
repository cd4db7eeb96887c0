"""A beam search for sentences that cost little by `cost_model`, and that begin differently.

All paths grow a token at a time. Only a few are kept for each first word, so that the best first
word cannot crowd out the others.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from operator import itemgetter

from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import Phrase
from ngram.generation.predict.common_steps import Step
from ngram.generation.predict.roles import END, STOP, WORD
from ngram.generation.search.cost_model import CostModel, Path
from ngram.tokens.vocabulary import EOS, MARKERS

# Steps tried from each path, and paths kept for each first word.
_BRANCHES, _WIDTH_A_WORD = 6, 5
# Unless the search has had to widen, it looks for no step that costs this much more than the best.
_SPREAD = 2.5
# First words tried, beyond one for each result.
_SPARE_WORDS = 1
# How many more words than the fewest allowed a sentence may be given.
_LONGEST = 40
# A path may cost this much more than a finished one, and yet be wanted for being different.
_SLACK = 4.0
# For a sentence that has to stop where the corpus would not.
_CUT_SHORT = 10.0


@dataclass(frozen=True)
class Beam:
    model: BackoffPredictor
    cost_model: CostModel
    k: int
    least: int
    most: int
    """The fewest and the most tokens of a sentence, the prompt's included."""
    first_roles: Collection[int]
    """Those that the first token may have."""

    def finished(self, starts: list[Path], seeds: list[Path], effort: int) -> list[Path]:
        """Whole sentences, cheapest first. `seeds` are paths that have taken their first steps."""
        steps = self.model.common_steps
        branches, spread = (_BRANCHES, _SPREAD) if effort == 1 else (2 * _BRANCHES, math.inf)
        room = _LONGEST * steps.pair_length // 2
        most = min(self.most, max(self.least, *(len(path.tokens) for path in starts)) + room)
        live = [path for path in seeds if len(path.tokens) <= most]
        for path in starts:
            live += self._first_steps(path, most, effort)
        done: list[Path] = []
        cheapest: dict[Phrase, float] = {}
        while live:
            for path in live:
                if path.role == END:
                    done.append(path)
                    cheapest[path.opening] = min(path.cost, cheapest.get(path.opening, math.inf))
            kept, live = self._worth_keeping(live, cheapest, effort), []
            for path in kept:
                live += self._extended(path, steps.after(path.state, branches, spread), most)
        return sorted(done)

    def _first_steps(self, start: Path, most: int, effort: int) -> list[Path]:
        """Only the likeliest words are tried, or a poor one with a cheap ending would win."""
        wanted = effort * (self.k + _SPARE_WORDS)
        steps = self.model.common_steps.after(start.state, 2 * wanted + effort * _BRANCHES)
        paths = self._extended(start, [step for step in steps if step[2] in self.first_roles], most)
        words = [path for path in paths if path.role == WORD]
        openings = list(dict.fromkeys(path.opening for path in words))[:wanted]
        return [path for path in paths if path.role != WORD or path.opening in openings]

    def _extended(self, path: Path, steps: list[Step], most: int) -> list[Path]:
        if len(path.tokens) >= most:
            cost = _CUT_SHORT - self.model.advance(path.state, EOS)[0]
            forced = [(cost, MARKERS[EOS], END, path.state)] if cost < math.inf else []
            steps = [step for step in steps if step[2] == END] or forced
        return list(self.cost_model.extended(path, steps))

    def _worth_keeping(
        self, paths: list[Path], cheapest: dict[Phrase, float], effort: int
    ) -> list[Path]:
        """The cheapest unfinished paths that could still be among the results."""
        costs, words = sorted(cheapest.values()), self.k + _SPARE_WORDS
        bound = costs[words - 1] if len(costs) >= words else math.inf
        share = effort * _WIDTH_A_WORD
        kept: list[Path] = []
        states: dict[Phrase, set[int]] = {}
        room = room_for_stops = share * words
        for path in sorted(paths, key=itemgetter(0)):
            limit = min(bound, cheapest.get(path.opening, bound)) + _SLACK
            if path.role == END or self.cost_model.lower_estimate(path) > limit:
                continue
            reached = states.setdefault(path.opening, set())
            if path.role == STOP and room_for_stops:
                kept.append(path)  # it is nearly done, and would lose to those that earn rewards
                room_for_stops -= 1
            elif room and len(reached) < share and path.state not in reached:
                reached.add(path.state)
                kept.append(path)
                room -= 1
        return kept
