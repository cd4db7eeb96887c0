"""The command's entry point, where errors become one-line messages."""

import atexit
import gc
import io
import logging
import sys
from typing import Any

import click

from ngram.cli import (
    classifying,
    combining,
    comparing,
    completing,
    counting,
    evaluating,
    filling,
    info,
    learning,
    sampling,
    scoring,
    training,
)
from ngram.cli.chain.commands import chain
from ngram.cli.compiling import compile_everything
from ngram.cli.demo import demo
from ngram.cli.flags import flag_spelling
from ngram.cli.interrupts import aborting_on_ctrl_c
from ngram.cli.options import refuse_repeats
from ngram.cli.output import notice
from ngram.cli.serving import serve
from ngram.cli.shell import shell
from ngram.cli.wildcards import expand_wildcards_in_files
from ngram.errors import NgramError, Spelling, spelled
from ngram.io.escapes import without_controls
from ngram.runtime import address_space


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
        refuse_repeats(self, ctx, args)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        flags = flag_spelling(self, ctx, ctx.args)
        logger, handler = logging.getLogger("ngram"), _Notices(flags)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            with aborting_on_ctrl_c():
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
        demo,
        training.train,
        training.from_counts,
        info.info,
        counting.counts,
        scoring.score,
        classifying.classify,
        evaluating.evaluate,
        evaluating.explain,
        completing.predict,
        completing.suggest,
        completing.correct,
        completing.continuation,
        completing.complete,
        filling.fill,
        sampling.sample,
        sampling.sources,
        shell,
        learning.forget,
        serve,
        comparing.compare,
        combining.convert,
        combining.update,
        combining.merge,
        combining.mix,
        combining.prune,
        combining.compact,
        combining.block,
        chain,
        compile_everything,
    ],
)
@click.version_option(package_name="ngram-markov")
def main() -> None:
    """N-gram language models and Markov chains. Start with `ngram demo`."""
    address_space.prepare_to_start()
    # Numba is a great many objects that never die. Collecting seldom, and not at exit, takes a
    # fifth off a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows would otherwise take a code page that cannot hold most words.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


if sys.platform == "win32":
    expand_wildcards_in_files(main)
