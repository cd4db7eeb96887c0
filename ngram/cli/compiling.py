"""`ngram compile`: readying every kernel ahead of its first use."""

import logging
import sys
import tempfile
import time
from pathlib import Path

import click

from ngram.cli.output import notice

_REMEDY = "set NUMBA_CACHE_DIR to a folder that can be written, here and wherever ngram runs"


@click.command("compile")
def compile_everything() -> None:
    """Compile everything now, so that no later job pauses.

    For images and servers. It takes a minute or two, and is needed again after an upgrade.
    """
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from ngram.api.rehearsal import Rehearsal
    from ngram.runtime import kernel_cache
    from ngram.runtime.dispatch import compiling_everything

    if (folder := kernel_cache.writable_folder()) is None:
        raise click.ClickException(f"there is nowhere to keep compiled code; {_REMEDY}")
    started, is_terminal = time.monotonic(), sys.stderr.isatty()
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not is_terminal)
    logging.getLogger("ngram").setLevel(logging.ERROR)  # hide the notices of the practice calls
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, bar:
        stages = Rehearsal(Path(scratch)).stages()
        task = bar.add_task("", total=len(stages))
        for done, (name, stage) in enumerate(stages.items()):
            bar.update(task, description=name, completed=done)
            if not is_terminal:
                notice(f"[{done + 1}/{len(stages)}] {name}")
            with compiling_everything():
                stage()
            if kernel_cache.failed_saves:
                raise click.ClickException(f"{folder}: {kernel_cache.failed_saves[0]}; {_REMEDY}")
    notice(f"Ready in {time.monotonic() - started:.0f} s. The compiled code is in {folder}.")
