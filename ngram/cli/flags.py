"""Spelling the options that the library's messages name, as the command's flags."""

import ast
import shlex
from collections.abc import Iterator, Sequence

import click

from ngram.errors import Spelling, in_python


def flag_spelling(main: click.Group, context: click.Context, arguments: Sequence[str]) -> Spelling:
    """Prefer the flags of the command that is running. A remedy may name another command's."""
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
