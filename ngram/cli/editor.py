"""The line editor behind `ngram shell`."""

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import Suggestion
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from ngram.api.model import Model
from ngram.generation.suggest import with_suggestion
from ngram.io.escapes import printable


def accepted(model: Model, text: str) -> str:
    """The line after Tab, which takes the grey text, or else the best suggestion."""
    words, prefix = model.suggest(text, k=1), model.tokenizer.split_typing(text)[1]
    if grey := model.continuation(text):
        if prefix and words and (prefix + grey).lower().startswith(words[0].lower()):
            # Unlike grey text, Tab can give what was typed its capital.
            return text.removesuffix(prefix) + words[0] + (prefix + grey)[len(words[0]) :]
        return text + grey
    return with_suggestion(model.tokenizer, text, words[0]) if words else text


class ShellSession:
    """Suggests from the lines entered so far, and from the finished words of this one."""

    def __init__(self, model: Model) -> None:
        self._entered = model.adaptive()
        self._draft = "", self._entered

    def enter(self, line: str) -> None:
        self._entered.observe(line)
        self._draft = "", self._entered

    def view(self, line: str) -> Model:
        finished = line.removesuffix(self._entered.tokenizer.split_typing(line)[1])
        if finished != self._draft[0]:
            # On a copy, so that a word which is deleted again is not remembered.
            self._draft = finished, self._entered.adaptive()
            self._draft[1].observe(finished, eos=False)
        return self._draft[1]


def run_editor(model: Model) -> None:
    keys, writer = KeyBindings(), ShellSession(model)

    @keys.add("tab")
    def take(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.is_cursor_at_the_end:
            line = accepted(writer.view(buffer.text), buffer.text)
            # Where words are set apart by spaces, the next suggestion follows at once.
            spaced = model.tokenizer.split_typing(line)[1]
            buffer.document = Document(f"{line} " if spaced else line)

    def refresh(buffer: Buffer) -> None:
        # An AutoSuggest would be asked only after an insertion, not after a deletion.
        buffer.suggestion = Suggestion(writer.view(buffer.text).continuation(buffer.text))

    def toolbar() -> str:
        text = session.default_buffer.text
        words = "  ".join(map(printable, writer.view(text).suggest(text)))
        return f" score so far {model.score(text, eos=False):.2f} │ {words}"

    rehearsal = ShellSession(model)  # any compiling is done before the first key
    rehearsal.enter("a " * 50)
    rehearsal.view("a a").continuation("a a")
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
            click.echo(
                f"  score {model.score(line):.2f}, {model.score(line, per_token=True):.2f} a token"
            )
