"""What one request may ask for, how its arguments are checked, and how it is refused."""

import inspect
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from ngram.io.json_text import as_json_text

HEAD_BYTES, BODY_BYTES, ANSWER_BYTES = 64 << 10, 256 << 10, 16 << 20
CHARACTERS = 20_000
"""In a text, and the number of tokens in a list."""
K, N, SENTENCES, WORDS = 100, 1_000, 100, 1_000
WORKERS, WAITING = 4, 64
"""For each of the two pools."""

_Short = Field(max_length=CHARACTERS)
_String = Annotated[str, _Short]
_Tokens = Annotated[list[str], _Short]
_Text = _String | _Tokens
_Length = Annotated[int, Field(ge=0, le=WORDS)]

# A name means the same in every call. The library checks all that is not a limit of the server's.
TYPES: dict[str, Any] = {
    **dict.fromkeys(["text", "context", "prompt"], _Text),
    **dict.fromkeys(["contains", "ends_with", "avoid", "about"], _Text | None),
    **dict.fromkeys(["bos", "eos", "per_token", "smoothed", "raw", "unique", "learn"], bool),
    "spell_unknown": bool,
    **dict.fromkeys(["partial", "novel"], bool | None),
    **dict.fromkeys(["temperature", "confidence"], float),
    **dict.fromkeys(["top_p", "base"], float | None),
    **dict.fromkeys(["top_k", "order", "max_chars"], int | None),
    **dict.fromkeys(["min_words", "max_words"], _Length | None),
    "k": Annotated[int, Field(ge=1, le=K)],
    "n": Annotated[int, Field(ge=0, le=N)],
    "sentences": Annotated[int, Field(ge=1, le=SENTENCES)],
    "seed": Annotated[int, Field(ge=0)] | None,
    "choices": _Tokens | None,
}
_CONFIG = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


@dataclass(frozen=True)
class RequestBudget:
    """The time and the memory of one request."""

    seconds: float
    megabytes: int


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


def arguments_of(name: str, call: Callable[..., object], is_typed: bool) -> type[BaseModel]:
    """The call's own names and defaults. Text that `is_typed` is a string, and can be learned."""
    fields: dict[str, Any] = {"model": (_String | None, None)}
    for each in list(inspect.signature(call).parameters.values())[1:]:
        kind = (
            _String
            if each.annotation is str or (is_typed and each.name == "text")
            else TYPES.get(each.name)
        )
        if kind is not None:
            fields[each.name] = kind, ... if each.default is each.empty else each.default
    if is_typed:
        fields["learn"] = bool, False
    return create_model(f"{name}_arguments", __config__=_CONFIG, **fields)


def parsed(arguments: type[BaseModel], body: bytes) -> dict[str, Any]:
    try:
        return vars(arguments.model_validate_json(body.removeprefix(BOM_UTF8) or b"{}"))
    except ValidationError as error:
        faults = error.errors(include_input=False, include_url=False)
    # Of a string or a list, the fault to tell is the one in the form that was sent.
    fault = min(faults, key=lambda each: each["type"].endswith("_type") and len(each["loc"]) < 3)
    if not fault["loc"]:
        raise Refusal(400, f"the body must be a JSON object of arguments ({fault['msg']})")
    name = str(fault["loc"][0])[:60]
    if fault["type"] == "extra_forbidden":
        message = f"there is no argument {name}; use {', '.join(arguments.model_fields)}"
    elif fault["type"] == "missing":
        message = f"{name} is needed"
    else:
        message = f"{name} should {fault['msg'].partition(' should ')[2]}"
    raise Refusal(400, message.replace(" after validation", ""), [name])
