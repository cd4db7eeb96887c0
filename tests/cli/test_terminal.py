"""The commands in a real pseudo-terminal, read through a terminal emulator."""

import sys
import time

import pyte
import pytest

import ngram
from ngram.cli.interactive import ShellSession, accepted

pexpect = pytest.importorskip("pexpect")


class Terminal:
    def __init__(self, *arguments):
        self.screen = pyte.Screen(100, 24)
        self.stream = pyte.Stream(self.screen)
        self.process = pexpect.spawn(
            sys.executable,
            ["-m", "ngram", *map(str, arguments)],
            encoding="utf-8",
            dimensions=(24, 100),
        )
        self.screen.write_process_input = self.process.send

    def wait_for(self, text):
        """Return the row that shows the text."""
        deadline = time.monotonic() + 90
        while not (rows := [i for i, line in enumerate(self.screen.display) if text in line]):
            assert time.monotonic() < deadline, "\n".join(self.screen.display)
            try:
                self.stream.feed(self.process.read_nonblocking(4096, timeout=0.2))
            except pexpect.TIMEOUT:
                continue
        return self.screen.buffer[rows[-1]]


@pytest.fixture
def model(pets, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    ngram.train(pets, 2).save(tmp_path / "m")
    return tmp_path / "m"


def test_the_shell_suggests_in_grey_takes_with_tab_and_scores(model):
    terminal = Terminal("shell", model)
    terminal.wait_for("> i")
    terminal.process.send("i lo")
    row = terminal.wait_for("> i love kangaroos")
    assert row[5].fg == "default" != row[6].fg == row[10].fg
    terminal.process.send("\t")
    terminal.wait_for(f"score so far {ngram.load(model).score('i love kangaroos', eos=False):.2f}")
    terminal.process.send("\r")
    terminal.wait_for(f"score {ngram.load(model).score('i love kangaroos'):.2f},")
    terminal.wait_for("score so far 0.00")
    terminal.process.send("zebras zigzag\r")
    terminal.wait_for(f"score {ngram.load(model).score('zebras zigzag'):.2f},")
    terminal.process.send("i like ze")
    terminal.wait_for("> i like zebras")
    terminal.process.send("\r")
    terminal.wait_for(f"score {ngram.load(model).score('i like ze'):.2f},")
    terminal.wait_for("score so far 0.00")
    terminal.process.sendeof()
    terminal.process.expect(pexpect.EOF)
    assert terminal.process.wait() == 0


@pytest.mark.parametrize(
    ("typed", "taken"),
    [
        ("The grey c", "The grey cat"),
        ("Mr. f", "Mr. Finch"),
        ("The grey ", "The grey cat"),
        ('"Good morning,"', '"Good morning," said the'),
        ("He sat.", "He sat. The"),
        ("The zzz", "The zzz"),
    ],
)
def test_what_tab_takes(harbour, typed, taken):
    edit = accepted(harbour, typed)
    assert (typed.removesuffix(edit.typed) + edit.text if edit else typed) == taken


def test_the_shell_spaces_what_it_takes_as_the_page_does(model):
    terminal = Terminal("shell", model)
    terminal.wait_for("> i")
    terminal.process.send("i love kang\t, i love kang\t too")
    terminal.wait_for("> i love kangaroos, i love kangaroos too")
    terminal.process.send("\x15i lobe them" + "\x1b[D" * 7 + "\t!")
    terminal.wait_for("> i love! them")
    terminal.process.close()


def test_the_shell_learns_within_a_line_and_forgets_what_is_deleted(harbour):
    writer = ShellSession(harbour)
    line = "The quokka saw a quokk"
    assert writer.view(line).suggest(line) == ["quokka"]
    assert writer.view("The quokk").suggest("The quokk") == []


def test_sample_says_how_many_were_copies(model):
    assert Terminal("sample", model, "-n", 4).wait_for(
        "4 of 4 copy or nearly copy the training text"
    )


def test_explain_colours_by_surprise(model):
    terminal = Terminal("explain", model, "i zebras")
    assert "default" != terminal.wait_for("zebras")[0].bg != terminal.wait_for("2-gram")[0].bg


def test_train_shows_progress_then_a_summary(model):
    process = Terminal("train", ngram.example("harbour.txt"), "-o", model).process
    process.expect("━", timeout=90)
    process.expect("Saved", timeout=90)
