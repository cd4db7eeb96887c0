"""`ngram serve` on the model of mix, under a load that is made on the same machine."""

import json
import random
import shutil
import statistics
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil

import ngram

from .shared import NGRAM, Bench, Missing, heading, part, row

CONNECTIONS, SAMPLERS, ROUNDS = 32, 2, 3
# Of the mixed requests. The last four routes take nearly all of the time.
PERCENTAGES = {
    "suggest": 50,
    "score": 12,
    "explain": 12,
    "predict": 6,
    "continuation": 6,
    "hints": 4,
    "complete": 4,
    "sample": 4,
    "fill": 2,
}
# The empty route is sent the very same bodies as `suggest`.
WRK_SCRIPT = """
local requests, at = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, nil, body)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(all, latency)
  local failed = all.errors.status + all.errors.timeout + all.errors.read + all.errors.connect
  print(all.requests / all.duration * 1e6, latency:percentile(99) / 1e3, failed)
end
"""


@part
def server_rates(bench: Bench) -> None:
    """Requests a second to `ngram serve`, from Debian's wrk."""
    if not shutil.which("wrk"):
        raise Missing("wrk")
    (bench.scratch / "load.lua").write_text(WRK_SCRIPT)
    bodies = (json.dumps({"text": text}) + "\n" for text in being_typed(bench))
    (bench.scratch / "bodies").write_text("".join(bodies))
    heading("Others", "Empty route", "`suggest`", "Share", "99th percentile", "Samples by status")
    with serving(bench) as (host, _):
        urls = f"http://{host}/api/health", f"http://{host}/api/suggest"
        load(bench, urls[1])  # the model's file is read in as it is used
        for clients in bench.size([0, SAMPLERS], [1]):
            with others_sampling(host, clients) as statuses:
                rounds = [[load(bench, url) for url in urls] for _ in range(bench.size(ROUNDS))]
            empty, suggest = (statistics.median(each[i][0] for each in rounds) for i in (0, 1))
            worst = max(each[1][1] for each in rounds)
            rates = f"{empty:,.0f}/s", f"{suggest:,.0f}/s", f"{suggest / empty:.0%}"
            row(f"{clients} sampling", *rates, f"{worst:.1f} ms", dict(statuses))


@part
def server_memory(bench: Bench) -> None:
    """The memory of the server and its workers, without the mapped model."""
    with serving(bench) as (host, server):
        measure_memory(host, being_typed(bench), server, bench.size(100_000, 80))


def being_typed(bench: Bench) -> list[str]:
    """Held-out sentences, each cut at a random letter."""
    rng = random.Random(1)
    return [line[: rng.randrange(len(line) + 1)] for line in bench.lines("mix.test")[:20_000]]


@contextmanager
def serving(bench: Bench) -> Iterator[tuple[str, psutil.Process]]:
    """Yields the host and the process. The model has the default tokenizer, unless it is given."""
    model = bench.given.model or bench.scratch / "served.ngram"
    if not model.exists():
        ngram.train(ngram.read(bench.text("mix.train")), 5).save(model)
    command = [*NGRAM, "serve", model, "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline().split()[-1]).netloc, server
        finally:
            server.terminate()


def post(connection: HTTPConnection, route: str, **arguments: object) -> int:
    connection.request("POST", f"/api/{route}", json.dumps(arguments).encode())
    response = connection.getresponse()
    response.read()
    return response.status


def load(bench: Bench, url: str) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    scratch, seconds = bench.scratch, bench.size(4)
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "-s", scratch / "load.lua", url]
    printed = subprocess.check_output([*command, "--", scratch / "bodies"], text=True)
    rate, percentile, failed = map(float, printed.splitlines()[-1].split())
    assert not failed, printed
    return rate, percentile


@contextmanager
def others_sampling(host: str, clients: int) -> Iterator[Counter[int]]:
    """Clients that sample without a pause, each time at a new temperature. Yields the statuses."""
    is_over, statuses = threading.Event(), Counter[int]()

    def sample() -> None:
        with closing(HTTPConnection(host)) as connection:
            while not is_over.is_set():
                statuses[post(connection, "sample", n=5, temperature=random.uniform(0.5, 1.5))] += 1

    with ThreadPoolExecutor() as threads:
        sampling = [threads.submit(sample) for _ in range(clients)]
        try:
            yield statuses
        finally:
            is_over.set()
    for each in sampling:
        each.result()


def measure_memory(host: str, texts: list[str], server: psutil.Process, requests: int) -> None:
    def client(seed: int) -> Counter[int]:
        rng, statuses = random.Random(seed), Counter[int]()
        with closing(HTTPConnection(host)) as connection:
            for text in rng.choices(texts, k=requests // 10 // 4):
                (route,) = rng.choices(list(PERCENTAGES), list(PERCENTAGES.values()))
                arguments = {
                    "predict": {"context": text},
                    "hints": {"text": text, "learn": True},
                    "complete": {"prompt": text},
                    "fill": {"text": f"{text} ___ ."},
                    "sample": {"temperature": rng.uniform(0.5, 1.5)},
                }.get(route, {"text": text})
                statuses[post(connection, route, **arguments)] += 1
        return statuses

    statuses, megabytes, workers = Counter[int](), [], []
    with ThreadPoolExecutor(4) as threads:
        for tenth in range(10):
            statuses = sum(threads.map(client, range(4 * tenth, 4 * tenth + 4)), statuses)
            megabytes.append(sum(map(own_megabytes, [server, *server.children()])))
            workers.append(len(server.children()))
    assert 500 not in statuses, statuses
    print(f"\nMixed requests by status: {dict(statuses)}")
    print("MB after each tenth:", *(f"{each:,.0f}" for each in megabytes))
    print("Workers, each with caches of its own:", *workers)


def own_megabytes(process: psutil.Process) -> float:
    """A page that several forks share is counted once in all."""
    lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss_Anon:")) / 1024
