"""Opening the port, serving until a signal comes, and stopping."""

import errno
import gc
import os
import signal
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ngram.errors import NgramError, option
from ngram.model import Model
from ngram.runtime.dispatch import compiling_everything
from ngram.server import limits
from ngram.server.app import HAS_ARRIVED, Service
from ngram.server.limits import Access, RequestBudget
from ngram.server.routes import keep_notices_for_callers
from ngram.server.workers import warm_up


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
            remedy = (
                f"choose another with {option('port')}, or {option('port', 0)} for any free one"
            )
            raise NgramError(f"port {port} is in use; {remedy}") from None
        raise NgramError(f"cannot listen on port {port} of {host}: {error.strerror}") from None


def serve(
    models: Mapping[str, Model],
    facts: list[dict[str, Any]],
    listener: socket.socket,
    access: Access,
    budget: RequestBudget,
    on_ready: Callable[[], None],
) -> None:
    warm_up(models)
    keep_notices_for_callers()
    server = _Server(Service(models, facts, access, budget), on_ready)
    # The garbage collector would otherwise touch Numba's objects, and each fork would copy them.
    gc.collect()
    gc.freeze()
    # Once it has stopped, uvicorn raises the signal again for the handler that was there before.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, server.handle_exit)
    with compiling_everything():
        server.run([listener])


class _Protocol(HttpToolsProtocol):
    """Limits a request's line and headers, which httptools would gather without end."""

    _unparsed = 0

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > limits.HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(
                f"The headers are over the limit of {limits.HEAD_BYTES:,} bytes."
            )

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unparsed = 0
        self.scope[HAS_ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()


class _Server(uvicorn.Server):
    def __init__(self, service: Service, on_ready: Callable[[], None]) -> None:
        config = uvicorn.Config(
            service.app(),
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
