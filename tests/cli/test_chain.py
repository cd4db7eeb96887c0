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
        (
            "arrivals health.csv --start sick --target healthy --steps 2",
            "cumulative",
            [0, 0.2, 0.36],
        ),
        ("reward health.csv --start sick --reward sick=-10 --steps 1", "reward", [-18]),
        (
            "reward health.csv --start sick --reward sick=1 --reward healthy=1 --discount 0.9",
            "reward",
            [10],
        ),
        ("homogeneity rain.csv --by season", "events", [729]),
        ("homogeneity sentences.csv ./sentences.csv", "p_value", [1]),
        ("describe market.csv", "states", [3]),
        ("passage-times health.csv", "steps", [0, 20, 5, 0]),
        ("fundamental health.csv", "visits", [1.6, -0.6, -2.4, 3.4]),
        ("trace health.csv --start sick=10 --steps 1", "amount", [0, 10, 2, 8]),
        ("reward health.csv --start sick --reward sick=11 --steps 1 --rate 10%", "reward", [19]),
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


@pytest.mark.parametrize(
    "line",
    [
        "transition rain.json dry rain",
        "prob rain.json dry rain",
        "distribution rain.json --steps 2",
        "stationary rain.json -k 1",
        "stationaries rain.json",
        "limit rain.json",
        "hit rain.json --start dry --target rain --within 2",
        "hits rain.json --target rain",
        "arrivals rain.json --start dry --target rain",
        "avoid rain.json --target rain --steps 2",
        "passage rain.json --start dry --target rain",
        "passages rain.json --target rain",
        "stay rain.json dry",
        "return-times rain.json",
        "visits rain.json --start dry --until rain",
        "reward rain.json --reward rain=2 --steps 9",
        "paths rain.json --start dry --target rain",
        "removal-effects rain.json --start dry --target rain",
        "entropy-rate rain.json",
        "passage-times rain.json",
        "trace rain.json --steps 2",
    ],
)
def test_every_question_takes_an_interval(run, line):
    run("fit rain.csv -o rain.json")
    plain, bounded = run(f"{line} --json"), run(f"{line} --json --interval --draws 40")
    for record, more in zip(
        *(map(json.loads, out.splitlines()) for out in (plain, bounded)), strict=True
    ):
        low, high = more.pop("low"), more.pop("high")
        value = record.get("probability", list(record.values())[-1])
        assert (
            more == record
            and low - 1e-12 <= value <= high + 1e-12
            and high - low <= value / 2 + 0.1
        )


def test_the_level_of_an_interval(run):
    run("fit rain.csv -o rain.json")
    wide, narrow = (run(f"stay rain.json dry --json --interval {level}") for level in ("", 0.5))
    assert (
        column(wide, "low") < column(narrow, "low") < column(narrow, "high") < column(wide, "high")
    )
    assert "--counts" in run("stay market.csv Bull --interval", fails=True)


def test_attribution_takes_an_interval(run):
    line = "attribute journeys.csv --interval 90% --draws 50"
    found = run(line + " --json")
    for name in "removal_effect", "share", "conversions", "value":
        rows = zip(*(column(found, name + end) for end in ("_low", "", "_high")), strict=True)
        assert all(low < middle < high for low, middle, high in rows)
    assert "conversions_high" in run(line)


def test_states_and_weights(run):
    run("fit journeys.csv --weight nulls --end exit -o paths.json")
    assert Chain.read("paths.json").counts.sum(axis=0)[-1] == 2000 - round(
        sum(column(run("attribute journeys.csv --json"), "conversions"))
    )
    log = "id,t,n,state\nu,1,3,a\nu,2,3,b\nv,1,1,a\nv,2,1,a\n"
    run("fit - --weight n --no-end --states 'b, a' -o two.json", stdin=log)
    assert column(run("distribution two.json --json"), "probability") == [0.75, 0.25]
    assert "same weight" in run("fit - --weight n --no-end -o two.json", True, log + "v,3,2,b\n")


@pytest.mark.parametrize("extension", ["json", "csv", "tsv", "dot", "cypher", "svg", "png"])
def test_only_a_file_of_the_kind_written_is_replaced(run, extension):
    path = Path(f"out.{extension}")
    line = f"{'heatmap' if extension in ('svg', 'png') else 'export'} market.csv -o {path}"
    path.write_text("\ufefffrom,to,count\na,b,1\n", "utf-8")
    assert "--force" in run(line, fails=True) and path.read_bytes().endswith(b"a,b,1\n")
    run(f"{line} --force")
    run(line)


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
    run("draw market.csv --percent --threshold 6% --title Weeks --start Bear -o slide.svg")
    assert all(text in Path("slide.svg").read_text() for text in (">7.5%<", ">Weeks<", "2 of 10"))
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


def test_another_chain_is_printed_or_written(run):
    def rows(line):
        return [row.split() for row in run(line).splitlines()[1:]]

    assert rows("power health.csv --steps 2")[1] == ["sick", "0.35", "0.65"]
    assert rows("without market.csv Bull")[1] == ["Stagnant", "0.333333", "0.666667"]
    assert rows("merged market.csv --merge Bear Down --merge Stagnant Down")[0][1:] == [
        "0.9",
        "0.1",
    ]
    run("changed market.csv --step Bull Bull 100% --step Stagnant Stagnant 1 -o ends.json")
    assert rows("absorption ends.json") == [["Bear", "0.75", "0.25"]]


def test_a_step_of_fixed_length(run):
    log = "id,date,rating\nx,2015-12-31,A\nx,2019-06-10,B\nx,2019-12-31,B\n"
    run("fit - --every 1y -o ratings.json", stdin=log)
    assert run("transition ratings.json A A") == "0.75\n"


def test_credit_as_a_picture(run):
    run("attribute journeys.csv --plot credit.svg --title Channels")
    assert all(text in Path("credit.svg").read_text() for text in (">Channels<", "95% intervals"))
