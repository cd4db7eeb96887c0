"""Keeping only what people wrote or said, in the kinds of file that hold more than that."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from ngram.corpus.chats import is_app_notice, looks_like_whatsapp, messages
from ngram.corpus.fields import Batch
from ngram.corpus.gutenberg import without_licences
from ngram.corpus.passages import passages
from ngram.corpus.subtitles import looks_like_subtitles, speech
from ngram.io.files import unix_line_ends

# What can be left out, in words for the user.
CUES = "the subtitles' times, tags and sounds"
STAMPS = "the chat's times, senders and notices"
NOTICES = "the chat's notices"

# Bytes that a file's kind is judged by.
HEAD = 1 << 16
# Messages or sentences in a chunk.
_BATCH = 1 << 12


def cleaned(chunks: Iterator[bytes], on_left_out: Callable[[str], object]) -> Iterator[bytes]:
    """Pass on a whole text without its licence, cues or stamps, and report which it had."""
    start = b""
    while len(start) < HEAD and (chunk := next(chunks, b"")):
        start += chunk
    head, chunks = head_text(start), chain(iter([start]), chunks)
    if looks_like_subtitles(head):
        on_left_out(CUES)
        return _in_chunks(speech(_lines(chunks), head))
    if looks_like_whatsapp(head):
        on_left_out(STAMPS)
        return _in_chunks(messages(_lines(chunks)))
    return without_licences(chunks, on_left_out)


def column_text(
    batches: Iterable[Batch], verbatim: bool, on_left_out: Callable[[str], object]
) -> Iterator[bytes]:
    """The text of a table's records."""
    for batch in batches:
        records = list(batch.records)
        if batch.kind == "json" and not verbatim:
            written = [record for record in records if not is_app_notice(record.fields)]
            if len(written) < len(records):
                on_left_out(NOTICES)
            records = written
        if texts := [record.text for record in records if record.text]:
            yield _paragraphs(texts)


def is_transcript(head: str) -> bool:
    """Whether the text is subtitles or a chat, which can be cleaned only from the start."""
    return looks_like_subtitles(head) or looks_like_whatsapp(head)


def head_text(start: bytes) -> str:
    return start[:HEAD].decode(errors="ignore").lstrip()


def _in_chunks(texts: Iterator[str]) -> Iterator[bytes]:
    while batch := list(islice(texts, _BATCH)):
        yield _paragraphs(batch)


def _paragraphs(texts: list[str]) -> bytes:
    """With a blank line after each text, no split lets a sentence span two."""
    return unix_line_ends("\n\n".join([*texts, ""]).encode(errors="replace"))


def _lines(chunks: Iterator[bytes]) -> Iterator[str]:
    for passage in passages(chunks, "lines"):
        yield from passage.decode().split("\n")[:-1]
