"""Measure `ngram serve` on the mix corpus at order 5, with the load made on the same machine.

    python scripts/benchmark_server.py CORPORA [--model mix.ngram] [--seconds N] [--requests N]

CORPORA is the folder that make_corpora.py writes. The load comes from wrk, Debian's package.
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from measuring import NGRAM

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


def post(connection: HTTPConnection, route: str, **arguments: object) -> int:
    connection.request("POST", f"/api/{route}", json.dumps(arguments).encode())
    response = connection.getresponse()
    response.read()
    return response.status


def load(url: str, scratch: Path, seconds: int) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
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


def measure_rates(host: str, texts: list[str], scratch: Path, seconds: int) -> None:
    (scratch / "load.lua").write_text(WRK_SCRIPT)
    (scratch / "bodies").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    urls = f"http://{host}/api/health", f"http://{host}/api/suggest"
    load(urls[1], scratch, seconds)  # the model's file is read in as it is used
    print("| Others | Empty route | `suggest` | Share | 99th percentile | Samples by status |")
    for clients in 0, SAMPLERS:
        with others_sampling(host, clients) as statuses:
            rounds = [[load(url, scratch, seconds) for url in urls] for _ in range(ROUNDS)]
        empty, suggest = (statistics.median(each[i][0] for each in rounds) for i in (0, 1))
        worst = max(each[1][1] for each in rounds)
        print(
            f"| {clients} sampling | {empty:,.0f}/s | {suggest:,.0f}/s | {suggest / empty:.0%} "
            f"| {worst:.1f} ms | {dict(statuses)} |",
            flush=True,
        )


def measure_memory(host: str, texts: list[str], server: psutil.Process, requests: int) -> None:
    """The memory of the server and its workers, without the pages of the mapped model."""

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
    print(f"Mixed requests by status: {dict(statuses)}")
    print("MB after each tenth:", *(f"{each:,.0f}" for each in megabytes))
    print("Workers, each with caches of its own:", *workers)


def own_megabytes(process: psutil.Process) -> float:
    """A page that several forks share is counted once in all."""
    lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss_Anon:")) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--model", type=Path, help="already trained on mix.train.txt at order 5")
    parser.add_argument("--seconds", type=int, default=4, help="of each of the 13 loads")
    parser.add_argument("--requests", type=int, default=100_000, help="for the memory figures")
    given = parser.parse_args()
    rng = random.Random(1)
    with (given.corpora / "mix.test.txt").open(encoding="utf-8") as lines:
        # Held-out sentences, each cut at a random letter as if it were being typed.
        texts = [line[: rng.randrange(len(line))] for line in islice(lines, 20_000)]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        model = given.model or scratch / "mix.ngram"
        if not given.model:
            training = ["train", given.corpora / "mix.train.txt", "--order", "5", "-o", model]
            subprocess.run([*NGRAM, *training], check=True)
        command = [*NGRAM, "serve", model, "--port", "0"]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                host = urlsplit(server.stdout.readline().split()[-1]).netloc
                measure_rates(host, texts, scratch, given.seconds)
                measure_memory(host, texts, server, given.requests)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
