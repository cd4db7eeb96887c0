"""The web server: checking who sent each request, reading it, and choosing who answers it.

Any web page can send requests to a port on the user's machine, either directly or through a domain
that it points there (DNS rebinding). `Service` stops the first by the Origin header, and the second
by the Host header. `_openapi` describes the routes, and `Server` runs the service.
"""

import asyncio
import errno
import gc
import hmac
import os
import signal
import socket
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import uvicorn
from pydantic import TypeAdapter
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ngram.api.results import Record
from ngram.errors import NgramError, option, spelled
from ngram.model import Model
from ngram.runtime.dispatch import compiling_everything
from ngram.server.routes import ROUTES, Refusal, Reply, keep_notices_for_callers, reply_to
from ngram.server.workers import Pool

HEAD_BYTES, BODY_BYTES = 64 << 10, 256 << 10

_PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# On a plain model and a short text, these take less time than handing them to a worker would.
_LOOK_UPS, _SHORT_BODY = ("suggest", "predict", "score", "explain"), 2_000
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


class Limits(NamedTuple):
    """Who may call the server, and the time and the memory of one request."""

    token: str | None
    hosts: tuple[str, ...]
    """The server's names, besides loopback and the address that a request arrives at."""
    origins: tuple[str, ...]
    """The pages that may call it, besides its own."""
    seconds: float
    megabytes: int


class Service:
    """The ASGI application for some models. `facts` is what /api/models answers."""

    def __init__(self, models: Mapping[str, Model], facts: list[Record], limits: Limits) -> None:
        self._models, self._facts, self._limits = models, facts, limits
        self._hosts = {*_LOOPBACK, *(host.lower().strip("[]") for host in limits.hosts)}
        # Searches have workers of their own, so that typing never waits behind one.
        self.pools = [Pool(models, limits.seconds, limits.megabytes, nice) for nice in (0, 10)]
        routes = [
            Route("/api/health", self._health, methods=["GET", "POST"]),
            *(Route(f"/api/{n}", partial(self._call, n), methods=["POST"]) for n in ROUTES),
            Route("/api/models", self._list_models),
            Route("/openapi.json", _constant(Reply.of(200, _openapi(limits.token)))),
        ]
        for file in _PAGE.iterdir():
            if media_type := _MEDIA_TYPES.get(file.suffix):
                path = "/" + file.name.removesuffix("index.html")
                routes.append(Route(path, _constant(Reply(200, file.read_bytes()), media_type)))
        handlers = dict.fromkeys([Refusal, HTTPException], _refuse)
        self._app: ASGIApp = Starlette(routes=routes, exception_handlers=handlers)
        if limits.origins:
            self._app = CORSMiddleware(
                self._app, limits.origins, ["GET", "POST"], ["authorization"]
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if complaint := self._complaint(scope):
            # Only the command starts a server, so its options are named as flags.
            message = spelled(complaint, lambda name, _: "--" + name.replace("_", "-"))
            app = _response(Refusal(403, message).reply)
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
        origin = headers.get(b"origin", f"http://{host}".encode("latin-1")).decode("latin-1")
        if origin.lower() not in (f"http://{host}", f"https://{host}", *self._limits.origins):
            return f"the Origin is another site; to let it in, start with {option('allow_origin')}"
        return None

    def _check_token(self, request: Request) -> None:
        if (token := self._limits.token) is not None:
            scheme, _, given = dict(request["headers"]).get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, token.encode()):
                raise Refusal(401, "send this server's token, as Authorization: Bearer TOKEN")

    async def _health(self, request: Request) -> Response:
        try:
            for model in self._models.values():
                model._contents.check_file()
        except NgramError:  # its message has a path, and this route needs no token
            raise Refusal(503, "a model's file was written over; restart the server") from None
        return _response(Reply.of(200, {"results": []}))

    async def _list_models(self, request: Request) -> Response:
        self._check_token(request)
        return _response(Reply.of(200, {"results": self._facts}))

    async def _call(self, route: str, request: Request) -> Response:
        self._check_token(request)
        body = await self._body(request)
        arguments = ROUTES[route].parse(body)
        name = self._model_name(arguments.pop("model"))
        model = self._models[name]
        is_quick = model._unchecked.is_quick and not model.tokenizer.is_subword
        is_short = len(body) <= _SHORT_BODY and not arguments.get("learn")
        if route in _LOOK_UPS and is_quick and is_short:
            # Under load, yielding here lets the waiting requests be answered one after another,
            # which keeps the model's code in the processor's cache.
            await asyncio.sleep(0)
            reply = reply_to(route, model, arguments)
            await asyncio.sleep(0)
            return _response(reply)
        pool = self.pools[_is_search(route, arguments)]
        return _response(await pool.reply_to((route, name, arguments), request.is_disconnected))

    async def _body(self, request: Request) -> bytes:
        body: bytes = b""
        size = int(request.headers.get("content-length", 0))
        try:
            async with asyncio.timeout(self._limits.seconds):
                while max(size, len(body)) <= BODY_BYTES:
                    message = await request.receive()
                    if message["type"] != "http.request":
                        raise Refusal(400, "the body was cut short")
                    body += bytes(message["body"])
                    if not message["more_body"] and len(body) <= BODY_BYTES:
                        return body
        except TimeoutError:
            limit = f"the time limit of {self._limits.seconds:g} s"
            raise Refusal(408, f"the body did not arrive within {limit}") from None
        raise Refusal(413, f"the body is over the limit of {BODY_BYTES:,} bytes")

    def _model_name(self, name: str | None) -> str:
        if name is None and len(self._models) == 1:
            return next(iter(self._models))
        if name is None or name not in self._models:
            message = f"model must be one of {', '.join(self._models)}"
            raise Refusal(400 if name is None else 404, message, ["model"])
        return name


