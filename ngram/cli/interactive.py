"""`ngram serve` and `ngram shell`, which keep a model open while someone types."""

import re
import sys
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.options import notice, report_left_out
from ngram.errors import NgramError, optional_module, real_number
from ngram.io.atomic import FileKind, is_empty_or
from ngram.io.escapes import printable

if TYPE_CHECKING:
    from ngram import Model
    from ngram.generation.suggest import Edit

# A file so named is never trained on, so that a damaged one gets the loader's message.
_MODEL_SUFFIXES = {".ngram", ".model", ".arpa", ".bin", ".binary", ".klm", ".pickle", ".pkl"}
_KENLM = FileKind("a KenLM binary", rb"mmap lm http")
_ORIGIN = re.compile(r"https?://[\w.:\[\]-]+")


@click.command()
@click.argument("paths", metavar="[MODEL or TEXT]...", nargs=-1)
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="[default: 8000]")
@click.option(
    "--host", default="127.0.0.1", help="Where to listen. Beyond loopback it needs --token."
)
@click.option("--token", envvar="NGRAM_TOKEN", show_envvar=True, help="What callers must send.")
@click.option("--allow-origin", multiple=True, metavar="URL", help="A site whose pages may call.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that the server goes by.")
@click.option("--timeout", default=5.0, show_default=True, help="Seconds for each request.")
@click.option(
    "--request-memory", default=1024, type=click.IntRange(1), help="MB for each.  [default: 1024]"
)
@click.option("--order", type=int, help="For text, as in `ngram train`.")
@click.option("--tokenizer", help="For text, ARPA and KenLM files, as in `ngram train`.")
@options.reading_options
def serve(paths: tuple[str, ...], port: int, host: str, token: str | None, **given: Any) -> None:
    """Open a playground for the browser, and routes that apps can call.

    Each text file or folder is trained into a model of its own. With none, the built-in story is.
    """
    for module in "pydantic", "starlette", "uvicorn", "httptools":
        optional_module(module, "serve")
    from ngram.api.results import model_facts
    from ngram.server.app import Limits, Server, Service, reserved_port
    from ngram.server.workers import warm_up

    host = host.strip("[]")
    _check_token(token, host)
    hosts, origins = (
        (host, *given.pop("allow_host")),
        tuple(map(_origin, given.pop("allow_origin"))),
    )
    seconds = real_number("timeout", given.pop("timeout"), 0.01, 86_400)
    limits = Limits(token, hosts, origins, seconds, given.pop("request_memory"))
    with reserved_port(host, port) as listener:
        models: dict[str, ngram.Model] = {}
        facts = []
        for path in paths or [str(ngram.example("harbour.txt"))]:
            name = _unused_name(path, models)
            models[name], size = _model(path, **given)
            facts.append({"name": name} | model_facts(models[name], size))
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
        address = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}/"

        def announce() -> None:
            click.echo(f"Serving {', '.join(models)} at {address}")
            notice("Ctrl-C stops it.")

        warm_up(models)
        Server(Service(models, facts, limits), announce).run_on(listener)


def _check_token(token: str | None, host: str) -> None:
    try:
        is_loopback = ip_address(host).is_loopback
    except ValueError:
        is_loopback = host == "localhost"
    if token is None and not is_loopback:
        raise NgramError(
            f"--host {host} lets other machines in, so it needs a token; "
            "put a long random secret in NGRAM_TOKEN, or give it with --token"
        )
    if token is not None and not re.fullmatch("[!-~]+", token):
        raise NgramError("the token must be ASCII letters, digits and signs, without spaces")


def _origin(given: str) -> str:
    """The site as a browser writes it in the Origin header."""
    origin = re.sub(r"^(http:.*):80$|^(https:.*):443$", r"\1\2", given.lower().rstrip("/"))
    if not _ORIGIN.fullmatch(origin):
        raise NgramError(f"--allow-origin takes one site, as http://localhost:3000, not {given!r}")
    return origin


def _unused_name(path: str, taken: dict[str, "ngram.Model"]) -> str:
    whole = Path(path).absolute().name
    stem = re.sub(r"(?<=.)(\.\w+)?(\.(gz|bz2|xz|zst))?$", "", whole, count=1)
    names = stem, whole, *(f"{stem}-{number}" for number in range(2, len(taken) + 2))
    return next(name for name in names if name not in taken)


