"""The line editor behind `ngram shell`."""

from pathlib import Path

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import Suggestion
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from ngram.generation.suggest import Edit, continuation_edit, word_edit
from ngram.io.escapes import printable
from ngram.model import Model


def accepted(model: Model, before: str, after: str = "") -> Edit | None:
    """What Tab does: it takes the grey text, or else the best suggestion."""
    if not after and (grey := model.continuation(before)):
        return continuation_edit(model._predictor, before, grey)
    words = model.suggest(before, k=1)
    return word_edit(model.tokenizer, before, words[0], after) if words else None


class ShellSession:
    """Suggests from the lines entered so far, and from the finished words of this one."""

    def __init__(self, model: Model, learned: str | None = None) -> None:
        self._learned = learned
        self._entered = model.adaptive(learned if learned and Path(learned).exists() else None)
        self._draft = "", self._entered

    def enter(self, line: str) -> None:
        self._entered.observe(line)
        if self._learned:
            self._entered.save(self._learned, model=False)
        self._draft = "", self._entered

    def view(self, line: str) -> Model:
        finished = line.removesuffix(self._entered.tokenizer.split_typing(line)[1])
        if finished != self._draft[0]:
            # On a copy, so that a word which is deleted again is not remembered.
            self._draft = finished, self._entered.adaptive()
            self._draft[1].observe(finished, eos=False)
        return self._draft[1]


def run_editor(model: Model, learned: str | None = None) -> None:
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
