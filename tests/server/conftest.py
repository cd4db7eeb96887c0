"""Real servers, each a process that listens on loopback."""

import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

import ngram

MARKUP = "<img/src=x/onerror=document.title=1>"
OTHER_SCRIPTS = [
    "החתול ישן על הספסל.",
    "החתול ישן על הספסל כל היום.",
    "灰猫在长椅上睡觉。",
    "灰猫在长椅上晒太阳。",
]


class Server:
    def __init__(self, process, log):
        self.process, self._log = process, log
        self.announcement = process.stdout.readline()
        assert self.announcement, self.log()
        self.address = self.announcement.split()[-1]
        self.port = urlsplit(self.address).port

    def log(self):
        return self._log.read_text("utf-8")

    def connect(self):
        return HTTPConnection("127.0.0.1", self.port, timeout=60)

    def request(self, method, path, body=None, **headers):
        with closing(self.connect()) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.body = response.read()
        return response

    def post(self, route, headers=None, **arguments):
        response = self.request("POST", f"/api/{route}", json.dumps(arguments), **headers or {})
        return response.status, json.loads(response.body)

    def results(self, route, model="harbour", **arguments):
        status, content = self.post(route, model=model, **arguments)
        assert status == 200, content
        return content["results"]


@pytest.fixture(scope="session")
def serving(tmp_path_factory):
    @contextmanager
    def start(*arguments, **variables):
        log = tmp_path_factory.mktemp("server") / "log"
        command = [sys.executable, "-m", "ngram", "serve", "--port", "0", *map(str, arguments)]
        with (
            log.open("w") as errors,
            subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=os.environ | variables,
                start_new_session=True,
            ) as process,
        ):
            try:
                yield Server(process, log)
            finally:
                process.terminate()
        assert process.returncode == 0  # SIGTERM stops it cleanly

    return start


@pytest.fixture(scope="session")
def model_file(harbour, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "harbour"  # known by its content alone
    harbour.save(path)
    return str(path)


@pytest.fixture(scope="session")
def server(serving, model_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    (folder / "scripts.txt").write_text("\n".join(OTHER_SCRIPTS * 3), "utf-8")
    sentences = [f"see {MARKUP} <b>bold</b> now"] * 5
    ngram.train(sentences, tokenizer="whitespace", smoothing="mle").save(folder / "markup.ngram")
    others = folder / "scripts.txt", folder / "markup.ngram"
    options = "--allow-origin", "http://LOCALHOST:3000/", "--allow-host", "models.test"
    with serving(model_file, *others, *options, "--timeout", 30) as started:
        yield started


@pytest.fixture(scope="session")
def guarded(serving):
    """With no model named, a token, and little time."""
    with serving("--timeout", 1, NGRAM_TOKEN="sesame") as started:
        yield started
