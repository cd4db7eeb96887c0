"""What each route answers. Nothing here knows of HTTP, so a worker process can run it too."""

import logging
import math
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from ngram.api import results
from ngram.api.model import Model
from ngram.corpus.sentences import split_document
from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.prompt import Completion
from ngram.generation.suggest import with_suggestion
from ngram.scoring.explanation import TokenScore
from ngram.server import limits
from ngram.server.arguments import arguments_of
from ngram.server.limits import Refusal, Reply

_Results = Sequence[Mapping[str, Any]]


class Route:
    """It takes the arguments of `call`, and gives results that have the fields of `shape`."""

    def __init__(
        self,
        call: Callable[..., Any],
        shape: type,
        answer: Callable[..., _Results],
        is_typed: bool = False,
    ) -> None:
        self.name, self.shape, self.answer = call.__name__, shape, answer
        self.summary = " ".join((call.__doc__ or "").split("\n\n")[0].split())
        self.arguments = arguments_of(self.name, call, is_typed)


class ScoredText(results.Score):
    text: Text


class Hints(TypedDict):
    added: str
    words: list[str]
    texts: list[str]


class Sentence(TypedDict):
    text: str
    tokens: list[dict[str, Any]]


def _score(model: Model, text: Text, **settings: Any) -> list[ScoredText]:
    scores = model.explain(text, bos=settings["bos"], eos=settings["eos"])
    mean = sum(score.logprob for score in scores) / len(scores) if scores else math.nan
    # Anything lower would overflow. JSON has neither NaN nor infinity, so both become null.
    has_perplexity = model.smoothing.normalised and mean > -700
    return [
        {
            "text": text,
            "logprob": model.score(text, **settings),
            "perplexity": math.exp(-mean) if has_perplexity else None,
            "tokens": len(scores),
            "unknown": sum(score.unknown for score in scores),
        }
    ]


def hints(model: Model, text: str, k: int = 3, confidence: float = 0.3) -> list[Hints]:
    """For a text box: the continuation, the suggested words, and the text once each is taken."""
    offers = _offers(model, text, k + 1)
    if offers.pop(text, None):  # the last word may be whole already, so next words make up the k
        offers |= _offers(model, f"{text} ", k)
    added = model.continuation(text, confidence)
    return [{"added": added, "words": list(offers.values())[:k], "texts": list(offers)[:k]}]


def _offers(model: Model, text: str, k: int) -> dict[str, str]:
    return {with_suggestion(model.tokenizer, text, word): word for word in model.suggest(text, k)}


def explain_sentences(model: Model, text: Text) -> list[Sentence]:
    """`explain` for each sentence of a longer text."""
    if not isinstance(text, str):
        text = model.tokenizer.join(text)
    return [
        {"text": sentence, "tokens": results.token_scores(model.explain(sentence))}
        for sentence in split_document(text, model.tokenizer.auto_split or "auto")
        if sentence.strip()
    ]


def _shaped(call: Callable[..., Any], shape: Callable[[Any], _Results]) -> Callable[..., _Results]:
    return lambda model, **arguments: shape(call(model, **arguments))


def _continuation(model: Model, text: str, confidence: float) -> _Results:
    return results.continuations(text, model.continuation(text, confidence))


ROUTES = {
    route.name: route
    for route in (
        Route(Model.suggest, results.Suggestion, _shaped(Model.suggest, results.suggestions), True),
        Route(Model.continuation, results.Continuation, _continuation, True),
        Route(Model.predict, results.Prediction, _shaped(Model.predict, results.predictions)),
        Route(Model.complete, Completion, _shaped(Model.complete, results.completions)),
        Route(Model.fill, Completion, _shaped(Model.fill, results.completions)),
        Route(Model.sample, results.Sample, _shaped(Model.sample, results.samples)),
        Route(Model.sources, results.Sample, _shaped(Model.sources, results.samples)),
        Route(Model.score, ScoredText, _score),
        Route(Model.explain, TokenScore, _shaped(Model.explain, results.token_scores)),
        Route(hints, Hints, hints, True),
        Route(explain_sentences, Sentence, explain_sentences),
    )
}


class _Notices(logging.Handler):
    """The library's notices may quote what was typed, so they go to the caller and to no log."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


_NOTICES = _Notices()


def keep_notices_for_callers() -> None:
    logger = logging.getLogger("ngram")
    logger.handlers, logger.propagate = [_NOTICES], False
    logger.setLevel(logging.INFO)


def reply_to(name: str, model: Model, arguments: dict[str, Any]) -> Reply:
    _NOTICES.messages.clear()
    try:
        if arguments.pop("learn", False):
            model = _having_read(model, arguments["text"])
        content: dict[str, object] = {"results": ROUTES[name].answer(model, **arguments)}
    except NgramError as error:
        return Refusal(400, str(error), error.options).reply
    except MemoryError:
        return Refusal(503, "the server has no memory for this request; ask for less").reply
    except Exception as error:
        # The error's own message may quote what was typed.
        frames = "".join(traceback.format_tb(error.__traceback__))
        print(f"{type(error).__name__} in {name}:\n{frames}", file=sys.stderr, flush=True)
        return Refusal(500, "the server failed; its output says where").reply
    if _NOTICES.messages:
        content["notices"] = _NOTICES.messages
    reply = Reply.of(200, content)
    if len(reply.body) > limits.ANSWER_BYTES:
        limit = f"the limit of {limits.ANSWER_BYTES >> 20} MB"
        return Refusal(400, f"the answer would pass {limit}; ask for less").reply
    return reply


def _having_read(model: Model, text: str) -> Model:
    """A view for this request alone, which knows the finished words of the text."""
    view = model.adaptive()
    view.observe(text.removesuffix(model.tokenizer.split_typing(text)[1]), eos=False)
    return view
