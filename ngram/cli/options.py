"""What several commands share: first their options, then their printing.

Results go to standard output, and notices to standard error.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ngram.io.atomic import FileKind
from ngram.io.escapes import as_json_text, without_controls

if TYPE_CHECKING:
    from ngram import Corpus


# What commands write. Without --force, each replaces only a file of its own kind.
_MODEL_FILE = rb'.{4}\0{4}\{.{0,99}"ngram-model"'
# In an ARPA file that we wrote, megabytes of settings may come before the \data\ line.
_ARPA = rb"(?:\s*#[^\n]*+)*+\s*\\data\\\s|(?:# ngram: [^\n]*\n)*# ngram settings: "
MODEL = FileKind("a model", _MODEL_FILE + b"|" + _ARPA)
PICTURE = FileKind("a picture that ngram drew", rb"(?:\x89PNG|<\?xml).{0,999}Matplotlib v")

Command = TypeVar("Command", bound=Callable[..., Any])

model_argument = click.argument("path", metavar="MODEL")
files_argument = click.argument("files", nargs=-1)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
encoding_option = click.option("--encoding", help="Of files not in UTF-8 or UTF-16: cp1252, say.")
count_column_option = click.option(
    "--count-column", "counts", metavar="COLUMN", help="How many times each record counts."
)
distinct_option = click.option("--distinct", is_flag=True, help="Count a repeated sentence once.")
force_option = click.option("--force", is_flag=True, help="Replace the output, whatever it holds.")
memory_option = click.option(
    "--memory", metavar="SIZE", help="Such as 2G. The rest goes through scratch files."
)
threads_option = click.option("--threads", type=int, help="[default: one a core]")
bos_option = click.option("--bos/--no-bos", default=True, help="The text begins a sentence.")


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several options as one decorator."""
    return lambda command: reduce(lambda inner, add: add(inner), reversed(decorators), command)


def model_command(*shared: Any, first: Any = model_argument) -> Callable[[Any], click.Command]:
    """Make a command that takes MODEL first, and `shared` and --json after its own options."""

    def make(function: Callable[..., None]) -> click.Command:
        command = click.command()(first(function))
        # Decorators above a function can only put their options before its own.
        command.params += click.command()(together(*shared, json_option)(lambda: None)).params
        return command

    return make


def epsilon(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither a number nor auto") from None


def numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"{text!r} is not numbers with commas between them") from None


def count_or_counts(text: str) -> float | list[float]:
    """One count stands for every order above the unigrams."""
    counts = numbers(text)
    return counts[0] if len(counts) == 1 else counts


def _fields_and_values(
    context: click.Context, _: click.Parameter, given: tuple[str, ...]
) -> object:
    where: dict[str, list[str]] = {}
    for field, equals, value in (each.partition("=") for each in given):
        if not (field and equals):
            raise click.BadParameter("give a field and its value, as in --where sender=Ann")
        where.setdefault(field.strip(), []).append(value)
    return where or None


# The arguments of `ngram.load` that say how another toolkit's model wants its text.
import_options = together(
    click.option(
        "--tokenizer",
        help="For an ARPA or KenLM file: sp:FILE, say, or ccnet:FILE to normalise text as CCNet "
        "does first.  [default: its own, or whitespace]",
    ),
    click.option(
        "--lowercase", is_flag=True, help="For an ARPA or KenLM file: lower the case of queries."
    ),
)
# The arguments of `ngram.read` that find records and their text.
record_options = together(
    click.option("--column", help="Where the text is, in CSV, JSON or other records."),
    click.option(
        "--pattern", metavar="REGEX", help="Read the lines that match; a group is named text."
    ),
    click.option(
        "--where",
        metavar="FIELD=VALUE",
        multiple=True,
        callback=_fields_and_values,
        help="Read only such records. Repeat it for other fields, or other values.",
    ),
    encoding_option,
    click.option(
        "--skip-bad", is_flag=True, help="Leave out damaged records and unreadable files."
    ),
)
# All the arguments of `ngram.read`.
reading_options = together(
    click.option(
        "--split",
        default="auto",
        show_default=True,
        help="What a sentence is: lines, paragraphs, prose (hard-wrapped), stanzas or auto.",
    ),
    record_options,
    click.option(
        "--verbatim", is_flag=True, help="Keep markup, licences, and times in subtitles and logs."
    ),
)


def take_reading_options(settings: dict[str, Any]) -> dict[str, Any]:
    """Remove the arguments of `ngram.read` from a command's settings, and return them."""
    names = "split", "column", "pattern", "where", "encoding", "verbatim", "skip_bad"
    return {name: settings.pop(name) for name in names if name in settings}


def files_or_pipe(files: tuple[str, ...]) -> tuple[str, ...]:
    """With no files, read what is piped in; but do not sit waiting on a keyboard unasked."""
    if not files and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("name a text file or folder, or - for standard input")
    return files or ("-",)


def tokenizer_files(tokenizer: str | None) -> list[Path]:
    """The file that --tokenizer names, if any. It is an input, which no output may replace."""
    kind, _, name = (tokenizer or "").partition(":")
    return [Path(name).expanduser()] if kind in ("hf", "sp", "ccnet") and name else []


def notice(message: str) -> None:
    click.echo(without_controls(message), err=True)


def amount(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def report_left_out(corpus: "Corpus") -> None:
    parts = [
        f"{what} in {names[0] if len(names) == 1 else f'{len(names):,} files'}"
        for what, names in corpus.left_out.items()
        if not what[0].isdigit()  # the corpus has already reported those that have a count
    ]
    if parts:
        notice(f"Left out {'; '.join(parts)}. --verbatim keeps everything.")


def print_lines(lines: Iterable[str]) -> None:
    """Print text with its control characters escaped, so that none can drive the terminal."""
    _write(map(without_controls, lines))


def print_unchanged(lines: Iterable[str]) -> None:
    """Print the user's own records, which reach a file or a pipe just as they were."""
    _write(map(without_controls, lines) if sys.stdout.isatty() else lines)


def _write(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def print_json(records: Iterable[Mapping[str, object]]) -> None:
    """Print one object a line."""
    print_lines(map(as_json_text, records))


def print_results(
    as_json: bool, records: Iterable[Mapping[str, object]], lines: Iterable[str]
) -> None:
    """Print the records under --json, and otherwise the lines."""
    print_lines(map(as_json_text, records) if as_json else lines)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out rows of cells as lines, in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
