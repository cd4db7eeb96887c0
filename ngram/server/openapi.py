"""The routes, described in OpenAPI 3.1."""

from importlib.metadata import version
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from ngram.server.routes import ROUTES

_STRINGS = {"type": "array", "items": {"type": "string"}}
_ERROR = {
    "type": "object",
    "properties": {"error": {"type": "string"}, "options": _STRINGS},
    "required": ["error", "options"],
}


def description(token: str | None) -> dict[str, object]:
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
