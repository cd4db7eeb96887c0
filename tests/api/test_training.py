"""What training refuses before it reads any text, and how it stops."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import ngram
from ngram.cli.main import main


@pytest.fixture
def texts(story, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("\n".join(story[:40]), "utf-8")
    Path("texts/dev.txt").write_text("\n".join(story[40:60]), "utf-8")
    os.link("texts/dev.txt", "link.txt")


def refusal(command):
    result = CliRunner().invoke(main, command.split(), input="a b\n")
    assert result.exit_code == 1
    return result.output


@pytest.mark.parametrize("ensemble", [False, True])
def test_the_corpus_cannot_be_its_own_dev(pets, ensemble):
    with pytest.raises(ngram.NgramError, match="dev is the corpus itself"):
        ngram.train(pets, dev=pets, ensemble=ensemble)


@pytest.mark.parametrize(
    "files", ["texts/ --dev texts/dev.txt", "link.txt --dev texts", "- --dev -"]
)
def test_a_training_file_cannot_be_dev(files, texts):
    assert "is both dev and training text" in refusal(f"train {files} -o m.ngram")
    assert not Path("m.ngram").exists()


def test_a_file_beside_the_training_text_can_be_dev(texts):
    assert ngram.train(ngram.read("texts/a.txt"), dev=ngram.read("texts/dev.txt")).smoothing.tuned


def test_the_output_cannot_be_the_tokenizer(texts):
    assert "also an input" in refusal("train texts/a.txt --tokenizer hf:link.txt -o link.txt")


def test_a_read_only_folder_is_refused_before_training(texts, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "texts")
    monkeypatch.setattr(ngram, "train", None)
    assert "texts takes no new files" in refusal("train link.txt -o texts/m.ngram")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_waits_for_no_task(texts):
    script = """
import signal, threading, time, ngram
from ngram.cli.main import main
from ngram.runtime.workspace import parallel_do

def endless(task):
    if task:
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    threading.Event().wait()

signal.signal(signal.SIGINT, signal.default_int_handler)
ngram.train = lambda *given, **options: parallel_do(endless, range(2), 2)
main(["train", "link.txt", "-o", "m.ngram"])
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr.strip()) == (1, b"Aborted!")
