"""The command's entry point, where errors become one-line messages."""

import logging
from typing import Any

import click

from ngram.cli.output import notice
from ngram.errors import NgramError


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(record.getMessage())


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("ngram"), _Notices()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except NgramError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(message) from error
        except MemoryError as error:
            raise click.ClickException("out of memory; try less input or a lower order") from error
        finally:
            logger.removeHandler(handler)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ngram-markov")
def main() -> None:
    """N-gram language models and Markov chains. Start with `ngram demo`."""
