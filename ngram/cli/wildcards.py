"""Expanding `*.txt` among a command's files, which shells on Windows leave to the program."""

import glob
import os

import click

from ngram.cli.flags import all_parameters

# The arguments that take any number of files. Others hold prompts or states.
_FILE_LISTS = ("files", "paths")


def expand_wildcards_in_files(main: click.Command) -> None:
    for parameter in all_parameters(main):
        if parameter.name in _FILE_LISTS and parameter.nargs == -1:
            parameter.callback = lambda context, parameter, names: _expanded(names)


def _expanded(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(match for name in names for match in _matches(name))


def _matches(name: str) -> list[str]:
    """A name that matches nothing stays, for the error to quote."""
    if os.path.lexists(name):  # such as "notes [old].txt"
        return [name]
    pattern = os.path.expanduser(name)  # noqa: PTH111
    return sorted(glob.glob(pattern, recursive=True)) or [name]  # noqa: PTH207
