"""The examples in the README, the manual and the docstrings run, and print what they show."""

import doctest
import importlib
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import ngram
import ngram.chain
from ngram.cli.main import main

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
SOURCES = sorted((ROOT / "ngram").rglob("*.py"))


def name_of(path):
    return path.relative_to(ROOT).as_posix()


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=name_of)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder that examples run in. Its `book.txt` is the built-in story."""
    shutil.copytree(ROOT / "corpora", tmp_path / "corpora")
    shutil.copy(ngram.example("harbour.txt"), tmp_path / "book.txt")
    monkeypatch.chdir(tmp_path)


def run_doctest(examples):
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert result.attempted
    assert not result.failed


@pages_with("python")
def test_python_examples(page, scratch):
    text = "\n".join(blocks(page, "python"))
    run_doctest(doctest.DocTestParser().get_doctest(text, {}, name_of(page), None, 0))


@pytest.mark.parametrize(
    "source", [path for path in SOURCES if ">>> " in path.read_text("utf-8")], ids=name_of
)
def test_docstring_examples(source, scratch, harbour):
    name = name_of(source).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    found = doctest.DocTestFinder().find(
        importlib.import_module(name), extraglobs={"ngram": ngram, "model": harbour}
    )
    written = len(re.findall(r"(?m)^ *>>> ", source.read_text("utf-8")))
    assert sum(len(each.examples) for each in found) == written
    for each in found:
        if each.examples:
            run_doctest(each)


def public_calls():
    """The functions that the package exports, and the methods of models and chains."""
    exported = {
        name: getattr(package, name) for package in (ngram, ngram.chain) for name in package.__all__
    }
    calls = [each for each in exported.values() if inspect.isfunction(each)]
    for owner in ngram.Model, ngram.AdaptiveModel, ngram.Chain:
        methods = inspect.getmembers(owner, inspect.isroutine)
        calls += [method for name, method in methods if not name.startswith("_")]
    return calls


def test_every_public_call_has_an_example():
    assert {
        call.__qualname__ for call in public_calls() if ">>> " not in (call.__doc__ or "")
    } == set()


def test_every_public_call_is_in_the_reference():
    text = prose(DOCS / "reference/api.md") + prose(DOCS / "reference/chains.md")
    listed = set(re.findall(r"(\w+)\(", text))
    assert {call.__qualname__ for call in public_calls() if call.__name__ not in listed} == set()


def shows(shown, printed):
    """Whether an example shows what was printed. `...` may stand for a part, but not for all."""
    if not shown.replace("...", "").strip():
        return not shown.strip() and not printed.strip()
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@pytest.mark.parametrize(
    ("shown", "printed", "passes"),
    [
        ("", "", True),
        ("Saved in ... s.\n", "Saved in 0.1 s.\n", True),
        ("", "Saved.\n", False),
        ("...\n", "Saved.\n", False),
        ("...\n...\n", "", False),
        ("Saved.\n", "Lost.\n", False),
    ],
)
def test_an_example_must_show_its_output(shown, printed, passes):
    assert shows(shown, printed) == passes


@pages_with("console")
def test_console_examples(page, scratch):
    """`cat` makes the file that it shows, or checks one that an earlier command made."""
    wrong = []
    for example in re.split(r"(?m)^\$ ", "".join(blocks(page, "console")))[1:]:
        line, _, shown = example.partition("\n")
        program, *arguments = shlex.split(line)
        if program == "cat" and not Path(*arguments).exists():
            Path(*arguments).write_text(shown, "utf-8")
            continue
        printed = run_command(program, arguments)
        if not shows(shown, printed):
            wrong.append(f"$ {line}\n{printed}")
    if wrong:
        pytest.fail("These print something else:\n" + "".join(wrong), pytrace=False)


def run_command(program, arguments):
    """What the command leaves on the terminal."""
    if program == "cat":
        return Path(*arguments).read_text("utf-8")
    assert program == "ngram"
    redirected = arguments[-2:-1] == [">"]
    result = CliRunner().invoke(main, arguments[:-2] if redirected else arguments)
    assert result.exit_code == 0, result.output
    if redirected:
        Path(arguments[-1]).write_text(result.stdout, "utf-8")
    return re.sub(r"Compiling .*\n", "", result.stderr if redirected else result.output)


def test_the_mode_that_users_get():
    """Run the examples again, interpreting small jobs. Only a new process has no kernel loaded."""
    kinds = [f"{__file__}::test_{kind}_examples" for kind in ("python", "console", "docstring")]
    command = [sys.executable, "-m", "pytest", "-n0", "-q", "-p", "no:cacheprovider", *kinds]
    settings = os.environ | {"NGRAM_INTERPRET": "1"}
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_drawn_trie_has_the_counts_of_its_example():
    model = ngram.train(["to be", "to be", "to go"], order=3)
    counts = []
    for k in 1, 2, 3:
        cells = model.counts(k).tocoo()
        for row, column, count in zip(cells.row, cells.col, cells.data, strict=True):
            counts.append((" ".join([*model.contexts(k)[row], model.vocabulary[column]]), count))
    numbers = ElementTree.parse(DOCS / "internals/trie.svg").iterfind(".//*[@data-ngram]")
    drawn = [(number.get("data-ngram"), int(number.text)) for number in numbers]
    assert drawn == counts + counts  # in the matrices, and then in the trie


def anchors(page):
    """The anchor of each heading, as GitHub makes it."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))


def leads_somewhere(link, start):
    path, _, anchor = link.partition("#")
    target = start.parent / path if path else start
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(link, page)] == []


def test_pages_that_the_code_names_exist():
    code = "".join(source.read_text("utf-8") for source in SOURCES)
    named = re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", code)
    assert [link for link in named if not leads_somewhere(link, ROOT / "README.md")] == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    listed = {DOCS / link for link in links(index)}
    assert [name_of(page) for page in DOCS.rglob("*.md") if page not in {index, *listed}] == []
