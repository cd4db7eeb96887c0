"""The routes: what each may be asked, and what it answers.

Nothing here knows of HTTP, so a worker process can run it too.
"""

import inspect
import logging
import math
import sys
import traceback
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from ngram.api.results import FIELDS, SCORE_FIELDS, Record, answer
from ngram.corpus.sentences import ENDS, is_finished, last_sentence, split_document
from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.suggest import continuation_edit, word_edit
from ngram.io.escapes import as_json_text
from ngram.model import Model

ANSWER_BYTES = 16 << 20
CHARACTERS = 20_000
"""The most characters in a text, and the most tokens in a list."""

_Short = Field(max_length=CHARACTERS)
_String = Annotated[str, _Short]
_Tokens = Annotated[list[str], _Short]
_Text = _String | _Tokens
_Length = Annotated[int, Field(ge=0, le=1_000)]

# Each argument's type and limits, which are the same in every route. The library checks the rest.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(["text", "context", "prompt"], _Text),
    **dict.fromkeys(["contains", "ends_with", "avoid", "about"], _Text | None),
    **dict.fromkeys(["bos", "eos", "per_token", "smoothed", "raw", "unique", "learn"], bool),
    "spell_unknown": bool,
    **dict.fromkeys(["partial", "novel"], bool | None),
    **dict.fromkeys(["temperature", "confidence"], float),
    **dict.fromkeys(["top_p", "base"], float | None),
    **dict.fromkeys(["top_k", "order", "max_chars"], int | None),
    **dict.fromkeys(["min_words", "max_words"], _Length | None),
    "k": Annotated[int, Field(ge=1, le=100)],
    "n": Annotated[int, Field(ge=0, le=1_000)],
    "sentences": Annotated[int, Field(ge=1, le=100)],
    "seed": Annotated[int, Field(ge=0)] | None,
    "choices": _Tokens | None,
}
_CONFIG = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

# These take their text as a string, and can first `learn` from it.
_FOR_TYPING = "suggest", "continuation", "hints", "endings"

_Answer = Callable[..., list[Record]]
_Edit = dict[str, str]


class Reply(NamedTuple):
    status: int
    body: bytes

    @classmethod
    def of(cls, status: int, content: dict[str, object]) -> "Reply":
        return cls(status, as_json_text(content).encode(errors="replace"))


class Refusal(Exception):
    """Its reply holds a message, and the arguments that the message is about."""

    def __init__(self, status: int, message: str, options: Iterable[str] = ()) -> None:
        self.reply = Reply.of(status, {"error": message, "options": list(options)})


class Route:
    """It takes the arguments of `call`, and `answer` gives results that have these `fields`."""

    def __init__(
        self, call: Callable[..., object], fields: dict[str, Any], answer: _Answer
    ) -> None:
        self.fields, self.answer, name = fields, answer, call.__name__
        self.summary = " ".join((call.__doc__ or "").split("\n\n")[0].split())
        taken: dict[str, Any] = {"model": (_String | None, None)}
        for each in list(inspect.signature(call).parameters.values())[1:]:
            is_string = each.annotation is str or (name in _FOR_TYPING and each.name == "text")
            if kind := _String if is_string else _TYPES.get(each.name):
                taken[each.name] = kind, ... if each.default is each.empty else each.default
        if name in _FOR_TYPING:
            taken["learn"] = bool, False
        self.arguments: type[BaseModel]
        self.arguments = create_model(f"{name}_arguments", __config__=_CONFIG, **taken)

    def parse(self, body: bytes) -> dict[str, Any]:
        try:
            return vars(self.arguments.model_validate_json(body.removeprefix(BOM_UTF8) or b"{}"))
        except ValidationError as error:
            faults = error.errors(include_input=False, include_url=False)
        # An argument that is a string or a list fails as both. Report the type that was sent.
        fault = min(
            faults, key=lambda each: each["type"].endswith("_type") and len(each["loc"]) < 3
        )
        if not fault["loc"]:
            raise Refusal(400, f"the body must be a JSON object of arguments ({fault['msg']})")
        name = str(fault["loc"][0])[:60]
        if fault["type"] == "extra_forbidden":
            message = f"there is no argument {name}; use {', '.join(self.arguments.model_fields)}"
        elif fault["type"] == "missing":
            message = f"{name} is needed"
        else:
            message = f"{name} should {fault['msg'].partition(' should ')[2]}"
        raise Refusal(400, message.replace(" after validation", ""), [name])


ROUTES = {
    name: Route(getattr(Model, name), fields, partial(answer, name))
    for name, fields in FIELDS.items()
}


