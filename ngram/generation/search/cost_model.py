"""What makes one way to finish a sentence read better than another.

The likeliest ending is nearly always the shortest. So a sentence's *cost* is that of its steps,
less a reward for each of its first few words, plus a charge for each habit that makes n-gram text
read badly. All are in nats, and were chosen with scripts/judge_completions.py and by reading.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from zlib import crc32

from ngram.generation.conditions import Conditions, Phrase
from ngram.generation.predict.common_steps import CommonSteps, Step
from ngram.generation.predict.roles import END, MARK, PAUSE, PIECE, SPACE, STOP, WORD

_WORD_REWARD = 3.0
# Words are rewarded up to half the length of the corpus's sentences, within these bounds.
_FEWEST_REWARDED, _MOST_REWARDED = 3, 6
# A sentence is likely enough as it is if its steps cost under _SURE each, counting _SURE_STEPS of
# them at most. It gets the rewards of the words that it lacks, and no scatter.
_SURE, _SURE_STEPS = 1.6, 4
# In a list of names or other single words, letters are rewarded instead, up to the usual length.
_LETTER_REWARD = 2.5
# The share of its reward that a word may be hoped to keep, after the cost of its step.
_HOPED_SHARE = 0.7
# For each word past the rewarded ones, a path is thought this much less likely to finish well.
_OVERRUN = 3.0
# Only the first word hangs on the whole prompt, so its steps count for more.
FIRST_WEIGHT = 2.0
# A word that costs over this is one choice among many, which is where sense is usually lost. What
# it costs beyond that is charged again, in this proportion. Likewise for a closing mark, and for
# an end that has none.
_OPEN_CHOICE, _DOUBTFUL_WORD = 1.8, 0.4
_NATURAL_STOP, _DOUBTFUL_STOP, _DOUBTFUL_END = 1.2, 0.8, 2.5
# Every search would drift to the same few endings, such as "in the world". So an open choice, and
# the last few tokens, are each charged up to this much, by a hash of them and the prompt.
_WORD_SCATTER, _ENDING_SCATTER = 2.5, 6.0
# Short words are mostly grammar, which may well come twice.
_SHORT_WORD, _REPEATED_SHORT_WORD = 3, 0.5
_REPEATED_PAIR, _REPEATED_WORD, _NAME = 12.0, 4.0, 2.5
_NEW_MARK, _UNCLOSED_MARK = 4.0, 4.0
_PAUSE, _FIRST_PAUSE, _SECOND_SENTENCE = 0.5, 2.0, 8.0
_NO_WORD, _ONE_WORD, _NO_STOP, _LAST_PAUSE = 16.0, 2.0, 2.0, 2.0
_STOP_BEFORE_MIN_WORDS = 20.0


class Path(NamedTuple):
    cost: float
    state: int
    tokens: Phrase
    """The whole sentence so far."""
    role: int
    """Of the last token."""
    words: int
    """How many have been added."""
    opening: Phrase
    """How the last word of the prompt was finished, then the tokens of the first word after it."""
    open_marks: int
    """How many marks wait to be closed. A mark is taken to close one if it can, or else to open."""
    is_opening: bool = True
    """Whether `opening` can still grow."""
    surprise: float = 0.0
    """The cost of its steps alone."""


class CostModel:
    def __init__(
        self, steps: CommonSteps, conditions: Conditions, earlier: Phrase, prompt: str
    ) -> None:
        """`earlier` is the sentences before this one, which it should not repeat."""
        self._steps, self._earlier = steps, earlier
        self._seed = crc32(prompt.encode(errors="replace"))
        self._least, self._avoid = conditions.min_words, conditions.avoid
        half = round(steps.sentence_length / steps.pair_length)
        self._rewarded, self._letters = min(max(half, _FEWEST_REWARDED), _MOST_REWARDED), 0
        if steps.lists_words:
            self._rewarded, self._letters = 0, round(steps.sentence_length) + 1
        self._avoided_lengths = sorted(set(map(len, conditions.avoid)))

    def extended(self, path: Path, steps: Iterable[Step]) -> Iterator[Path]:
        """The path after each of the steps that the conditions allow."""
        before, _, tokens, last_role, words, opening, open_marks, was_opening, surprise = path
        repeats = self._repeats(tokens)
        for cost, token, role, state in steps:
            if role == END:
                if len(tokens) >= self._least:
                    total = before + cost * (FIRST_WEIGHT if len(opening) == 1 else 1)
                    total += self._end_charge(path, cost)
                    yield Path(total, state, tokens, END, words, opening, open_marks)
                continue
            longer = (*tokens, token)
            if self._avoid and self.is_avoided(longer):
                continue
            goes_on = role == PIECE and last_role <= PIECE
            begins_word = role <= PIECE and not goes_on
            is_opening = was_opening and (goes_on or len(opening) == 1)
            charge = self._word_charge(path, token, cost) if begins_word else 0.0
            if role > PIECE:
                charge = self._other_charge(path, token, role, cost)
            elif len(tokens) < self._letters:
                charge -= _LETTER_REWARD
            if token in repeats:
                charge += _REPEATED_PAIR
            yield Path(
                before + cost * (FIRST_WEIGHT if is_opening else 1) + charge,
                state,
                longer,
                role,
                words + begins_word,
                (*opening, token.casefold()) if is_opening and role <= PIECE else opening,
                abs(open_marks - 1) if role == MARK else open_marks,
                is_opening,
                surprise + cost,
            )

    def lower_estimate(self, path: Path) -> float:
        """A cost that the path is unlikely to finish below."""
        words, letters = self._rewarded - path.words, self._letters - len(path.tokens)
        rewards = _WORD_REWARD * max(words, 0) + _LETTER_REWARD * max(letters, 0)
        return path.cost - _HOPED_SHARE * rewards + _OVERRUN * max(-words, 0)

    def is_avoided(self, tokens: Phrase) -> bool:
        """Whether the last token completes something to avoid."""
        return any(tokens[-length:] in self._avoid for length in self._avoided_lengths)

    def _word_charge(self, path: Path, token: str, cost: float) -> float:
        charge = -_WORD_REWARD if path.words < self._rewarded else 0.0
        if path.role == STOP:
            charge += _SECOND_SENTENCE
        if token in path.tokens and self._steps.roles[token] == WORD:
            charge += _REPEATED_WORD if len(token) > _SHORT_WORD else _REPEATED_SHORT_WORD
        if len(path.opening) == 1:
            return charge
        if cost > _OPEN_CHOICE:
            charge += _DOUBTFUL_WORD * (cost - _OPEN_CHOICE) + _WORD_SCATTER * self._noise(token)
        if token[0].isupper() and path.role == WORD and self._steps.is_name(token, path.tokens[-1]):
            charge += _NAME
        return charge

    def _other_charge(self, path: Path, token: str, role: int, cost: float) -> float:
        if role == MARK:
            return 0.0 if path.open_marks else _NEW_MARK
        if role == PAUSE:
            return _PAUSE if path.words else _FIRST_PAUSE
        if role == SPACE:
            return _SECOND_SENTENCE if path.role == STOP and token != "\n" else 0.0
        is_early = len(path.tokens) + 1 + path.open_marks < self._least
        charge = _STOP_BEFORE_MIN_WORDS if is_early else 0.0
        return charge + _DOUBTFUL_STOP * max(cost - _NATURAL_STOP, 0)

    def _end_charge(self, path: Path, cost: float) -> float:
        words, charge = path.words, _UNCLOSED_MARK * path.open_marks
        if not words and len(path.opening) == 1:
            charge += _NO_WORD
        if self._letters:
            return charge + _DOUBTFUL_STOP * max(cost - _NATURAL_STOP, 0)
        is_sentence = len(path.opening) > 1 and len(path.tokens) + 1 >= self._rewarded
        if is_sentence and path.surprise + cost < _SURE * min(words + 1, _SURE_STEPS):
            return charge - _WORD_REWARD * max(self._rewarded - words, 0)
        if path.role <= PIECE:
            charge += _NO_STOP + _DOUBTFUL_END * max(cost - _NATURAL_STOP, 0)
        elif path.role == PAUSE:
            charge += _LAST_PAUSE
        ending = path.tokens[-3:-1] if path.role > PIECE else path.tokens[-2:]
        noise = self._noise(" ".join(ending)) if words > 2 else 0.5
        return charge + _ENDING_SCATTER * noise + (_ONE_WORD if words < 2 else 0)

    def _repeats(self, tokens: Phrase) -> list[str]:
        """The tokens that would repeat a pair of words."""
        text, size = self._earlier + tokens, self._steps.pair_length - 1
        if not tokens or text.count(tokens[-1]) < 2:
            return []
        tail, last = text[-size:], text[-1]
        places = range(size, len(text))
        return [text[i] for i in places if text[i - 1] == last and text[i - size : i] == tail]

    def _noise(self, text: str) -> float:
        """A number from 0 to 1 that looks random, and is always the same for this prompt."""
        return crc32(text.encode(errors="replace"), self._seed) / 2**32
