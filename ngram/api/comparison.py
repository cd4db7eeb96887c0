"""Perplexity by order and smoother. The lower orders' counts are the first levels of the top's."""

from collections.abc import Iterable
from typing import NamedTuple, cast

from ngram.api.training import choose_tokenizer
from ngram.corpus.text import Text
from ngram.counting.job import Job
from ngram.counting.local import count_locally
from ngram.errors import NgramError, option, whole_number
from ngram.runtime.memory import choose_budget
from ngram.runtime.parallel import thread_count
from ngram.scoring.evaluation import evaluate
from ngram.scoring.scores import Scored
from ngram.scoring.stream import score_stream
from ngram.smoothing.methods import METHODS, Epsilon, choose_smoothing, smooth
from ngram.smoothing.request import SmoothingRequest
from ngram.store.tables import STUPID_BACKOFF
from ngram.store.trie import MAX_ORDER
from ngram.tokens.census import WordLimits
from ngram.tokens.ids import streams


class Trial(NamedTuple):
    order: int
    smoothing: str
    perplexity: float
    perplexity_known: float
    ngrams: int


def compare(
    train: Iterable[Text],
    test: Iterable[Text],
    order: int = 5,
    *,
    smoothing: str | Iterable[str] | None = None,
    epsilon: Epsilon | Iterable[Epsilon] = None,
    tokenizer: str = "words",
    lowercase: bool = False,
    punctuation: bool = True,
    min_count: int = 1,
    distinct: bool = False,
    threads: int | None = None,
) -> list[Trial]:
    """Count `train` once, and evaluate each smoother on `test` at every order up to `order`.

    By default the smoothers are all that give unseen n-grams a probability. `epsilon` is for
    add-epsilon, which otherwise estimates one for each order. Each of a list is tried, under a name
    such as "add-epsilon 0.1". The rest are as in `ngram.train`.

    >>> trials = compare(["a b c", "a b d", "b c d"], ["a b c d"], 2, smoothing="kneser-ney")
    >>> [(trial.order, round(trial.perplexity, 1)) for trial in trials]
    [(1, 5.5), (2, 2.2)]
    """
    requests, order = _requests(smoothing, epsilon), whole_number("order", order, 1, MAX_ORDER)
    job = Job(
        order,
        choose_tokenizer(train, tokenizer, lowercase, punctuation),
        WordLimits(whole_number("min_count", min_count, 1)),
        choose_budget(None, thread_count(threads)),
        distinct=bool(distinct),
    )
    splitter, vocabulary, counts, *_, space = count_locally(train, job)
    encoded = list(streams(test, splitter, vocabulary.columns))
    share = vocabulary.unseen_share

    def trial(k: int, name: str, request: SmoothingRequest) -> Trial:
        tables, _ = smooth(counts.up_to(k), request, space)
        result = evaluate(
            Scored(stream, *score_stream(tables, stream, share)) for stream in encoded
        )
        perplexities = cast(tuple[float, float], (result.perplexity, result.perplexity_known))
        return Trial(k, name, *perplexities, sum(tables.trie.sizes))

    return [trial(k, *named) for k in range(1, order + 1) for named in requests.items()]


def _requests(
    smoothing: str | Iterable[str] | None, epsilon: Epsilon | Iterable[Epsilon]
) -> dict[str, SmoothingRequest]:
    if smoothing is None:
        smoothing = [name for name in METHODS if name not in (STUPID_BACKOFF, "mle")]
    is_one = isinstance(smoothing, str) or not isinstance(smoothing, Iterable)
    names = list(dict.fromkeys([str(smoothing)] if is_one else smoothing))
    is_list = isinstance(epsilon, Iterable) and not isinstance(epsilon, str)
    epsilons = list(cast(Iterable[Epsilon], epsilon if is_list else [epsilon])) or [None]
    if epsilons != [None] and "add-epsilon" not in names:
        raise NgramError(
            f"{option('epsilon')} belongs to add-epsilon smoothing; compare that too, or drop it"
        )
    if not names or STUPID_BACKOFF in names:
        raise NgramError("name smoothers that have a perplexity, which stupid-backoff does not")
    requests = {}
    for name in names:
        tried = epsilons if name == "add-epsilon" else [None]
        for each in tried:
            requests[f"{name} {each}" if len(tried) > 1 else name] = choose_smoothing(name, each)
    return requests