def _is_search(route: str, arguments: dict[str, Any]) -> bool:
    """Whether it may take long. A plain `complete` is asked for at each keystroke, and does not."""
    if route in ("complete", "endings"):
        return arguments["k"] > 10 or any(map(arguments.get, ("raw", "smoothed", "min_words")))
    return route in ("sample", "sources", "fill", "correct", "corrections")


def _response(reply: Reply, media_type: str = "application/json") -> Response:
    made = Response(reply.body, reply.status, media_type=media_type)
    made.raw_headers += _HEADERS
    if reply.status == 401:
        made.headers["www-authenticate"] = "Bearer"
    return made


def _constant(reply: Reply, *media_type: str) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        return _response(reply, *media_type)

    return answer


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return _response(error.reply)
    assert isinstance(error, HTTPException)
    message = f"{error.detail.lower()}; /openapi.json lists the routes and their methods"
    refused = _response(Refusal(error.status_code, message).reply)
    refused.headers.update(error.headers or {})
    return refused


def _openapi(token: str | None) -> dict[str, object]:
    paths: dict[str, Any] = {
        "/api/models": {"get": _operation("models", "Each model's name and facts.", {})},
        "/api/health": {"get": _operation("health", "No results.", {}) | {"security": []}},
    }
    for name, route in ROUTES.items():
        operation = _operation(name, route.summary, route.fields)
        operation["requestBody"] = {"required": True} | _json(route.arguments.model_json_schema())
        paths[f"/api/{name}"] = {"post": operation}
    return {
        "openapi": "3.1.0",
        "info": {"title": "ngram", "version": version("ngram-markov")},
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}] if token else [],
    }


def _operation(name: str, summary: str, fields: dict[str, Any]) -> dict[str, Any]:
    # A log-probability of minus infinity is sent as null.
    properties = {
        field: TypeAdapter(kind | None if field == "logprob" else kind).json_schema()
        for field, kind in fields.items()
    }
    results = {"type": "array", "items": _object(properties)}
    strings = TypeAdapter(list[str]).json_schema()
    answer = _object({"results": results}, notices=strings, options=strings)
    error = _object({"error": {"type": "string"}, "options": strings})
    responses = {
        "200": {"description": "The results."} | _json(answer),
        "default": {"description": "Why not, and the arguments at fault."} | _json(error),
    }
    return {"operationId": name, "summary": summary, "responses": responses}


def _object(required: dict[str, Any], **optional: object) -> dict[str, Any]:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def reserved_port(host: str, port: int) -> socket.socket:
    """Bound at once, so that a port in use is known early. It takes no connections yet."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    if os.name == "posix":  # on Windows this would share the port with another program
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    with _port_errors(host, port):
        listener.bind((host, port))
    return listener


@contextmanager
def _port_errors(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            remedy = f"{option('port')}, or {option('port', 0)} for any free one"
            raise NgramError(f"port {port} is in use; choose another with {remedy}") from None
        raise NgramError(f"cannot listen on port {port} of {host}: {error.strerror}") from None


class _Protocol(HttpToolsProtocol):
    """Limits a request's line and headers, which httptools would gather without end."""

    _unparsed = 0

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over the limit of {HEAD_BYTES:,} bytes.")

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unparsed = 0
        super().on_message_complete()


class Server(uvicorn.Server):
    def __init__(self, service: Service, on_ready: Callable[[], None]) -> None:
        config = uvicorn.Config(
            service,
            http=_Protocol,
            ws="none",
            lifespan="off",
            access_log=False,
            log_level="error",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)
        self._pools, self._on_ready = service.pools, on_ready

    def run_on(self, listener: socket.socket) -> None:
        """Serve until a signal comes."""
        keep_notices_for_callers()
        # The garbage collector would touch Numba's objects, and so each fork would copy them.
        gc.collect()
        gc.freeze()
        # Once it has stopped, uvicorn raises the signal again for the handler from before.
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, self.handle_exit)
        with compiling_everything():
            self.run([listener])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        for pool in self._pools:
            await pool.open()
        for listener in sockets or ():
            with _port_errors(*listener.getsockname()[:2]):  # another program may have the port now
                listener.listen()
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for pool in self._pools:
            pool.close()
        await super().shutdown(sockets)
