"""What several commands share: their arguments, and their printing."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ngram.io.atomic import FileKind
from ngram.io.escapes import as_json_text, without_controls

if TYPE_CHECKING:
    from ngram import Corpus

# Arguments that several language-model commands share.

# What commands write. Without --force, each replaces only a file of its own kind.
_MODEL_FILE = rb'.{4}\0{4}\{.{0,99}"ngram-model"'
# Our own settings may run on for megabytes before the data.
_ARPA = rb"(?:\s*#[^\n]*+)*+\s*\\data\\\s|(?:# ngram: [^\n]*\n)*# ngram settings: "
MODEL = FileKind("a model", _MODEL_FILE + b"|" + _ARPA)
PICTURE = FileKind("a picture that ngram drew", rb"(?:\x89PNG|<\?xml).{0,999}Matplotlib v")

_SEPARATOR = re.compile(r"(?<=\D),(?=.)|(?<=\d),(?=.)(?!\d{3}\b)")

_Command = TypeVar("_Command", bound=Callable[..., Any])

model_argument = click.argument("path", metavar="MODEL")
files_argument = click.argument("files", nargs=-1)
encoding_option = click.option("--encoding", help="Of files not in UTF-8 or UTF-16: cp1252, say.")
_column_option = click.option("--column", help="Where the text is, in CSV, JSON or other records.")
count_column_option = click.option(
    "--count-column", "counts", metavar="COLUMN", help="How many times each record counts."
)
verbatim_option = click.option(
    "--verbatim", is_flag=True, help="Keep markup, licences, and times in subtitles and logs."
)
distinct_option = click.option("--distinct", is_flag=True, help="Count a repeated sentence once.")
prefix_option = click.option("--prefix", default="", help="For the names of the added fields.")
force_option = click.option("--force", is_flag=True, help="Replace the output, whatever it holds.")
memory_option = click.option(
    "--memory", metavar="SIZE", help="Such as 2G. The rest goes through scratch files."
)
threads_option = click.option("--threads", type=int, help="[default: one a core]")
split_option = click.option(
    "--split",
    default="auto",
    show_default=True,
    help="What a sentence is: lines, paragraphs, prose (hard-wrapped), stanzas or auto.",
)
bos_option = click.option("--bos/--no-bos", default=True, help="The text begins a sentence.")
eos_option = click.option("--eos/--no-eos", default=True, help="The text ends a sentence.")
spell_unknown_option = click.option(
    "--spell-unknown", is_flag=True, help="Charge for the letters of each unknown word."
)
smoothed_option = click.option(
    "--smoothed", is_flag=True, help="Also take steps that the corpus never took."
)
avoid_option = click.option(
    "--avoid", multiple=True, metavar="WORD,WORD", help="Rule out these words."
)
min_words_option = click.option("--min-words", type=int, help="Fewest tokens, with the prompt.")
max_words_option = click.option("--max-words", type=int, help="Most tokens, with the prompt.")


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


def listed_words(values: tuple[str, ...]) -> list[str] | None:
    """Words from a repeated option, split at commas, but not those in "1,000" or "," itself."""
    parts = (part for value in values for part in _SEPARATOR.split(value))
    return [part.strip() or part for part in parts] or None


def refuse_repeats(group: click.Group, context: click.Context, arguments: list[str]) -> None:
    """Of an option that takes one value and is given twice, click would drop the first."""
    command = group.commands.get(arguments[0]) if arguments else None
    if isinstance(command, click.Group):
        refuse_repeats(command, context, arguments[1:])
    elif command:
        lenient = click.Context(command, context, arguments[0], resilient_parsing=True)
        given = command.make_parser(lenient).parse_args(arguments[1:])[2]
        for each in given:
            is_single = isinstance(each, click.Option) and not (each.multiple or each.is_flag)
            if is_single and given.count(each) > 1:
                flag = max(each.opts, key=len)
                raise click.UsageError(f"{flag} takes one value, so give it once", lenient)


def import_options(command: _Command) -> _Command:
    """The arguments of `ngram.load` that say how another toolkit's model wants its text."""
    tokenizer = click.option(
        "--tokenizer",
        help="For an ARPA or KenLM file: sp:FILE, say, or ccnet:FILE to normalise text as CCNet "
        "does first.  [default: its own, or whitespace]",
    )
    lowercase = click.option(
        "--lowercase", is_flag=True, help="For an ARPA or KenLM file: lower the case of queries."
    )
    return tokenizer(lowercase(command))


def arpa_options(command: _Command) -> _Command:
    return import_options(encoding_option(command))


def _wanted(context: click.Context, _: click.Parameter, given: tuple[str, ...]) -> object:
    where: dict[str, list[str]] = {}
    for field, equals, value in (each.partition("=") for each in given):
        if not (field and equals):
            raise click.BadParameter("give a field and its value, as in --where sender=Ann")
        where.setdefault(field.strip(), []).append(value)
    return where or None


def record_options(command: _Command) -> _Command:
    """The arguments of `ngram.read` that find records and their text."""
    pattern = click.option(
        "--pattern", metavar="REGEX", help="Read the lines that match; a group is named text."
    )
    where = click.option(
        "--where",
        metavar="FIELD=VALUE",
        multiple=True,
        callback=_wanted,
        help="Read only such records. Repeat it for other fields, or other values.",
    )
    skip_bad = click.option(
        "--skip-bad", is_flag=True, help="Leave out damaged records and unreadable files."
    )
    return _column_option(pattern(where(encoding_option(skip_bad(command)))))


def reading_options(command: _Command) -> _Command:
    """All the arguments of `ngram.read`."""
    return split_option(record_options(verbatim_option(command)))


def take_reading_options(settings: dict[str, Any]) -> dict[str, Any]:
    """Remove those arguments from a command's settings, and return them."""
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


# Printing: results go to standard output, notices to standard error.

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


def notice(message: str) -> None:
    click.echo(without_controls(message), err=True)


def amount(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def report_left_out(corpus: "Corpus") -> None:
    parts = [
        f"{what} in {names[0] if len(names) == 1 else f'{len(names):,} files'}"
        for what, names in corpus.left_out.items()
        if not what[0].isdigit()  # the corpus itself has told of what it counted
    ]
    if parts:
        notice(f"Left out {'; '.join(parts)}. --verbatim keeps everything.")


def print_lines(lines: Iterable[str]) -> None:
    """Print text with its control characters escaped, so that none can drive the terminal."""
    _write(map(without_controls, lines))


def print_unchanged(lines: Iterable[str]) -> None:
    """Print the user's own records, which reach a file or a pipe just as they were."""
    _write(map(without_controls, lines) if sys.stdout.isatty() else lines)


def print_numbers(numbers: Sequence[float]) -> None:
    """Print one a line. Formatting them all in one call is three times as quick."""
    sys.stdout.write("%.6f\n" * len(numbers) % tuple(numbers))
    sys.stdout.flush()


def _write(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def print_json(records: Iterable[Mapping[str, object]]) -> None:
    """Print one object a line."""
    print_lines(map(as_json_text, records))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out rows of cells as lines, in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
