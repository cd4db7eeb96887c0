"""Who may call the server.

Any web page can send requests to a port on the user's machine, directly or through a name of its
own that it points there. The first shows in the Origin header, and the second in Host.
"""

import hmac
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ngram.errors import option, spelled
from ngram.server.limits import Refusal, Reply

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


def _as_flag(name: str, value: str) -> str:
    return "--" + name.replace("_", "-")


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
