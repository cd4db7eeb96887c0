"""Spelling the options that the library's messages name, as the command's flags."""

import ast
import shlex
from collections.abc import Iterator, Sequence

import click

from ngram.errors import Spelling, in_python


def flag_spelling(main: click.Group, context: click.Context, arguments: Sequence[str]) -> Spelling:
    """Prefer the flags of the command that is running. A remedy may name another command's."""
    subcommand = arguments[0] if arguments else ""

    def spell(name: str, value: str) -> str:
        running = main.commands[context.invoked_subcommand or ""]
        if isinstance(running, click.Group):
            running = running.commands.get(subcommand, running)
        for parameter in (*running.params, *_all_options(main)):
            if name == parameter.name or "--" + name.replace("_", "-") in parameter.opts:
                return _written(parameter, value)
        return in_python(name, value)

    return spell


def _all_options(command: click.Command) -> Iterator[click.Option]:
    yield from (each for each in command.params if isinstance(each, click.Option))
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from _all_options(subcommand)


def _written(parameter: click.Parameter, value: str) -> str:
    if not isinstance(parameter, click.Option):
        return parameter.human_readable_name
    flag = max(parameter.opts, key=len)
    if value in ("", "True"):
        return flag
    if value == "False":
        return parameter.secondary_opts[0] if parameter.secondary_opts else f"it without {flag}"
    is_string = value.startswith(("'", '"'))
    return f"{flag} {shlex.quote(ast.literal_eval(value)) if is_string else value}"
