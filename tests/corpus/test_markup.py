import json

import pytest

import ngram


def read(folder, content, name="a.txt", **options):
    (folder / name).write_text(content, "utf-8")
    return list(ngram.read(folder / name, **options))


def cell(folder, text, **options):
    return read(folder, json.dumps({"text": text}), "a.jsonl", column="text", **options)


BODY = """<h1>Ferry times</h1><nav><ul><li>Home</li></ul></nav>
<script>let a = "<p>no</p>";</script><p class="x">The boat <em>leaves</em> at
   nine &amp; returns. It is<!-- really --> late.<br>Bring a coat
<p><ruby>港<rt>みなと</ruby>へ行く。</p><pre><code>x = 1</code></pre><![if IE]>"""
PROSE = [
    "Ferry times",
    "The boat leaves at nine & returns.",
    "It is late.",
    "Bring a coat",
    "港へ行く。",
]


@pytest.mark.parametrize(
    ("start", "name"),
    [
        ("\n<!DOCTYPE html><title>Boats</title><style>p {}</style>", "a.txt"),
        ("<!-- saved\nfrom -->\n<html>", "a"),
        ("<?xml version='1.0'?>\n<html>", "a"),
        ("<head><title>Boats</title></head>", "a"),
        ("<meta charset=utf-8>", "a.HTM"),
        ("", "a.txt"),
    ],
)
def test_a_page_gives_its_prose(tmp_path, start, name):
    assert read(tmp_path, start + BODY, name) == PROSE
    assert "</ruby>" in " ".join(read(tmp_path, start + BODY, name, verbatim=True, split="lines"))


def test_a_cell_gives_its_prose(tmp_path):
    assert cell(tmp_path, BODY, split="paragraphs") == PROSE
    assert cell(tmp_path, "<b>Tea</b> first\nthen toast") == ["Tea first", "then toast"]
    assert cell(tmp_path, "Tea &amp; toast") == ["Tea & toast"]
    assert cell(tmp_path, "<b>Tea</b> &amp;", verbatim=True) == ["<b>Tea</b> &amp;"]


@pytest.mark.parametrize(
    "line",
    [
        "<@U12> that is *so* _good_",
        "use a <div> or a <br> here",
        "try `<b>x</b>`",
        "a<b, R&D;",
        "[sic]",
    ],
)
def test_a_chat_line_stays_as_typed(tmp_path, line):
    assert cell(tmp_path, line) == read(tmp_path, line) == [line]


def test_breaks_in_a_text_file_end_lines(tmp_path):
    assert read(tmp_path, "Too long.<br /><br />Too loud\nFine\n") == [
        "Too long.",
        "Too loud",
        "Fine",
    ]


def test_markdown_gives_its_prose(tmp_path):
    text = (
        "+++\ndraft = true\n+++\n# Pond *life*\n\n> Newts came\n> back. See [the log][1].\n\n"
        "    indented()\n\n- Run `count` ![a chart](c.png)daily\n\n| Frogs |\n|--|\n| Nine |\n\n"
        "~~~\nfenced()\n~~~\n<!-- later -->\n\n[1]: log.html\n"
    )
    expected = ["Pond life", "Newts came back.", "See the log.", "Run count daily", "Frogs", "Nine"]
    assert read(tmp_path, text, "a.md") == expected
    assert read(tmp_path, "# Pond *life*\n", "a.md", verbatim=True) == ["# Pond *life*"]
    assert read(tmp_path, "# Pond *life*\n") == ["# Pond *life*"]


SONG = (
    "3 ContributorsLow Water Lyrics[Intro]\nThe mud is shining\n\n[Pre-Chorus 2: Ada & Tom]\n"
    "You might also like the view\nYou might also likeWe wait [for it]\n"
    "[Guitar Solo]\nAll night7Embed"
)


def test_lyrics_lose_their_section_marks(tmp_path):
    lines = ["The mud is shining", "You might also like the view", "We wait [for it]", "All night"]
    assert read(tmp_path, SONG) == cell(tmp_path, SONG.replace("\n", "\r\n")) == lines
    assert read(tmp_path, SONG, verbatim=True)[2].startswith("[Pre-Chorus")
    assert cell(tmp_path, "[Verse 1] Low water [Chorus] We wait") == ["Low water", "We wait"]
    play = ["[Enter Chorus]", "Now hear us", "[Exit]"]
    assert read(tmp_path, "\n".join(play)) == play


def test_aozora_loses_its_readings_and_notes(tmp_path):
    rule = "-" * 50
    text = (
        f"波\n{rule}\n【テキスト中に現れる記号について】\n《》：ルビ\n{rule}\n"
        "　白い｜小舟《こぶね》が来た。※［＃「さんずい＋少」、第3水準］"
        "浜で《論語》を読む［＃「読む」に傍点］。\n"
        "底本：「波」\n入力にあたったのは、ボランティアの皆さんです。\n"
    )
    assert read(tmp_path, text) == ["波", "白い小舟が来た。", "浜で《論語》を読む。"]
    assert read(tmp_path, "他读了《海》。") == ["他读了《海》。"]


def test_wikiextractor_gives_its_articles(tmp_path):
    text = '<doc id="7" url="u" title="Weir">\nWeir\n\nA weir is low. It holds water.\n</doc>\n' * 2
    assert read(tmp_path, text, "wiki_03") == ["Weir", "A weir is low.", "It holds water."] * 2


def test_what_only_looks_like_a_tag_stays(tmp_path):
    lines = ["A List<Pond> has a <title> too.", "So a<b and c>d.", "The end."]
    assert read(tmp_path, "\n\n".join(lines), "a.md") == lines
    assert cell(tmp_path, "".join(f"<p>{line}</p>" for line in lines)) == lines


def test_a_cell_with_backticks_or_only_a_picture_is_html(tmp_path):
    assert cell(tmp_path, "<p>Run `ls` now</p>") == ["Run `ls` now"]
    assert cell(tmp_path, 'See <img src="a.png"> here') == ["See here"]


def test_markdown_loses_the_marks_of_its_extensions(tmp_path):
    text = "Newts came[^1].\n\n- [x] Count them\n\n> [!NOTE]\n> Be quiet.\n\n[^1]: Twelve.\n"
    assert read(tmp_path, text, "a.md") == ["Newts came.", "Count them", "Be quiet.", "Twelve."]


def test_only_known_marks_go(tmp_path):
    lines = ["[Aside]", "[He falls, and the king weeps]", "What shall we Embed"]
    assert read(tmp_path, "\n".join(["[Chorus]", *lines, "All OK.Embed"])) == [*lines, "All OK."]
    song = "[Verse One]\nRow\n[Build-Up]\n[Final Chorus]\nRow on"
    assert read(tmp_path, song) == ["Row", "Row on"]
    assert read(tmp_path, "舟《ふね》で彼は《こころ》を読む。") == ["舟で彼は《こころ》を読む。"]
