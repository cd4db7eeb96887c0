import gzip
import pickle
import random

import pytest
from nltk.corpus.reader import PlaintextCorpusReader

import ngram
from ngram.corpus.reading import sentences_in

TERMS = "Send any request for a refund to the archive office.\n" * 300
START = "*** START OF THE PROJECT GUTENBERG EBOOK THE MILL POND ***\n"
END = "*** END OF THE PROJECT GUTENBERG EBOOK THE MILL POND ***\n"
TITLE = "The Project Gutenberg eBook of The Mill Pond\n\nAnyone may copy this.\n\n"
FAREWELL = "End of Project Gutenberg's The Mill Pond, by A. Miller\n\n"
SMALL_PRINT = (
    f"***START**THE SMALL PRINT!**FOR PUBLIC DOMAIN ETEXTS**START***\n{TERMS}"
    "*END*THE SMALL PRINT! FOR PUBLIC DOMAIN ETEXTS*Ver.04.29.93*END*\n"
)
CLOSING = "Write to us to hear about new\neBooks.\n"
# What stands above and below a book.
WRAPPINGS = {
    "current": (TITLE + START, END + TERMS + CLOSING),
    "no header": (START, END + CLOSING),
    "credits": (
        f"{TITLE}{START}\n\nProduced by A. Scanner and the Online Distributed\nProofreading Team\n"
        "\n\nNote: Project Gutenberg also has this with pictures.\n      (See its folder)\n",
        f"\n{FAREWELL}{END}{TERMS}*** END: FULL LICENSE ***\n",
    ),
    "long title": (
        TITLE + "***START OF THIS PROJECT GUTENBERG EBOOK THE MILL POND AND\nOTHER TALES***\n",
        "***END OF THIS PROJECT GUTENBERG EBOOK THE MILL POND AND\nOTHER TALES***\n" + CLOSING,
    ),
    "small print above": (
        f"**The Project Gutenberg Etext of The Mill Pond**\n{SMALL_PRINT}\nScanned by A. Scanner\n",
        FAREWELL,
    ),
    "notices": (
        "This is an Etext of Project Gutenberg.\n<<THIS ELECTRONIC VERSION OF\nA PLAY>>\nTerms\n"
        '****   SMALL PRINT! FOR __ A PLAY ****\n["Small Print" V.1]\n',
        "<<THIS ELECTRONIC VERSION IS FROM\nPROJECT GUTENBERG>>\n",
    ),
    "appeal below": (START, f"{END}\nThis file should be named pond.txt\nGive!\n{SMALL_PRINT}"),
    "small print below": (TITLE + START, FAREWELL + END + SMALL_PRINT),
}


def read(folder, content, **options):
    (folder / "a").write_bytes(content.encode() if isinstance(content, str) else content)
    return ngram.read(folder / "a", **options)


def wrapped(lines, kind):
    above, below = WRAPPINGS[kind]
    return above + "".join(f"{line}\n" for line in lines) + below


@pytest.mark.parametrize("kind", WRAPPINGS)
@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_book_loses_its_licence(tmp_path, kind, save):
    lines = ["The miller opened the sluice.", "The pond sank by a hand."]
    corpus = read(tmp_path, save(wrapped(lines, kind)))
    assert list(corpus) == lines
    assert corpus.left_out == {"Project Gutenberg's header and licence": [str(tmp_path / "a")]}


