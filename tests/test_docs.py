"""The examples in the README and the manual run, and print what they show."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import ngram
from ngram.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def pages_with(language):
    return pytest.mark.parametrize(
        "page",
        [page for page in PAGES if blocks(page, language)],
        ids=name_of,
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "corpora", tmp_path / "corpora")
    shutil.copy(ngram.example("harbour.txt"), tmp_path / "book.txt")
    monkeypatch.chdir(tmp_path)


@pages_with("python")
def test_python_examples(page):
    examples = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "python")), {}, name_of(page), None, 0
    )
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert result.attempted
    assert not result.failed


@pages_with("console")
def test_console_examples(page):
    """`cat` makes the file that it shows, for the commands below it."""
    for example in re.split(r"(?m)^\$ ", "".join(blocks(page, "console")))[1:]:
        command, _, shown = example.partition("\n")
        command, _, output = command.partition(" > ")
        program, *arguments = shlex.split(command)
        if program == "cat":
            Path(*arguments).write_text(shown, "utf-8")
            continue
        assert program == "ngram"
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
        if output:
            Path(output).write_text(result.stdout, "utf-8")
        printed = re.sub(r"Compiling .*\n", "", result.output)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert not shown.strip() or doctest.OutputChecker().check_output(shown, printed, flags), (
            printed
        )


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
