"""The `ngram` command itself: the list of its subcommands, and what is done around each of them.

An error becomes a one-line message that names options by their flags. Ctrl-C ends a command at
once. On Windows, wildcards in file names are expanded, since the shell there does not do it.
"""

import _thread
import ast
import atexit
import gc
import glob
import io
import logging
import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import click

from ngram.cli import combining, inspecting, scoring, training, writing
from ngram.cli.chain import chain
from ngram.cli.interactive import serve, shell
from ngram.cli.options import notice
from ngram.errors import NgramError, Spelling, in_python, spelled
from ngram.io.escapes import without_controls
from ngram.runtime import address_space

# A Ctrl-C that a finalizer or a callback dropped is raised again after this long.
_RETRY_SECONDS = 0.02
# The arguments that take any number of files. Others hold prompts or states.
_FILE_LISTS = ("files", "paths")


def flag_spelling(main: click.Group, context: click.Context, arguments: Sequence[str]) -> Spelling:
    """Write an option as its flag: the running command's, or else that of any other command."""
    subcommand = arguments[0] if arguments else ""
    options = [each for each in all_parameters(main) if isinstance(each, click.Option)]

    def spell(name: str, value: str) -> str:
        running = main.commands.get(context.invoked_subcommand or "", main)
        if isinstance(running, click.Group):
            running = running.commands.get(subcommand, running)
        if value == "False" and any(f"no_{name}" == each.name for each in running.params):
            return f"--no-{name}"
        for parameter in (*running.params, *options):
            if name == parameter.name or "--" + name.replace("_", "-") in parameter.opts:
                return _written(parameter, value)
        return in_python(name, value)

    return spell


def all_parameters(command: click.Command) -> Iterator[click.Parameter]:
    yield from command.params
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from all_parameters(subcommand)


def _written(parameter: click.Parameter, value: str) -> str:
    if not isinstance(parameter, click.Option):
        return parameter.human_readable_name
    flag = max(parameter.opts, key=len)
    if value == "" or (value == "True" and parameter.is_flag):
        return flag
    if value == "False" and parameter.is_flag:
        return parameter.secondary_opts[0] if parameter.secondary_opts else f"it without {flag}"
    items = _items(value)
    if parameter.multiple:
        return " ".join(f"{flag} {shlex.quote(item)}" for item in items)
    return f"{flag} {shlex.quote(','.join(items))}"


def _items(value: str) -> list[str]:
    """What a user would type for a value, given its `repr`. A list gives several items."""
    try:
        meant = ast.literal_eval(value)
    except (ValueError, SyntaxError):  # such as inf
        return [value]
    if isinstance(meant, dict):
        return [f"{name}={each}" for name, each in meant.items()]
    return list(map(str, meant if isinstance(meant, list | tuple) else [meant]))


@contextmanager
def _aborting_on_ctrl_c() -> Iterator[None]:
    """Compiled code and imports can turn a KeyboardInterrupt into another error, or drop it."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # the signal is ignored, as in a background job, or has another handler
        return
    was_pressed, report_dropped = False, sys.unraisablehook

    def interrupt(number: int, frame: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        raise KeyboardInterrupt

    def interrupt_again(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            retry = threading.Timer(_RETRY_SECONDS, _thread.interrupt_main)
            retry.daemon = True
            retry.start()
        else:
            report_dropped(dropped)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = interrupt_again
    try:
        yield
    except BaseException:
        if not was_pressed:
            raise
        # At a normal exit, Python would wait for other threads to finish their work.
        if sum(not thread.daemon for thread in threading.enumerate()) > 1:
            with suppress(OSError):
                click.echo("\nAborted!", err=True)
                sys.stdout.flush()
            os._exit(1)
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = report_dropped


def expand_wildcards_in_files(main: click.Command) -> None:
    for parameter in all_parameters(main):
        if parameter.name in _FILE_LISTS and parameter.nargs == -1:
            parameter.callback = lambda _, __, names: tuple(m for n in names for m in _matches(n))


def _matches(name: str) -> list[str]:
    """A name that matches nothing stays, for the error to quote."""
    if os.path.lexists(name):  # such as "notes [old].txt"
        return [name]
    pattern = os.path.expanduser(name)  # noqa: PTH111
    return sorted(glob.glob(pattern, recursive=True)) or [name]  # noqa: PTH207


def _refuse_repeats(group: click.Group, context: click.Context, arguments: list[str]) -> None:
    """If an option that takes one value were given twice, click would drop the first in silence."""
    command = group.commands.get(arguments[0]) if arguments else None
    if isinstance(command, click.Group):
        _refuse_repeats(command, context, arguments[1:])
    elif command:
        lenient = click.Context(command, context, arguments[0], resilient_parsing=True)
        given = command.make_parser(lenient).parse_args(arguments[1:])[2]
        for each in given:
            is_single = isinstance(each, click.Option) and not (each.multiple or each.is_flag)
            if is_single and given.count(each) > 1:
                flag = max(each.opts, key=len)
                raise click.UsageError(f"{flag} takes one value, so give it once", lenient)


class _Notices(logging.Handler):
    def __init__(self, spelling: Spelling) -> None:
        super().__init__()
        self.spelling = spelling

    def emit(self, record: logging.LogRecord) -> None:
        notice(spelled(getattr(record, "template", record.getMessage()), self.spelling))


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *arguments: Any, **options: Any) -> Any:
        # On Windows click would expand *, ~, $ and % in every argument, prompts included.
        options["windows_expand_args"] = False
        return super().main(*arguments, **options)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        _refuse_repeats(self, ctx, args)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        flags = flag_spelling(self, ctx, ctx.args)
        logger, handler = logging.getLogger("ngram"), _Notices(flags)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            with _aborting_on_ctrl_c():
                return super().invoke(ctx)
        except NgramError as error:
            raise click.ClickException(without_controls(spelled(error.template, flags))) from error
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(without_controls(message)) from error
        except MemoryError as error:
            raise click.ClickException("out of memory; try less input or a lower order") from error
        finally:
            logger.removeHandler(handler)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=[
        training.demo,
        training.train,
        training.from_counts,
        inspecting.info,
        inspecting.counts,
        scoring.score,
        scoring.classify,
        scoring.evaluate,
        scoring.explain,
        writing.predict,
        writing.suggest,
        writing.correct,
        writing.continuation,
        writing.complete,
        writing.fill,
        writing.sample,
        writing.sources,
        shell,
        writing.forget,
        serve,
        inspecting.compare,
        combining.convert,
        combining.update,
        combining.merge,
        combining.mix,
        combining.prune,
        combining.compact,
        combining.block,
        chain,
        training.compile_everything,
    ],
)
@click.version_option(package_name="ngram-markov")
def main() -> None:
    """N-gram language models and Markov chains. Start with `ngram demo`."""
    address_space.prepare_to_start()
    # Importing Numba makes many long-lived objects. Collecting garbage seldom, and not at exit,
    # takes a fifth off the time of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows would otherwise take a code page that cannot hold most words.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


if sys.platform == "win32":
    expand_wildcards_in_files(main)
