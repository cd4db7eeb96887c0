import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from ngram import example
from ngram.chain import Chain
from tests.cli import running


@pytest.fixture
def run(tmp_path, monkeypatch):
    shutil.copytree(example("market.csv").parent, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False, stdin=None):
        result = running.run("chain", *shlex.split(line), stdin=stdin, fails=fails)
        return result.stderr if fails else result.stdout

    return run


def column(output, name):
    return [json.loads(line)[name] for line in output.splitlines()]


@pytest.mark.parametrize(
    ("line", "name", "expected"),
    [
        ("transition market.csv Bull Bear", "probability", [0.075]),
        (
            "hit market.csv --start Bull=25% --start Bear=3/4 --target Bull --within 0",
            "probability",
            [0.25],
        ),
        ("prob weather.csv sunny sunny cloudy sunny", "probability", [0.0084]),
        (
            "distribution market.csv --start Bear --steps 3",
            "probability",
            [0.3575, 0.56825, 0.07425],
        ),
        ("distribution health.csv --start sick=10 --start healthy=100", "count", [97, 13]),
        ("distribution health.csv --start sick --start healthy", "probability", [0.575, 0.425]),
        ("stationary market.csv -k 2", "probability", [0.625, 0.3125]),
        ("stationaries health.csv", "probability", [0.8, 0.2]),
        ("limit health.csv --start sick --average", "probability", [0.8, 0.2]),
        ("hit health.csv --start sick --target healthy --within 2", "probability", [0.36]),
        ("hits health.csv --target sick", "probability", [1, 1]),
        (
            "avoid insurance.csv --start Standard --target Substandard --steps 5",
            "probability",
            [0.44428],
        ),
        ("passage health.csv --start healthy --target sick", "steps", [20]),
        ("passages health.csv --target sick", "steps", [20, 0]),
        ("stay health.csv sick", "steps", [5]),
        ("return-times health.csv", "steps", [1.25, 5]),
        ("visits health.csv --start healthy --until sick", "visits", [20, 1]),
        ("paths market.csv --start Bull --target Bear", "probability", [0.075, 0.00625]),
        (
            "removal-effects market.csv --start Bull --target Bear --state Stagnant",
            "effect",
            [0.25],
        ),
        (
            "entropy-rate weather.csv --base 2",
            "entropy_rate",
            [(4 * 0.8812909 + 7 * 0.9709506) / 11],
        ),
        ("classes machines.csv", "period", [1]),
        ("orders sentences.csv --max-order 1", "parameters", [5, 15]),
        ("describe market.csv", "states", [3]),
    ],
)
def test_each_question_as_json_and_as_text(run, line, name, expected):
    assert column(run(f"{line} --json"), name) == approx(expected)
    assert f"{expected[0]:.6g}" in run(line).split()


def test_from_a_log_to_an_answer(run):
    assert "--no-end" in run("fit clicks.csv -o shop.json", fails=True)
    run("fit clicks.csv --gap 30m --end exit -o shop.json")
    assert run("hit shop.json --target purchase") == "0.025\n"
    assert run("passage shop.json --target purchase") == "inf\n"
    assert column(run("simulate shop.json 2 --start purchase --json"), "state") == [
        "purchase",
        "exit",
    ]
    assert max(column(run("intervals shop.json --json"), "high")) == 1
    summary = run("describe shop.json").splitlines()
    assert len(summary) <= 24 and ["Absorbing", "exit"] in map(str.split, summary)


def test_states_that_are_numbers_or_tuples_can_be_typed(run):
    Chain.fit([[1, 2, 3, 1, 2, 1]], order=2).save("pairs.json")
    assert run("hit pairs.json --start '1 > 2' --target 3") == "0.5\n"
    assert column(run("prob pairs.json 1 2 3 --json"), "probability") == [0.5]


def test_standard_input(run):
    run("fit - --epsilon 0.1 -o words.csv", stdin="i like dogs\ni like cats\ni love kangaroos\n")
    assert run("transition - i like", stdin=Path("words.csv").read_bytes()) == "0.583333\n"


def test_commands_that_write(run):
    run("power market.csv --steps 3 -o three.csv")
    assert run("transition three.csv Bear Bull") == "0.3575\n"
    run("metropolis health.csv --weight sick=3 --weight healthy=1 -o mcmc.json")
    assert column(run("stationary mcmc.json --json"), "probability") == approx([0.25, 0.75])
    run("export market.csv --tables -o market.cypher")
    assert Path("market.cypher").read_text().startswith("CREATE NODE TABLE")
    run("draw market.csv -o market.svg")
    run("plot market.csv --start Bear --steps 3 -o time.svg")
    assert ">0.075<" in Path("market.svg").read_text()
    assert ">Bull: 0.3575<" in Path("time.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export market.csv -o ./market.csv", "also an input"),
        ("fit sentences.csv -o sentences.csv", "also an input"),
        ("export market.csv -o market.xlsx", ".json, .csv"),
        ("draw market.csv -o market.gif", ".svg, .png"),
        ("stay market.csv bull", "Did you mean 'Bull'"),
        ("limit market.csv --start Bull=lots", "STATE=NUMBER"),
        ("describe nowhere.csv", "No such file"),
        ("fit clicks.csv --end exit --no-end -o shop.json", "not both"),
    ],
)
def test_a_mistake_is_one_message(run, line, message):
    [only] = run(line, fails=True).splitlines()
    assert message in only


def test_help_loads_no_numpy():
    code = "import sys, ngram.cli.chain; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
