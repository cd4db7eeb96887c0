import asyncio
import json
import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

import ngram
from ngram.server import workers
from ngram.server.app import HEAD_BYTES, Limits, Service
from ngram.server.routes import Refusal
from tests.cli.running import run

TOKEN = {"Authorization": "Bearer sesame"}
# Minutes of work, within every limit on the arguments.
COSTLY = {"n": 1_000, "sentences": 100, "smoothed": True, "temperature": 3, "min_words": 200}


def eventually(condition):
    for _ in range(400):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("it never happened")


def busy_workers(server):
    children = psutil.Process(server.process.pid).children()
    running = [child for child in children if child.status() == psutil.STATUS_RUNNING]
    return [child for child in running if child.cpu_times().user > 0.1]  # not just starting


def start_costly_request(server, **arguments):
    connection = server.connect()
    connection.request("POST", "/api/sample", json.dumps(COSTLY | arguments))
    return closing(connection)


def test_it_listens_on_loopback_and_serves_the_story(guarded):
    assert guarded.announcement == f"Serving harbour at http://127.0.0.1:{guarded.port}/\n"
    process = psutil.Process(guarded.process.pid)
    assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
    assert not any(child.net_connections() for child in process.children())


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "Models.test", "Origin": "https://models.test"}, 200),
        ({"Origin": "http://localhost:3000"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Host": "other.test@localhost"}, 403),
        ({"Host": "["}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_foreign_host_or_origin_is_refused(server, headers, status):
    assert server.request("GET", "/", **headers).status == status
    assert server.post("predict", headers, model="harbour")[0] == status


def test_an_allowed_origin_may_read_the_answers(server):
    asking = {
        "Origin": "http://localhost:3000",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    for method in "OPTIONS", "POST":
        response = server.request(method, "/api/suggest", **asking)
        assert response.getheader("Access-Control-Allow-Origin") == "http://localhost:3000"


def test_the_token_is_needed(guarded):
    for headers in {}, {"Authorization": "Bearer sesam"}, {"Authorization": "Bearer é"}:
        assert guarded.post("predict", headers)[0] == 401
        assert guarded.request("GET", "/api/models", **headers).status == 401
    assert guarded.post("predict", TOKEN)[0] == 200
    assert "sesame" not in guarded.log()


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--token", "two words"], "without spaces"),
        (["--allow-origin", "*"], "one site"),
        (["--timeout", "0"], "--timeout must be"),
        (["missing.txt"], "missing.txt"),
    ],
)
def test_a_bad_start_is_refused(arguments, told):
    assert told in run("serve", "--port", "0", *arguments, fails=True).stderr


def test_a_port_in_use_gets_one_message(server):
    [line] = run("serve", "--port", str(server.port), fails=True).stderr.splitlines()
    assert f"port {server.port} is in use; choose another with --port" in line


def test_no_path_is_read(server, model_file):
    for path in "/../app.py", "/%2e%2e/app.py", "/page/main.js", model_file:
        assert server.request("GET", path).status == 404
    assert server.post("predict", model=model_file)[0] == 404
    assert server.request("GET", "/api/sample").status == 405


def test_the_page_may_load_only_its_own_files(server):
    policy = server.request("GET", "/").getheader("Content-Security-Policy")
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert sources == {"'none'", "'self'", "'script'"}


def test_a_large_body_is_refused_however_it_is_sent(server):
    promised = server.request("POST", "/api/score", **{"Content-Length": str(10**12)})
    chunked = server.request("POST", "/api/score", iter([b" " * 100_000] * 3))
    assert promised.status == chunked.status == 413
    assert b"262,144 bytes" in chunked.body


def test_endless_headers_and_a_body_that_never_comes_are_refused(guarded):
    with socket.create_connection(("127.0.0.1", guarded.port)) as line:
        line.sendall(b"GET / HTTP/1.1\r\nA: ".ljust(HEAD_BYTES + 1, b"a"))
        assert b"over the limit" in line.recv(1_000)
    assert guarded.request("POST", "/api/score", **TOKEN, **{"Content-Length": "9"}).status == 408


def test_costly_requests_are_stopped_at_the_time_limit(guarded):
    with ThreadPoolExecutor() as threads:
        for status, content in threads.map(lambda _: guarded.post("sample", TOKEN, **COSTLY), "ab"):
            assert status == 503
            assert "time limit of 1 s" in content["error"]
    eventually(lambda: not busy_workers(guarded))
    assert guarded.post("sample", TOKEN)[0] == 200


def test_others_are_answered_beside_a_costly_request_which_ends_when_its_caller_leaves(server):
    with start_costly_request(server, model="harbour"):
        eventually(lambda: busy_workers(server))
        for route in "predict", "complete", "sample":
            assert server.results(route)
        assert busy_workers(server)
    eventually(lambda: not busy_workers(server))


def test_a_worker_that_died_is_replaced(server):
    children = psutil.Process(server.process.pid).children()
    for child in children:
        child.kill()
    eventually(lambda: all(child.status() == psutil.STATUS_ZOMBIE for child in children))
    assert server.results("sample")
    assert server.results("complete")


def test_a_request_is_stopped_at_the_memory_limit(serving):
    with serving("--request-memory", 1, "--timeout", 30) as server:
        status, content = server.post("sample", n=1_000, sentences=100, smoothed=True, raw=True)
    assert status == 503
    assert "memory limit of 1 MB" in content["error"]


def test_ctrl_c_stops_it_cleanly_during_a_request(serving):
    with serving("--timeout", 60) as server, start_costly_request(server) as connection:
        eventually(lambda: busy_workers(server))
        children = psutil.Process(server.process.pid).children()
        os.killpg(server.process.pid, signal.SIGINT)  # as a terminal does
        assert connection.getresponse().status == 503
        assert server.process.wait() == 0
    assert not any(child.is_running() for child in children)
    assert server.log().splitlines()[-1] == "Ctrl-C stops it."


def test_spawned_workers_answer_and_a_full_queue_is_refused(harbour, monkeypatch):
    monkeypatch.setattr(workers, "FORKS", False)  # as on macOS and Windows
    monkeypatch.setattr(workers, "WORKERS", 1)
    monkeypatch.setattr(workers, "WAITING", 1)

    async def is_abandoned():
        return False

    async def ask_thrice():
        pool = workers.Pool({"story": harbour}, 60, 1_000, 0)
        await pool.open()
        asking = [pool.reply_to(("sample", "story", {"seed": 1}), is_abandoned) for _ in range(3)]
        replies = await asyncio.gather(*asking, return_exceptions=True)
        pool.close()
        return replies

    first, second, third = asyncio.run(ask_thrice())
    assert first == second
    assert json.loads(first.body)["results"] == [{"text": harbour.sample(seed=1)[0]}]
    assert isinstance(third, Refusal)
    assert third.reply.status == 503


@pytest.mark.skipif(sys.platform == "win32", reason="it locks a mapped file")
def test_health_fails_once_a_mapped_model_is_written_over(harbour, tmp_path, monkeypatch):
    monkeypatch.setattr("ngram.formats.container.MAX_READ", 0)
    harbour.save(path := tmp_path / "m.ngram")
    app = Service({"m": ngram.load(path)}, [], Limits(None, (), (), 1, 100))

    def health():
        sent = []

        async def send(message):
            sent.append(message)

        request = {"type": "http", "method": "GET", "path": "/api/health", "query_string": b""}
        place = {"headers": [(b"host", b"127.0.0.1")], "server": ("127.0.0.1", 80)}
        asyncio.run(app(request | place | {"scheme": "http"}, None, send))
        return sent[0]["status"], sent[1]["body"]

    assert health()[0] == 200
    path.write_bytes(b"another model")
    time.sleep(0.001)  # a look at the file is trusted for a fraction of this
    status, body = health()
    assert status == 503
    assert b"restart" in body
    assert path.name.encode() not in body
