"""A frame is refused with a pattern that reads the text, and plain text never is."""

import ast
import os
import re
from pathlib import Path

import pytest

import ngram
from ngram.corpus.frames import refuse_frame
from ngram.corpus.sources import HEAD

SAID = ["the oven is hot", "who has the tongs", "bread in ten minutes", "mind the step"]
FRAMES = [
    "2025-03-0{i} 10:1{i}:00,123 INFO {text}",
    "2025-03-0{i}T10:1{i}:00Z {text}",
    "2025-03-0{i} 10:1{i}:00\t{who}\t{text}",
    "Mar  {i} 10:1{i}:00 oven sshd[1{i}]: {text}",
    "[Mon Mar 0{i} 10:1{i}:00 2025] {text}",
    "WARN [10:1{i}:00] {text}",
    "[10:1{i}] {who}: {text}",
    "[10:1{i}:00] [Server thread/INFO]: <{who}> {text}",
    "({i}:10:00 PM) {who}: {text}",
    "{who} ({i}:05 PM): {text}",
    "0{i}.03.2025 - {text}",
    "March {i}, 2025: {text}",
    "[00:1{i}.25]{text}",
    "[00:1{i}.000 --> 00:1{i}.900]  {text}",
    "17000000{i}0 {text}",
    "{text}\t2025-03-0{i} 10:1{i}",
    'event {{"id": {i}, "body": "{text}"}}',
    "{{'id': {i}, 'body': '{text}'}}",
    'level=info id={i} msg="{text}"',
    "word={text},f={i}",
    "button.{who}{i}={text}",
    "{text} {count}",
    "{text}: {count}",
    "   {count} {text}",
]


def written(folder, lines):
    (folder / "a").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return folder / "a"


@pytest.mark.parametrize("frame", FRAMES)
def test_the_pattern_of_the_refusal_reads_the_text(tmp_path, frame):
    lines = [
        frame.format(i=i, text=text, who=["ada", "tom"][i % 2], count=900 // i)
        for i, text in enumerate(SAID, 1)
    ]
    path = written(tmp_path, lines)
    with pytest.raises(ngram.NgramError, match=r"most lines.*verbatim=True") as refusal:
        ngram.train(ngram.read(path, split="lines"))
    pattern = ast.literal_eval(re.search(r"pattern=(.*), or keep", str(refusal.value))[1])
    assert list(ngram.read(path, pattern=pattern)) == SAID
    assert list(ngram.read(path, verbatim=True, split="lines")) == list(map(str.strip, lines))


@pytest.mark.parametrize(
    "lines",
    [
        [f"12:{verse} And they went on" for verse in range(10, 15)],
        [f"[3:{verse}] And they went on" for verse in range(7, 20)],
        [f"{verse} And they went on" for verse in range(1, 9)],
        [f"At 10:{minute} the bell rang" for minute in range(10, 15)],
        [f"Chapter the next {page}" for page in (1, 9, 30, 41)],
        ["ADA: Who is there?", "TOM: Only me.", "ADA: At 10:30?", "[Exit]"],
        ["<ada> x=1 lol", "<tom> see http://a.example/?b=1&c=2", "<ada> me 2", "<tom> ok"],
        ["Ada Finch", "Henry 8", "Tom Reed", "Bo Li"],
        ["Apollo 11", "Area 51", "Catch 22", "Maroon 5", "Jaws 1975"],
        ["5 gold rings", "4 calling birds", "3 French hens", "2 turtle doves"],
        ["500 g flour", "250 g sugar", "3 large eggs", "1 pinch of salt"],
        ["10:30 works for me", "11:00 is better", "ok"],
        ["2025-03-01", "It rained.", "2025-03-02", "I slept.", "2025-03-03", "We sailed."],
        ["Dear Ann,", "9:00 Tea", "12:30 Lunch", "18:00 Dinner", "Does that suit?", "Love, Tom"],
        ["1:10", "He spoke.", "1:11", "They heard.", "1:12", "It was so."],
        ['"Yes": that was all.', '"No": that too.', '"Maybe": not that.'],
        ["3 5 7", "9 2 4", "1 1 8"],
        ["the/at tide/nn rose/vb 3", "it cost $ 4 .", "E = m c 2 .", "so it goes ."],
    ],
)
def test_text_is_never_stopped(tmp_path, lines):
    assert list(ngram.read(written(tmp_path, lines), split="lines")) == lines


# These hold counts, scores or a token's annotations on each line.
NO_TEXT = "crubadan dependency_treebank lin_thesaurus pe08 ppattach senseval wordnet"


@pytest.mark.skipif("NLTK_DATA" not in os.environ, reason="it needs NLTK's corpora, unpacked")
def test_no_text_in_nltks_corpora_is_stopped():
    corpora = [it for it in Path(os.environ["NLTK_DATA"], "corpora").iterdir() if it.is_dir()]
    stopped = set()
    for corpus in corpora:
        for path in corpus.rglob("*"):
            if path.is_file() and path.suffix not in (".xml", ".rng", ".json"):
                with path.open(errors="ignore", encoding="utf-8") as file:
                    head = file.read(HEAD)
                try:
                    refuse_frame(path.name, head)
                except ngram.NgramError:
                    stopped.add(corpus.name)
    assert {name for name in stopped if not name.startswith(tuple(NO_TEXT.split()))} == set()


@pytest.mark.parametrize(
    "heading",
    [
        "0:0{i}",
        "{who}  0:0{i}",
        "[3/{i}/2025 9:1{i} AM] {who}",
        "{who} — Today at 9:1{i} AM",
        "{who}, [0{i}.03.2025 09:1{i}]",
        "09:1{i}:00 From {who} to Everyone:",
    ],
)
@pytest.mark.parametrize("repeats", [1, 40])
def test_a_time_stamp_on_a_line_of_its_own_is_a_frame(tmp_path, heading, repeats):
    pairs = [(heading.format(i=i, who="ada"), text) for i, text in enumerate(SAID, 1)] * repeats
    path = written(tmp_path, [line for pair in pairs for line in pair])
    with pytest.raises(ngram.NgramError, match="below a time stamp") as refusal:
        list(ngram.read(path))
    pattern = ast.literal_eval(re.search(r"pattern=(.*), or keep", str(refusal.value))[1])
    assert list(ngram.read(path, pattern=pattern)) == SAID * repeats
