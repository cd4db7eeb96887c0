"""What every command shares: flags in messages, wildcards and Ctrl-C."""

import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest

from ngram.cli.main import all_parameters, expand_wildcards_in_files, flag_spelling, main
from ngram.errors import option, spelled


@click.group()
def tool():
    pass


@tool.command()
@click.argument("prompt")
@click.argument("files", nargs=-1)
@click.option("-k", "--top", "k", type=int)
@click.option("--max-words")
@click.option("--eos/--no-eos")
@click.option("--force", is_flag=True)
@click.option("--avoid", multiple=True)
def write(**given):
    return given


@tool.command()
@click.option("--count", "k")
@click.option("--weights")
def other(**given):
    pass


@pytest.mark.parametrize(
    ("named", "written"),
    [
        (("k",), "--top"),
        (("k", np.int64(0)), "--top 0"),
        (("max_words", float("inf")), "--max-words inf"),
        (("max_words", "it's"), """--max-words 'it'"'"'s'"""),
        (("max_words", Path("a b")), "--max-words 'a b'"),
        (("eos", False), "--no-eos"),
        (("force", True), "--force"),
        (("force", False), "it without --force"),
        (("avoid", ["a", "b c"]), "--avoid a --avoid 'b c'"),
        (("weights", (0.25, 0.75)), "--weights 0.25,0.75"),
        (("prompt",), "PROMPT"),
        (("client", 3), "client=3"),
    ],
)
def test_an_option_is_spelled_as_it_would_be_typed(named, written):
    context = click.Context(tool)
    context.invoked_subcommand = "write"
    assert spelled(option(*named), flag_spelling(tool, context, [])) == written


def test_wildcards_expand_in_files_and_not_in_prompts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "b.txt", "a.txt", "[a].txt":
        Path(name).touch()
    expand_wildcards_in_files(tool)
    given = tool(["write", "*", "?.txt", "[a].txt", "*.csv", "-"], standalone_mode=False)
    assert (given["prompt"], given["files"]) == ("*", ("a.txt", "b.txt", "[a].txt", "*.csv", "-"))
    assert {"files", "paths"} <= {each.name for each in all_parameters(main) if each.nargs == -1}


def test_click_is_told_to_leave_arguments_alone(monkeypatch):
    monkeypatch.setattr(click.Group, "main", lambda self, **options: options)
    assert main()["windows_expand_args"] is False


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "job",
    [
        "press()",
        "try: press()\n    except KeyboardInterrupt: pass\n    raise SystemError",
        "type('A', (), {'__del__': lambda self: press()})()\n    time.sleep(.1); time.sleep(9)",
        "threading.Thread(target=time.sleep, args=[99]).start()\n    press()",
    ],
    ids=["plain", "turned into another error", "dropped in a finalizer", "beside a busy thread"],
)
def test_ctrl_c_ends_a_command_in_one_word(job):
    script = f"""
import signal, sys, threading, time
from ngram.__main__ import run
from ngram.cli.main import main

def press():
    signal.raise_signal(signal.SIGINT)

@main.command()
def job():
    {job}

signal.signal(signal.SIGINT, signal.default_int_handler)
run()
"""
    ended = subprocess.run([sys.executable, "-c", script, "job"], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr.strip()) == (1, b"Aborted!")