@pytest.mark.parametrize("seed", range(6))
def test_books_in_one_file_do_not_depend_on_the_cuts(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    text, expected = "", []
    for kind in rng.choices([kind for kind in WRAPPINGS if kind != "notices"], k=8):
        lines = [
            f"Café {rng.random()}." for _ in range(rng.choice([1, 900, 9_000]) if text else 9_000)
        ]
        # Other text can be told from a licence that has a known last line.
        others = lines[:-1] if kind in ("current", "credits") and len(lines) > 1 else []
        text += wrapped(lines, kind) + "".join(f"{line}\n" for line in others)
        expected += lines + others
    monkeypatch.setattr("ngram.io.files.BLOCK", rng.randint(3_000, 90_000))
    monkeypatch.setattr("ngram.corpus.sources.PART", rng.randint(9_000, 50_000))
    parts = pickle.loads(pickle.dumps(read(tmp_path, text, split="lines").parts()))
    assert len(parts) > 1
    assert [s for part in parts for block in part.blocks() for s in sentences_in(block)] == expected


def test_a_marker_takes_no_other_text_with_it(tmp_path):
    lines = [f"Line {number} of another book." for number in range(3_000)]
    other = "\n".join([*lines, ""])
    assert list(read(tmp_path, other + END + other + START + other)) == lines * 3
    essay = ["I read a Project Gutenberg book.", FAREWELL.strip(), *lines]
    corpus = read(tmp_path, "\n".join(essay))
    assert (list(corpus), corpus.left_out) == (essay, {})


def test_the_licence_is_left_out_of_nltk_corpora(tmp_path, monkeypatch):
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    read(tmp_path, wrapped(["Pond"], "small print below"))
    assert list(ngram.train(PlaintextCorpusReader(str(tmp_path), "a")).vocabulary)[3:] == ["Pond"]


SRT = """1
00:00:02,000 --> 00:00:04,500
We left the van
by the old bridge.

2
00:00:05,100 --> 00:00:07,000 X1:10 X2:90
{\\an8}<i>Nobody saw it,</i>

3
00:00:08,000 --> 00:00:10,250
<font color="red">and it rained.</font> [thunder]
4
00:00:11,000 --> 00:00:12,000
- Who has the keys
- ANN: Tom &amp; I...

5
00:00:13,000 --> 00:00:14,000
(door shuts)

6
00:00:15,000 --> 00:00:16,000
...lost them. All
12
"""
VTT = """WEBVTT - The van
Kind: captions

STYLE
::cue { color: red }

opening
00:02.000 --> 00:04.500 align:start
<v Ann>We left the van
by the <c.loud>old</c> bridge.

NOTE check this
with the author

00:05.100 --> 00:07.000
Nobody <00:06.000>saw it, and it rained.

last
01:00:11.000 --> 01:00:12.000
<v Tom>Who has the keys</v> <v Ann>Tom &amp; I lost them. All 12
"""
ASS = r"""[Script Info]
Title: The van

[V4+ Styles]
Format: Name, Fontname
Style: Default,Arial

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:02.00,0:00:04.50,Default,Ann,0,0,0,,We left the van\Nby the {\i1}old{\i0} bridge.
Comment: 0,0:00:02.00,0:00:04.50,Default,,0,0,0,,Check this.
Dialogue: 0,0:00:04.00,0:00:05.00,Default,,0,0,0,,{\p1}m 0 0 l 9 0 9 9{\p0}
Dialogue: 0,0:00:05.10,0:00:07.00,Default,,0,0,0,,Nobody saw it, and it\hrained.
Dialogue: 0,0:00:11.00,0:00:12.00,Default,,0,0,0,,-Who has the keys\N-Tom & I lost them. All 12
"""


@pytest.mark.parametrize("text", [SRT, VTT, ASS], ids=["srt", "vtt", "ass"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_subtitles_give_their_speech(tmp_path, monkeypatch, text, encoding, small_chunks):
    monkeypatch.setattr("ngram.corpus.sources.PART", 50)
    assert list(read(tmp_path, text.replace("\n", "\r\n").encode(encoding))) == [
        "We left the van by the old bridge.",
        "Nobody saw it, and it rained.",
        "Who has the keys",
        "Tom & I lost them.",
        "All 12",
    ]


@pytest.mark.parametrize(
    "line",
    ["1\n00:00:01,000 --> 00:00:02,000\nHello.\n\n", "3/2/26, 18:10\xa0-\xa0Ann:\xa0Hello.\n"],
)
def test_a_title_may_stand_above_a_transcript_but_a_story_may_quote_one(tmp_path, line):
    assert list(read(tmp_path, "Saved in spring\nby Ann\n\n" + line * 9)) == ["Hello."] * 9
    assert list(read(tmp_path, "It was late.\n" * 30 + line)).count("It was late.") == 30


def test_a_song_is_apart_from_the_speech_around_it(tmp_path):
    cues = ["Listen", "♪ Row the boat ♪", "We went to", "London."]
    text = "".join(f"1\n00:00:01,000 --> 00:00:02,000\n{cue}\n\n" for cue in cues)
    assert list(read(tmp_path, text)) == ["Listen", "Row the boat", "We went to London."]


def test_a_message_is_not_taken_for_a_placeholder(tmp_path):
    said = ["try example.com (really good)", "location: my house", "<3", "a <b> c"]
    assert list(read(tmp_path, "".join(f"3/2/26, 18:10 - Ann: {s}\n" for s in said))) == said


def test_captions_that_scroll_give_each_line_once(tmp_path):
    cues = [" \nso we left", "so we left\n ", "so we left\nthe van", "the van\n ", "the van\nthere"]
    text = "WEBVTT\n\n" + "".join(f"00:01.000 --> 00:02.000\n{cue}\n\n" for cue in cues)
    assert list(read(tmp_path, text)) == ["so we left", "the van", "there"]


ANDROID = """@Messages and calls are end-to-end encrypted.
@Ann changed the subject to "Plan: Sunday"
@Ann: are we walking: yes or no
@+44 7700 900123: yes
and after lunch

10:30 - at the gate
@Ann: <Media omitted>
@Ann: <Medien ausgeschlossen>
@Tom: This message was deleted
@Tom: POLL:
Where?
OPTION: lake (1 vote)
@Tom: IMG-20260203-WA0001.jpg (file attached)
the lake
@Ann: see you <This message was edited>
"""
IOS = """@Walkers: \u200eMessages and calls are end-to-end encrypted.
@Ann: are we walking: yes or no
@\u202a+44 7700 900123\u202c: yes
and after lunch

10:30 - at the gate
\u200e@Ann: \u200eBild weggelassen
\u200e@Ann: map.pdf • \u200e2 pages \u200edocument omitted
\u200e@Tom: the lake \u200e<attached: 00000012-PHOTO.jpg>
@Tom: \u200eThis message was deleted.
@Ann: see you \u200e<This message was edited>
"""
STAMPS = {
    ANDROID: [
        "03/02/2026, 18:10 - ",
        "2/3/26, 6:10\u202fPM - ",
        "03.02.26, 18:10 - ",
        "03-02-2026 18:10 - ",
        "2026-02-03 18:10 - ",
        "03/02/2026 à 18:10 - ",
        "3/2/26, 6:10\xa0p.\xa0m. - ",
        "3.2.2026 klo 18.10 - ",
        "2026. 2. 3. 오후 6:10 - ",
        "2026/2/3 下午6:10 - ",
        "٣\u200f/٢\u200f/٢٠٢٦، ٦:١٠ م - ",
        "18:10, 03/02/2026 - ",
    ],
    IOS: [
        "[03/02/2026, 18:10:05] ",
        "[2/3/26, 6:10:05\u202fPM] ",
        "[3.2.2026 klo 18.10.05] ",
        "[2026-02-03 18:10:05] ",
        "[18:10, 03/02/2026] ",
    ],
}


@pytest.mark.parametrize(
    "text", [chat.replace("@", stamp) for chat in STAMPS for stamp in STAMPS[chat]], ids=range(17)
)
def test_a_chat_gives_its_messages(tmp_path, text):
    assert list(read(tmp_path, text)) == [
        "are we walking: yes or no",
        "yes",
        "and after lunch",
        "10:30 - at the gate",
        "the lake",
        "see you",
    ]


@pytest.mark.parametrize(
    "line",
    [
        "2026-02-03 18:10:05,123 - root: started",
        "2026-02-03 18:10 - INFO: started",
        "[2026-02-03 18:10:05] kernel: started",
        "[03/02/2026, 18:10:05] shop.ERROR: stopped",
        "03/02/2026, 18:10 - walked to the lake",
    ],
)
def test_a_log_is_no_chat(tmp_path, line):
    with pytest.raises(ngram.NgramError, match="time stamp"):
        list(read(tmp_path, f"{line}\n" * 3))
    assert list(read(tmp_path, f"{line}\n" * 3, verbatim=True)) == [line] * 3


@pytest.mark.parametrize(
    "text", [wrapped(["Pond"], "current"), SRT, ANDROID.replace("@", "03/02/2026, 18:10 - ")]
)
def test_everything_can_be_kept_and_every_line_is_a_record(tmp_path, text):
    corpus = read(tmp_path, text, split="lines", verbatim=True)
    assert (list(corpus), corpus.left_out) == (list(filter(None, text.split("\n"))), {})
    records = [record for batch in read(tmp_path, text).records() for record in batch.records]
    assert [record.text for record in records] == text.split("\n")[:-1]


@pytest.mark.parametrize(
    "text",
    [
        # SubRip whose line ends were converted twice
        "1\n00:00:01,000 --> 00:00:02,000\nWe left\nthe van.\n\n"
        "2\n00:00:03,000 --> 00:00:04,000\nGo home.\n".replace("\n", "\r\r\n"),
        "0:00:01.000,0:00:02.000\nWe left\nthe van.\n\n0:00:03.000,0:00:04.000\nGo home.\n",
        "WEBVTT\n\n1\n00:01.000 --> 00:02.000\nSpeaker One: We left\n\n"
        "2\n00:02.000 --> 00:03.000\nSpeaker One: the van.\n\n"
        "3\n00:03.000 --> 00:04.000\nSpeaker 2 (she/her): Go home.\n",
        "02/03/16, 18:10:01: A: We left the van.\n02/03/16, 18:10:09: B: <image omitted>\n"
        "02/03/16, 18:11:05: B: Go home.\n",
        "2026년 3월 2일 오후 6:10 - A: We left the van.\n2026년 3월 2일 오후 6:11 - B: Go home.\n",
        "Project Gutenberg Etext of X\n\n*END* THE SMALL PRINT! FOR ETEXTS*END*\n\n"
        "We left the van.\n\nGo home.\n",
    ],
)
def test_less_usual_forms(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert list(ngram.read(tmp_path / "a.txt")) == ["We left the van.", "Go home."]


def test_a_link_in_a_log_is_only_its_text():
    line = "see \x1b]8;;file:///a/b\x1b\\notes\x1b]8;;\x07 now"
    assert ngram.train([line]).vocabulary[3:] == ["notes", "now", "see"]


NOTES = ["I found this Project Gutenberg book last spring.", "Title: my own list", "It was good."]


@pytest.mark.parametrize("above", [TITLE + START, START, SMALL_PRINT])
@pytest.mark.parametrize("below", [END, FAREWELL + END, END + TERMS + CLOSING])
def test_notes_around_and_between_books_stay(tmp_path, above, below):
    notes = "\n".join([*NOTES, ""])
    text = (notes + above + "Pond\n" + below) * 2 + notes
    assert list(read(tmp_path, text, split="lines")) == [*NOTES, "Pond"] * 2 + NOTES


@pytest.mark.parametrize(
    "text", [wrapped(["Pond"], "current"), "[Chorus]\nRow\n", "a 3\nb 2\nc 9\n"]
)
def test_scored_and_tokenised_text_keeps_every_line(tmp_path, harbour, text):
    corpus, lines = read(tmp_path, text, split="lines"), list(filter(None, text.split("\n")))
    assert harbour.evaluate(corpus).logprob == pytest.approx(harbour.evaluate(lines).logprob)
    assert len(harbour.score_many(corpus)) == len(lines)
    assert ngram.train(corpus, tokenizer="whitespace").count("<s>") == len(lines)
    assert corpus.left_out == {}


def test_a_diary_is_no_chat(tmp_path):
    entries = ["Mood: low.", "Baked a loaf.", "Sky: clear.", "Mood: better.", "Mood was fine."]
    text = "".join(f"0{day}/05/2025, 21:00 - {it}\n" for day, it in enumerate(entries, 1))
    with pytest.raises(ngram.NgramError, match="time stamp"):
        list(read(tmp_path, text))


def test_a_message_may_mention_a_file_or_be_in_brackets(tmp_path):
    said = ["see plan.pdf (page two)", "map.png (old)", "<sigh>", "so <insert a joke here>"]
    text = "".join(f"3/2/26, 18:10 - Ann: {s}\n" for s in [*said, "a b.pdf (file attached)"])
    assert list(read(tmp_path, text)) == said


def test_a_pasted_line_is_its_own_senders(tmp_path):
    text = (
        "3/2/26, 18:10 - Ann: [1/2, 09:00] Eve: the key is under the pot\n[1/2, 9:01 AM] Tom: ta\n"
        "3/2/26, 18:11 - Ann: so now you know\n"
    )
    assert list(read(tmp_path, text)) == ["the key is under the pot", "ta", "so now you know"]
    assert list(read(tmp_path, text, where={"sender": "ann"})) == ["so now you know"]


@pytest.mark.parametrize(
    ("cue", "said"),
    [
        ("LISTEN: DO NOT MOVE.", "LISTEN: DO NOT MOVE."),
        ("MY ONLY ADVICE: Run.", "MY ONLY ADVICE: Run."),
        ("ONE RULE: Never talk.", "ONE RULE: Never talk."),
        ("WARNING: Keep out.", "WARNING: Keep out."),
        ("HEAR ME:\nWE GO NOW.", "HEAR ME: WE GO NOW."),
        ("DR. LI:\nWe go now.", "We go now."),
        ("MAN 2: Over here.", "Over here."),
        (">> ANN: OVER HERE.", "OVER HERE."),
        ("So a<b and c>d, or 1 < 2.", "So a<b and c>d, or 1 < 2."),
        ("(sighs) It is (as you know) {late}.", "It is (as you know) {late}."),
        ("Cut&notice &lt;i&gt;", "Cut&notice <i>"),
        ("<ruby>港<rt.small>みなと</ruby>へ<ruby>行<rt>い</rt></ruby>く。", "港へ行く。"),
        ("<lang en-GB><c.a.b>NOTE the</c></lang> <b.x>time</b>.", "NOTE the time."),
    ],
)
def test_a_cue_loses_only_what_was_not_said(tmp_path, cue, said):
    assert list(read(tmp_path, f"1\n00:00:01,000 --> 00:00:02,000\n{cue}\n")) == [said]
    empty = "WEBVTT\n\n00:00.000 --> 00:01.000\n\nNOTE\nno speech\n\nname\n"
    assert list(read(tmp_path, f"{empty}00:01.000 --> 00:02.000\n{cue}")) == [said]


def test_a_diary_of_comings_and_goings_is_no_chat(tmp_path):
    entries = ["Mood: low.", "Tom left for Paris", "Sky: clear.", "We changed the tyres"]
    text = "".join(f"0{day}/05/2025, 21:00 - {it}\n" for day, it in enumerate(entries, 1))
    with pytest.raises(ngram.NgramError, match="time stamp"):
        list(read(tmp_path, text))
    entries = ['Ann created group "Walks"', "Ann added Tom", "Tom: <comedy gold>", "Tom left"]
    text = "".join(f"01/05/2025, 21:00 - {it}\n" for it in entries)
    assert list(read(tmp_path, text)) == ["<comedy gold>"]


def test_words_like_those_of_a_header_or_a_credit_stay(tmp_path):
    above, first = "Project Gutenberg eBook notes follow.", "Produced by the sea, salt is good."
    assert list(read(tmp_path, f"{above}\n\n{START}\n{first}\n\n{END}")) == [above, first]


MAIL = "From: Ann <ann@a.example>\nSubject: Gate\nContent-Type: text/{}; charset=us-ascii\n\n{}\n"


@pytest.mark.parametrize(
    ("kind", "rest"),
    [
        ("plain", "On 3 May 2025 at 9:00 Tom <\ntom@a.example> wrote:\n\n> Is it?"),
        ("plain", "Tom wrote:\n> Is it?"),
        ("plain", "-----Original Message-----\nFrom: Tom\nSent: Monday\nTo: Ann\n\nIs it?"),
        ("plain", "__________\nVon: Tom\nGesendet: Montag\nAn: Ann\n\nIs it?"),
        ("html", "<div>On 3 May 2025 Tom wrote:<br></div><blockquote>Is it?</blockquote>"),
    ],
)
def test_a_reply_loses_what_it_quotes(tmp_path, kind, rest):
    text = MAIL.format(kind, f"The café is open.\n\n{rest}")
    assert list(read(tmp_path, text)) == ["The café is open."]


def test_a_mail_keeps_lines_that_look_like_its_frame(tmp_path):
    said = ["From Monday 10:30 until 2026 we are shut.", "Here are my 2 answers:", "Yes."]
    body = f"{said[0]}\n\n{said[1]}\n> Is it?\n\n{said[2]}"
    assert list(read(tmp_path, MAIL.format("plain", body))) == said


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("de", ["Es gibt evtl. Kuchen für 3 Mio. Euro.", "Er wohnt in Nr. 7.", "Das ist gut."]),
        ("da", ["Hun købte f.eks. Pærer.", "Han bor i nr. 4.", "Han vaskede sig.", "Godt."]),
        ("cs", ["Přišel např. Jan z ul. Dlouhá č. 5.", "Bylo to 1. 5. 2020 ráno.", "Spal."]),
    ],
)
def test_a_short_text_of_another_language_is_split(tmp_path, language, sentences):
    assert list(read(tmp_path, " ".join(sentences), split="prose")) == sentences, language


def test_words_before_a_colon_are_not_always_a_name(tmp_path):
    said = ["There is one rule: never talk.", "Remember this: run."]
    text = "".join(f"1\n00:00:01,000 --> 00:00:02,000\n{cue}\n\n" for cue in said)
    assert list(read(tmp_path, text)) == said


def test_an_irc_log_loses_its_colours_and_notices(tmp_path):
    text = "=== ann is now known as an\n[2025-03-01T09:01:00+0100] <an> \x02so\x02 \x0304,01red\n"
    assert list(read(tmp_path, text)) == ["so red"]
