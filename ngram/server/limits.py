"""What a request may ask for, who may send it, and how it is refused.

Any web page can send requests to a port on the user's machine, either directly or through a domain
that it points there (DNS rebinding). `Guard` stops the first by the Origin header, and the second
by the Host header.
"""

import hmac
import inspect
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ngram.errors import option, spelled
from ngram.io.escapes import as_json_text

HEAD_BYTES, BODY_BYTES, ANSWER_BYTES = 64 << 10, 256 << 10, 16 << 20
CHARACTERS = 20_000
"""The most characters in a text, and the most tokens in a list."""
WORKERS, WAITING = 4, 64
"""The most requests that run at once, and that wait, in each of the two pools."""

_Short = Field(max_length=CHARACTERS)
_String = Annotated[str, _Short]
_Tokens = Annotated[list[str], _Short]
_Text = _String | _Tokens
_Length = Annotated[int, Field(ge=0, le=1_000)]

# Each argument's type and limits, which are the same in every route. The library checks the rest.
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
    "k": Annotated[int, Field(ge=1, le=100)],
    "n": Annotated[int, Field(ge=0, le=1_000)],
    "sentences": Annotated[int, Field(ge=1, le=100)],
    "seed": Annotated[int, Field(ge=0)] | None,
    "choices": _Tokens | None,
}
_CONFIG = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

_LOOPBACK = "localhost", "127.0.0.1", "::1"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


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


def arguments_of(name: str, call: Callable[..., object], is_for_typing: bool) -> type[BaseModel]:
    """A route takes its function's arguments. One for typing takes a string, and `learn` too."""
    fields: dict[str, Any] = {"model": (_String | None, None)}
    for each in list(inspect.signature(call).parameters.values())[1:]:
        is_string = each.annotation is str or (is_for_typing and each.name == "text")
        if kind := _String if is_string else TYPES.get(each.name):
            fields[each.name] = kind, ... if each.default is each.empty else each.default
    if is_for_typing:
        fields["learn"] = bool, False
    return create_model(f"{name}_arguments", __config__=_CONFIG, **fields)


def parsed(arguments: type[BaseModel], body: bytes) -> dict[str, Any]:
    try:
        return vars(arguments.model_validate_json(body.removeprefix(BOM_UTF8) or b"{}"))
    except ValidationError as error:
        faults = error.errors(include_input=False, include_url=False)
    # An argument that is a string or a list fails as both. Report the type that was sent.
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


@dataclass(frozen=True)
class Access:
    token: str | None
    hosts: tuple[str, ...]
    """The server's names, besides loopback and the address that a request arrives at."""
    origins: tuple[str, ...]
    """The pages that may call it, besides its own."""

    def check_token(self, scope: Scope) -> None:
        if self.token is not None:
            scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, self.token.encode()):
                raise Refusal(401, "send this server's token, as Authorization: Bearer TOKEN")


def response(reply: Reply, media_type: str = "application/json") -> Response:
    made = Response(reply.body, reply.status, media_type=media_type)
    made.raw_headers += _HEADERS
    if reply.status == 401:
        made.headers["www-authenticate"] = "Bearer"
    return made


class Guard:
    """Refuses a request with a foreign Host or Origin."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._origins = app, access.origins
        self._hosts = {*_LOOPBACK, *(host.lower().strip("[]") for host in access.hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if complaint := self._complaint(scope):
            app = response(Refusal(403, spelled(complaint, _as_flag)).reply)
        await app(scope, receive, send)

    def _complaint(self, scope: Scope) -> str | None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"").decode("latin-1").lower()
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            name = None
        if "@" in host or (name not in self._hosts and name != scope["server"][0]):
            return f"the Host is not this server's; if it is, start with {option('allow_host')}"
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1").lower()
            if origin not in (f"http://{host}", f"https://{host}", *self._origins):
                return (
                    f"the Origin is another site; to let it in, start with {option('allow_origin')}"
                )
        return None


def _as_flag(name: str, value: str) -> str:
    """Only the command starts a server, so its options are named as flags."""
    return "--" + name.replace("_", "-")
