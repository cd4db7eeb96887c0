"""Runs the command in this process."""

import json

from click.testing import CliRunner

from ngram.cli.main import main


def run(*arguments, stdin=None, fails=False):
    result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def records(*arguments, **options):
    return [json.loads(line) for line in run(*arguments, "--json", **options).stdout.splitlines()]