def _route(**fields: Any) -> Callable[[_Answer], _Answer]:
    """Make a route of a function whose results have these fields."""

    def add(call: _Answer) -> _Answer:
        ROUTES[call.__name__] = Route(call, fields, call)
        return call

    return add


def _score(model: Model, text: Text, **settings: Any) -> list[Record]:
    scores = model.explain(text, **{key: settings[key] for key in ("bos", "eos", "spell_unknown")})
    mean = sum(score.logprob for score in scores) / len(scores) if scores else math.nan
    # Anything lower would overflow. JSON has neither NaN nor infinity, so both become null.
    has_perplexity = model.smoothing.normalised and mean > -700
    perplexity = math.exp(-mean) if has_perplexity else None
    values = model.score(text, **settings), perplexity, len(scores), sum(s.unknown for s in scores)
    return [{"text": text} | dict(zip(SCORE_FIELDS, values, strict=True))]


ROUTES["score"] = Route(Model.score, SCORE_FIELDS | {"text": Text}, _score)


@_route(added=str, words=list[str], texts=list[str], edit=_Edit | None, edits=list[_Edit])
def hints(
    model: Model, text: str, k: int = 3, confidence: float = 0.3, after: str = ""
) -> list[Record]:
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


@_route(added=str, edit=_Edit)
def endings(model: Model, text: str, k: int = 3, after: str = "") -> list[Record]:
    """For a text box: ways to finish the sentence, and how to put each into it."""
    return [
        {"added": added, "edit": continuation_edit(model._predictor, text, added, after)._asdict()}
        for completion in model.complete(text, k)
        if (added := completion.added)
    ]


@_route(earlier=str, text=str, tokens=list[str], unknown=list[str], next=list[Record])
def explain_context(model: Model, context: Text = "", k: int = 5, bos: bool = True) -> list[Record]:
    """`predict` after the last sentence of a text, with the tokens that it is based on."""
    tokenizer, earlier = model.tokenizer, ""
    if isinstance(context, str):
        unstopped = context.rstrip(ENDS)  # the sentence goes on until a space follows its stop
        earlier = unstopped.removesuffix(last_sentence(unstopped, tokenizer.newlines))
        context = context.removeprefix(earlier)
    tokens = tokenizer.prompt_tokens(context)
    likely = answer("predict", model, context=tokens, k=k, bos=bos or bool(earlier))
    unknown = [token for token in tokens if token not in model.vocabulary]
    text = tokenizer.join(tokens)
    return [
        {"earlier": earlier, "text": text, "tokens": tokens, "unknown": unknown, "next": likely}
    ]


@_route(text=str, tokens=list[Record])
def explain_sentences(model: Model, text: Text, spell_unknown: bool = False) -> list[Record]:
    """`explain` for each sentence of a longer text."""
    if not isinstance(text, str):
        text = model.tokenizer.join(text)
    # "auto" needs more lines than this may have. Unlike wrapped prose, a list has no punctuation,
    # or has it at the end of every line.
    lines = filter(None, map(str.strip, text.splitlines()))
    is_wrapped = any(mark in text for mark in f"{ENDS},") and not all(map(is_finished, lines))
    split = model.tokenizer.auto_split or ("prose" if is_wrapped else "auto")
    explain = partial(answer, "explain", model, spell_unknown=spell_unknown)
    return [
        {"text": sentence, "tokens": explain(text=sentence)}
        for sentence in split_document(text, split)
        if sentence.strip()
    ]


_notices: list[NgramError] = []


def keep_notices_for_callers() -> None:
    """The library's notices may quote what was typed, so they go to the caller and to no log."""

    def keep(record: logging.LogRecord) -> bool:
        _notices.append(NgramError(getattr(record, "template", record.getMessage())))
        return False

    logger = logging.getLogger("ngram")
    logger.filters = [keep]
    logger.setLevel(logging.INFO)


def reply_to(name: str, model: Model, arguments: dict[str, Any]) -> Reply:
    _notices.clear()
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
    if _notices:
        content["notices"] = list(map(str, _notices))
        content["options"] = [name for notice in _notices for name in notice.options]
    reply = Reply.of(200, content)
    if len(reply.body) > ANSWER_BYTES:
        limit = f"the limit of {ANSWER_BYTES >> 20} MB"
        return Refusal(400, f"the answer would pass {limit}; ask for less").reply
    return reply


def having_read(model: Model, text: str) -> Model:
    """A view for this request alone, which knows the finished words of the text."""
    view = model.adaptive()
    view.observe(text.removesuffix(model.tokenizer.split_typing(text)[1]), eos=False)
    return view