def _model(
    path: str, order: int | None, tokenizer: str | None, **how: Any
) -> tuple["ngram.Model", int | None]:
    """The model in a file and the file's size, or else one trained on the text there."""
    file = Path(path)
    size = file.stat().st_size if file.is_file() else 0
    is_model = size and any(is_empty_or(kind, file) for kind in (options.MODEL, _KENLM))
    if is_model or (size and file.suffix in _MODEL_SUFFIXES):
        return ngram.load(path, tokenizer=tokenizer, encoding=how["encoding"]), size
    corpus = ngram.read(path, **how)
    notice(f"Training on {file.name or path}.")
    given: dict[str, Any] = {"order": order, "tokenizer": tokenizer}
    model = ngram.train(corpus, **{name: v for name, v in given.items() if v is not None})
    report_left_out(corpus)
    return model, None


@click.command()
@options.model_argument
@click.option("--learned", metavar="FILE", help="Keep what is learned in this file, for next time.")
def shell(path: str, learned: str | None) -> None:
    """Type with the next words in grey. Tab takes them, Enter scores the line, Ctrl-D leaves.

    Suggestions adapt to what is typed. The scores, and the model's file, do not.
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("the shell needs a terminal; in a pipe, use suggest or score")
    _run_editor(ngram.load(path), learned)


def accepted(model: "Model", before: str, after: str = "") -> "Edit | None":
    """What Tab does: it takes the grey text, or else the best suggestion."""
    from ngram.generation.suggest import continuation_edit, word_edit

    if not after and (grey := model.continuation(before)):
        return continuation_edit(model._predictor, before, grey)
    words = model.suggest(before, k=1)
    return word_edit(model.tokenizer, before, words[0], after) if words else None


class ShellSession:
    """Suggests from the lines entered so far, and from the finished words of this one."""

    def __init__(self, model: "Model", learned: str | None = None) -> None:
        self._learned = learned
        self._entered = model.adaptive(learned if learned and Path(learned).exists() else None)
        self._draft = "", self._entered

    def enter(self, line: str) -> None:
        self._entered.observe(line)
        if self._learned:
            self._entered.save(self._learned, model=False)
        self._draft = "", self._entered

    def view(self, line: str) -> "Model":
        finished = line.removesuffix(self._entered.tokenizer.split_typing(line)[1])
        if finished != self._draft[0]:
            # On a copy, so that a word which is deleted again is not remembered.
            self._draft = finished, self._entered.adaptive()
            self._draft[1].observe(finished, eos=False)
        return self._draft[1]


def _run_editor(model: "Model", learned: str | None = None) -> None:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.auto_suggest import Suggestion
    from prompt_toolkit.buffer import Buffer
    from prompt_toolkit.document import Document
    from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

    keys, writer = KeyBindings(), ShellSession(model, learned)
    with_mark: set[str] = set()  # the line, followed by each mark that removes the space Tab added

    @keys.add("tab")
    def take(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        before, after = buffer.document.text_before_cursor, buffer.document.text_after_cursor
        if edit := accepted(writer.view(before), before, after):
            before = before.removesuffix(edit.typed) + edit.text
            line = before + edit.space + after.removeprefix(edit.rest)
            buffer.document = Document(line, len(line if edit.closers else before))
            with_mark.update(line + closer for closer in edit.closers)

    def refresh(buffer: Buffer) -> None:
        # An AutoSuggest would be asked only after an insertion, not after a deletion.
        line, is_mark_typed = buffer.text, buffer.text in with_mark
        with_mark.clear()
        if is_mark_typed:
            buffer.document = Document(line[:-2] + line[-1])
        else:
            buffer.suggestion = Suggestion(writer.view(line).continuation(line))

    def toolbar() -> str:
        text = session.default_buffer.document.text_before_cursor
        words = "  ".join(map(printable, writer.view(text).suggest(text)))
        return f" score so far {model.score(text, eos=False):.2f} │ {words}"

    warm_up = ShellSession(model)  # any compiling is done before the first key
    warm_up.enter("a " * 50)
    warm_up.view("a a").continuation("a a")
    session: PromptSession[str] = PromptSession("> ", key_bindings=keys, bottom_toolbar=toolbar)
    session.default_buffer.on_text_changed += refresh
    click.echo(
        "Tab takes the grey text or the first word below, Enter scores the line, Ctrl-D leaves."
    )
    while True:
        try:
            line = session.prompt(pre_run=lambda: refresh(session.default_buffer))
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        if line.strip():
            writer.enter(line)
            total, mean = model.score(line), model.score(line, per_token=True)
            click.echo(f"  score {total:.2f}, {mean:.2f} a token")
