"""The processes that answer requests, since only a process can be stopped in any state.

`warm_up` runs before the port opens, so that no first request is slow. A `Pool` hands each job to a
worker and watches its time and memory. `_work` is the worker's side.
"""

import asyncio
import faulthandler
import logging
import multiprocessing
import os
import pickle
import signal
import socket
import stat
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil

from ngram.api.rehearsal import rehearse_answers
from ngram.errors import NgramError
from ngram.model import Model
from ngram.runtime.dispatch import compiling_everything
from ngram.server import routes
from ngram.server.routes import Refusal, Reply

WORKERS, WAITING = 4, 64
"""The most requests that run at once, and that wait, in each of the two pools."""
# How many words have their predictions indexed before the first request.
_COMMON_WORDS = 2_000
# A fork starts in milliseconds, and shares the models and their kernels. It is safe only on Linux.
FORKS = sys.platform == "linux"
_SECONDS_BETWEEN_CHECKS = 0.05
# A job that nobody wants any more may run this long, which costs less than a new worker does.
_SECONDS_OF_GRACE = 0.5

Job = tuple[str, str, dict[str, Any]]
"""A route, a model's name, and the arguments."""
_Question = Callable[[], Awaitable[bool]]


def warm_up(models: Mapping[str, Model]) -> None:
    """Load or compile the kernels on the built-in story, then build each model's indexes."""
    logger = logging.getLogger("ngram")
    logger.addFilter(only_compiling := lambda notice: notice.getMessage().startswith("Compiling"))
    with compiling_everything(), TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        has_ensemble = any(model.ensemble for model in models.values())
        has_compact = any(model.is_compact for model in models.values())
        rehearse_answers(Path(scratch), has_ensemble, has_compact)
        for model in models.values():
            _build_indexes(model)
    logger.removeFilter(only_compiling)


def _build_indexes(model: Model) -> None:
    # The longest rows follow the commonest words, and a row is indexed when it is first read.
    for common in model.vocabulary[:_COMMON_WORDS] if model._word_states else ():
        model.predict([common], bos=False)
    word = next(filter(str.isalpha, model.vocabulary), "a")
    text = f"{word} {word[0]}"
    calls: list[Callable[[], object]] = [
        lambda: routes.hints(model, text),
        lambda: routes.hints(routes.having_read(model, text), text),
        lambda: routes.explain_sentences(model, f"{text}. " * 3_000),  # a kernel splits long text
        lambda: model.score(text),
        lambda: model.score(text.split()),
        lambda: model.score(f"{text} {word}zqxj", spell_unknown=True),
        lambda: model.complete(text),
        lambda: model.corrections(f"{word} teh {word}"),
        lambda: model.fill(f"{word} ___"),
        lambda: model.sample(1),
    ]
    for call in calls:
        with suppress(NgramError):  # not every kind of model can do everything
            call()


class _Worker(NamedTuple):
    """It is sent pickled jobs, and replies to each with a line: the status, then the JSON."""

    process: multiprocessing.Process
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    usage: psutil.Process
    at_first: float = 0

    def growth(self) -> float:
        """The megabytes that it has taken since it was ready, mapped model files aside."""
        used = self.usage.memory_info()
        return int(used.rss - getattr(used, "shared", 0)) / (1 << 20) - self.at_first

    def stop(self) -> None:
        self.writer.close()
        self.process.kill()
        # Reap it. Starting another worker would do so too, but that may be a long way off.
        asyncio.get_running_loop().call_later(0.5, multiprocessing.active_children)


