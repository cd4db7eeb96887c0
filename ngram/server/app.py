"""The web application: reading each request, choosing who answers it, and describing the routes."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from ngram.errors import NgramError
from ngram.model import Model
from ngram.server import limits
from ngram.server.limits import Access, Guard, Refusal, Reply, RequestBudget, parsed, response
from ngram.server.routes import ROUTES, reply_to
from ngram.server.workers import Pool

_PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# On a plain model and a short text, these take less time than handing them to a worker would.
_LOOK_UPS, _SHORT_BODY = ("suggest", "predict", "score", "explain"), 2_000
HAS_ARRIVED = "ngram.has_arrived"
"""A key of a request's scope, once all of its body has been read from the connection."""
_STRINGS = {"type": "array", "items": {"type": "string"}}
_ERROR = {
    "type": "object",
    "properties": {"error": {"type": "string"}, "options": _STRINGS},
    "required": ["error", "options"],
}


class Service:
    """The routes and the workers for some models. `facts` is what /api/models answers."""

    def __init__(
        self,
        models: Mapping[str, Model],
        facts: list[dict[str, Any]],
        access: Access,
        budget: RequestBudget,
    ) -> None:
        self._models, self._access, self._budget = models, access, budget
        self._facts = Reply.of(200, {"results": facts})
        # Searches have workers of their own, so that typing never waits behind one.
        self.pools = Pool(models, budget, niceness=0), Pool(models, budget, niceness=10)

    def app(self) -> ASGIApp:
        routes = [
            Route("/api/health", self._health, methods=["GET", "POST"]),
            *(Route(f"/api/{n}", partial(self._call, n), methods=["POST"]) for n in ROUTES),
            Route("/api/models", self._list_models),
            Route("/openapi.json", _constant(Reply.of(200, _openapi(self._access.token)))),
        ]
        for file in _PAGE.iterdir():
            if media_type := _MEDIA_TYPES.get(file.suffix):
                path = "/" + file.name.removesuffix("index.html")
                routes.append(Route(path, _constant(Reply(200, file.read_bytes()), media_type)))
        app: ASGIApp = Starlette(
            routes=routes, exception_handlers={Refusal: _refuse, HTTPException: _refuse}
        )
        if self._access.origins:
            app = CORSMiddleware(app, self._access.origins, ["GET", "POST"], ["authorization"])
        return Guard(app, self._access)

    async def _health(self, request: Request) -> Response:
        try:
            for model in self._models.values():
                model._contents.check_file()
        except NgramError:  # its message has a path, and this route needs no token
            raise Refusal(503, "a model's file was written over; restart the server") from None
        return response(Reply.of(200, {"results": []}))

    async def _list_models(self, request: Request) -> Response:
        self._access.check_token(request.scope)
        return response(self._facts)

    async def _call(self, route: str, request: Request) -> Response:
        self._access.check_token(request.scope)
        body = await self._body(request)
        arguments = parsed(ROUTES[route].arguments, body)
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
            return response(reply)
        pool = self.pools[_is_search(route, arguments)]
        return response(await pool.reply_to((route, name, arguments), request.is_disconnected))

    async def _body(self, request: Request) -> bytes:
        body: bytes = b""
        size = int(request.headers.get("content-length", 0))
        # Most bodies come with their headers, and a timer would be a tenth of a look-up's cost.
        has_arrived = HAS_ARRIVED in request.scope
        try:
            async with nullcontext() if has_arrived else asyncio.timeout(self._budget.seconds):
                while max(size, len(body)) <= limits.BODY_BYTES:
                    message = await request.receive()
                    if message["type"] != "http.request":
                        raise Refusal(400, "the body was cut short")
                    body += bytes(message["body"])
                    if not message["more_body"] and len(body) <= limits.BODY_BYTES:
                        return body
        except TimeoutError:
            limit = f"the time limit of {self._budget.seconds:g} s"
            raise Refusal(408, f"the body did not arrive within {limit}") from None
        raise Refusal(413, f"the body is over the limit of {limits.BODY_BYTES:,} bytes")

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


def _constant(reply: Reply, *media_type: str) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        return response(reply, *media_type)

    return answer


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return response(error.reply)
    assert isinstance(error, HTTPException)
    message = f"{error.detail.lower()}; /openapi.json lists the routes and their methods"
    refused = response(Refusal(error.status_code, message).reply)
    refused.headers.update(error.headers or {})
    return refused


def _openapi(token: str | None) -> dict[str, object]:
    paths: dict[str, Any] = {
        "/api/models": {"get": _operation("models", "Each model's name and facts.", {})},
        "/api/health": {"get": _operation("health", "No results.", {}) | {"security": []}},
    }
    for name, route in ROUTES.items():
        operation = _operation(name, route.summary, get_type_hints(route.shape))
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
    result = {"type": "object", "properties": properties, "required": list(fields)}
    results = {"type": "array", "items": result}
    answer = {
        "type": "object",
        "properties": {"results": results, "notices": _STRINGS, "options": _STRINGS},
        "required": ["results"],
    }
    return {
        "operationId": name,
        "summary": summary,
        "responses": {
            "200": {"description": "The results."} | _json(answer),
            "default": {"description": "Why not, and the arguments at fault."} | _json(_ERROR),
        },
    }


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
