"""What each route answers. Nothing here knows of HTTP, so a worker process can run it too."""

import logging
import math
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict

from ngram.api import results
from ngram.corpus.sentences import ENDS, is_finished, last_sentence, split_document
from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.prompt import Completion
from ngram.generation.suggest import continuation_edit, word_edit
from ngram.generation.typos import Correction
from ngram.model import Model
from ngram.scoring.scores import TokenScore
from ngram.server import limits
from ngram.server.limits import Refusal, Reply, arguments_of

_Results = Sequence[Mapping[str, Any]]
_Answer = Callable[..., _Results]


class Route:
    """It takes the arguments of `call`, and gives results that have the fields of `shape`."""

    def __init__(self, call: Any, shape: type, answer: _Answer, for_typing: bool = False) -> None:
        self.name, self.shape, self.answer = call.__name__, shape, answer
        self.summary = " ".join((call.__doc__ or "").split("\n\n")[0].split())
        self.arguments = arguments_of(self.name, call, for_typing)


class ScoredText(results.Score):
    text: Text


class Hints(TypedDict):
    added: str
    words: list[str]
    texts: list[str]
    edit: dict[str, str] | None
    edits: list[dict[str, str]]


class Ending(TypedDict):
    added: str
    edit: dict[str, str]


class Context(TypedDict):
    earlier: str
    text: str
    tokens: list[str]
    unknown: list[str]
    next: Sequence[Mapping[str, Any]]


class Sentence(TypedDict):
    text: str
    tokens: list[dict[str, Any]]


def _score(model: Model, text: Text, **settings: Any) -> list[ScoredText]:
    scores = model.explain(text, **{key: settings[key] for key in ("bos", "eos", "spell_unknown")})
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


def hints(
    model: Model, text: str, k: int = 3, confidence: float = 0.3, after: str = ""
) -> list[Hints]:
    """For a text box: the continuation and the suggested words, and how to put each into it."""
    tokenizer, words = model.tokenizer, model.suggest(text, k + 1)
    added, typed = model.continuation(text, confidence), tokenizer.split_typing(text)[1]
    edit = continuation_edit(model._predictor, text, added, after)._asdict() if added else None
    # If the last word may be finished, offer longer words that begin with it, then next words.
    is_whole = typed in words and not after[:1].isalnum()
    if is_whole:
        words = [word for word in words if word != typed and word.startswith(typed)]
    offers = {word: word_edit(tokenizer, text, word, after) for word in words[:k]}
    if is_whole and len(offers) < k:
        for word in model.suggest(f"{text} ", k - len(offers)):
            offers.setdefault(word, continuation_edit(model._predictor, text, f" {word}", after))
    texts = [text.removesuffix(each.typed) + each.text for each in offers.values()]
    edits = [each._asdict() for each in offers.values()]
    return [{"added": added, "words": list(offers), "texts": texts, "edit": edit, "edits": edits}]


def endings(model: Model, text: str, k: int = 3, after: str = "") -> list[Ending]:
    """For a text box: ways to finish the sentence, and how to put each into it."""
    return [
        {"added": added, "edit": continuation_edit(model._predictor, text, added, after)._asdict()}
        for completion in model.complete(text, k)
        if (added := completion.added)
    ]


def explain_context(model: Model, context: Text = "", k: int = 5, bos: bool = True) -> _Results:
    """`predict` after the last sentence of a text, with the tokens that it is based on."""
    tokenizer, earlier = model.tokenizer, ""
    if isinstance(context, str):
        unstopped = context.rstrip(ENDS)  # the sentence goes on until a space follows its stop
        earlier = unstopped.removesuffix(last_sentence(unstopped, tokenizer.newlines))
        context = context.removeprefix(earlier)
    tokens = tokenizer.prompt_tokens(context)
    predicted = results.predictions(model.predict(tokens, k, bos=bos or bool(earlier)))
    unknown = [token for token in tokens if token not in model.vocabulary]
    text = tokenizer.join(tokens)
    return [Context(earlier=earlier, text=text, tokens=tokens, unknown=unknown, next=predicted)]


def explain_sentences(model: Model, text: Text, spell_unknown: bool = False) -> list[Sentence]:
    """`explain` for each sentence of a longer text."""
    if not isinstance(text, str):
        text = model.tokenizer.join(text)
    # "auto" needs more lines than this may have. Unlike wrapped prose, a list has no punctuation,
    # or has it at the end of every line.
    lines = filter(None, map(str.strip, text.splitlines()))
    is_wrapped = any(mark in text for mark in f"{ENDS},") and not all(map(is_finished, lines))
    split = model.tokenizer.auto_split or ("prose" if is_wrapped else "auto")
    explain = partial(model.explain, spell_unknown=spell_unknown)
    return [
        {"text": sentence, "tokens": results.token_scores(explain(sentence))}
        for sentence in split_document(text, split)
        if sentence.strip()
    ]


def _shaped(call: Callable[..., Any], shape: Callable[[Any], _Results]) -> _Answer:
    return lambda model, **arguments: shape(call(model, **arguments))


def _continuation(model: Model, text: str, **settings: Any) -> _Results:
    return results.continuations(text, model.continuation(text, **settings))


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
        Route(Model.correct, results.Sample, _shaped(Model.correct, lambda text: [{"text": text}])),
        Route(Model.corrections, Correction, _shaped(Model.corrections, results.corrections)),
        Route(Model.score, ScoredText, _score),
        Route(Model.explain, TokenScore, _shaped(Model.explain, results.token_scores)),
        Route(hints, Hints, hints, True),
        Route(endings, Ending, endings, True),
        Route(explain_context, Context, explain_context),
        Route(explain_sentences, Sentence, explain_sentences),
    )
}


class _Notices(logging.Handler):
    """The library's notices may quote what was typed, so they go to the caller and to no log."""

    def __init__(self) -> None:
        super().__init__()
        self.notices: list[NgramError] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.notices.append(NgramError(getattr(record, "template", record.getMessage())))


_NOTICES = _Notices()


def keep_notices_for_callers() -> None:
    logger = logging.getLogger("ngram")
    logger.handlers, logger.propagate = [_NOTICES], False
    logger.setLevel(logging.INFO)


def reply_to(name: str, model: Model, arguments: dict[str, Any]) -> Reply:
    _NOTICES.notices.clear()
    try:
        if arguments.pop("learn", False):
            model = having_read(model, arguments["text"])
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
    if notices := _NOTICES.notices:
        content["notices"] = list(map(str, notices))
        content["options"] = [name for notice in notices for name in notice.options]
    reply = Reply.of(200, content)
    if len(reply.body) > limits.ANSWER_BYTES:
        limit = f"the limit of {limits.ANSWER_BYTES >> 20} MB"
        return Refusal(400, f"the answer would pass {limit}; ask for less").reply
    return reply


def having_read(model: Model, text: str) -> Model:
    """A view for this request alone, which knows the finished words of the text."""
    view = model.adaptive()
    view.observe(text.removesuffix(model.tokenizer.split_typing(text)[1]), eos=False)
    return view