class Pool:
    """Workers start when they are needed. A higher `niceness` leaves the cores to others first."""

    def __init__(
        self, models: Mapping[str, Model], seconds: float, megabytes: int, niceness: int
    ) -> None:
        self._models, self._seconds, self._megabytes = models, seconds, megabytes
        self._niceness, self._is_closed = niceness, False
        self._turns, self._waiting = asyncio.Semaphore(WORKERS), 0
        self._idle: list[_Worker] = []

    async def open(self) -> None:
        self._idle.append(await self._new_worker())

    def close(self) -> None:
        """A worker that is busy stops soon after."""
        self._is_closed = True
        while self._idle:
            self._idle.pop().stop()

    async def reply_to(self, job: Job, is_abandoned: _Question) -> Reply:
        await self._wait_for_a_turn()
        worker = None
        try:
            await self._check_wanted(is_abandoned)
            self._idle = [each for each in self._idle if each.process.is_alive()]
            worker = self._idle.pop() if self._idle else await self._new_worker()
            reply = await self._supervised(worker, job, is_abandoned)
            # A worker whose caches have outgrown the budget is replaced, which bounds memory.
            if not self._is_closed and worker.growth() < self._megabytes:
                self._idle.append(worker)
                worker = None
            return reply
        except (OSError, EOFError, psutil.Error):
            raise Refusal(503, "the worker for this request has died; try again") from None
        finally:
            if worker:
                worker.stop()
            self._turns.release()

    async def _wait_for_a_turn(self) -> None:
        self._waiting += 1
        try:
            async with asyncio.timeout(self._seconds if self._waiting <= WAITING else 0):
                await self._turns.acquire()
        except TimeoutError:
            limit = f"its limit of {WORKERS} such requests at once"
            raise Refusal(503, f"the server is busy, at {limit}; try again soon") from None
        finally:
            self._waiting -= 1

    async def _check_wanted(self, is_abandoned: _Question) -> None:
        if self._is_closed or await is_abandoned():
            raise Refusal(503, "the server is stopping")

    async def _supervised(self, worker: _Worker, job: Job, is_abandoned: _Question) -> Reply:
        now = asyncio.get_running_loop().time
        started, most_growth = now(), worker.growth() + self._megabytes
        worker.writer.write(pickle.dumps(job))
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_BETWEEN_CHECKS):
                    status, body = (await worker.reader.readuntil())[:-1].split(b" ", 1)
                    return Reply(int(status), body)
            if now() - started > self._seconds:
                raise _stopped(f"time limit of {self._seconds:g} s")
            if worker.growth() > most_growth:
                raise _stopped(f"memory limit of {self._megabytes:,} MB")
            if now() - started > _SECONDS_OF_GRACE:
                await self._check_wanted(is_abandoned)

    async def _new_worker(self) -> _Worker:
        ours, theirs = socket.socketpair()
        context = multiprocessing.get_context("fork" if FORKS else "spawn")
        with theirs:
            arguments = theirs, self._models, self._seconds, self._niceness, FORKS
            process = context.Process(target=_work, args=arguments, daemon=True)  # type: ignore[attr-defined]
            process.start()
        reader, writer = await asyncio.open_connection(sock=ours, limit=2 * routes.ANSWER_BYTES)
        await reader.readuntil()  # it is ready
        worker = _Worker(process, reader, writer, psutil.Process(process.pid))
        return worker._replace(at_first=worker.growth())


def _stopped(limit: str) -> Refusal:
    return Refusal(503, f"stopped at the {limit}; ask for less, or with fewer conditions")


def _work(
    server: socket.socket, models: Mapping[str, Model], seconds: float, niceness: int, is_fork: bool
) -> None:
    """Answer jobs until the server closes the connection."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    nowhere = os.open(os.devnull, os.O_RDWR)
    routes.keep_notices_for_callers()
    if is_fork:
        _drop_inherited_sockets(server.fileno(), nowhere)
        os.nice(niceness)
    else:
        warm_up(models)
    with suppress(ConnectionError, EOFError, pickle.UnpicklingError), server.makefile("rb") as jobs:
        server.sendall(b"\n")
        while True:
            name, model, arguments = pickle.load(jobs)
            # Should the server be killed, nobody else would stop this job.
            faulthandler.dump_traceback_later(seconds + 2, exit=True, file=nowhere)
            reply = routes.reply_to(name, models[model], arguments)
            faulthandler.cancel_dump_traceback_later()
            server.sendall(b"%d %b\n" % reply)


def _drop_inherited_sockets(kept: int, nowhere: int) -> None:
    """They would hold the port and the clients' connections open.

    Each is replaced, not closed, since the objects that own their numbers live on in a fork.
    """
    for number in [int(entry.name) for entry in Path("/proc/self/fd").iterdir()]:
        with suppress(OSError):  # the listing's own descriptor
            if number > 2 and number != kept and stat.S_ISSOCK(os.fstat(number).st_mode):
                os.dup2(nowhere, number)
