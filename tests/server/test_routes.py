import inspect
import json
import math

import pytest

import ngram
from ngram.server.routes import ROUTES
from tests.cli.running import records

SENTENCE = "The keeper yodelled at the sea."
CALLS = [
    ("suggest", {"text": "The keeper w", "k": 4}, ["The keeper w", "-k", "4"]),
    ("continuation", {"text": "The keeper climbed"}, ["The keeper climbed"]),
    ("continuation", {"text": "The kee", "avoid": ["keeper"]}, ["The kee", "--avoid", "keeper"]),
    ("predict", {"context": "The", "prefix": "k"}, ["The", "--prefix", "k"]),
    ("complete", {"prompt": "The grey c", "avoid": ["sea"]}, ["The grey c", "--avoid", "sea"]),
    ("complete", {"prompt": "The grey", "raw": True}, ["The grey", "--raw"]),
    ("fill", {"text": "The ___ sat.", "choices": ["cat"]}, ["The ___ sat.", "--choices", "cat"]),
    ("sample", {"n": 3, "seed": 7, "top_k": 9}, ["-n", "3", "--seed", "7", "--top-k", "9"]),
    (
        "sample",
        {"n": 2, "seed": 7, "about": "A cat!"},
        ["-n", "2", "--seed", "7", "--about", "A cat!"],
    ),
    ("sources", {"text": SENTENCE}, [SENTENCE]),
    ("explain", {"text": SENTENCE, "eos": False}, [SENTENCE, "--no-eos"]),
]


@pytest.fixture(scope="module")
def described(server):
    return json.loads(server.request("GET", "/openapi.json").body)["paths"]


@pytest.mark.parametrize(("route", "arguments", "flags"), CALLS)
def test_a_route_answers_as_its_command_prints(
    server, model_file, described, route, arguments, flags
):
    results = server.results(route, **arguments)
    assert results == records(route, model_file, *flags)
    answer = described[f"/api/{route}"]["post"]["responses"]["200"]["content"]["application/json"]
    assert list(results[0]) == answer["schema"]["properties"]["results"]["items"]["required"]


def test_score_answers_as_its_command_prints(server, model_file):
    [printed] = records("score", model_file, "--base", "2", "--per-token", stdin=SENTENCE)
    assert server.results("score", text=SENTENCE, base=2, per_token=True) == [
        pytest.approx(printed)
    ]


def test_unknown_words_can_be_spelled_out(server, harbour):
    asked = {"text": "Thekeeperlitthelamp.", "spell_unknown": True}
    expected = harbour.score(**asked)
    [scored], [sentence] = (
        server.results(name, **asked) for name in ("score", "explain_sentences")
    )
    assert scored["logprob"] == pytest.approx(expected)
    assert scored["perplexity"] == pytest.approx(math.exp(-expected / scored["tokens"]))
    for tokens in server.results("explain", **asked), sentence["tokens"]:
        assert sum(each["logprob"] for each in tokens) == pytest.approx(expected)


def test_an_impossible_sentence_scores_null(server):
    [result] = server.results("score", "markup", text="now see")
    assert result["logprob"] is result["perplexity"] is None


def test_models_have_the_facts_of_info(server, model_file):
    models = json.loads(server.request("GET", "/api/models").body)["results"]
    assert [each.pop("name") for each in models] == ["harbour", "scripts", "markup"]
    assert models[:1] == records("info", model_file)
    assert (models[1]["sentences"], models[1]["bytes"]) == (12, None)


@pytest.mark.parametrize("name", [name for name in ROUTES if hasattr(ngram.Model, name)])
def test_every_python_argument_is_described(described, name):
    body = described[f"/api/{name}"]["post"]["requestBody"]["content"]["application/json"]
    in_python = set(inspect.signature(getattr(ngram.Model, name)).parameters) - {"self"}
    assert set(body["schema"]["properties"]) - {"model", "learn"} == in_python


def test_a_long_text_gets_from_a_worker_what_python_gives(server, harbour):
    text = f"{SENTENCE} " * 200 + "The k"
    assert [each["word"] for each in server.results("suggest", text=text)] == harbour.suggest(text)
    [result] = server.results("score", text=text.split())
    assert math.isclose(result["logprob"], harbour.score(text.split()))


def test_what_is_learned_lasts_for_one_request(server):
    assert server.results("suggest", text="A quokka sat. The quokk", learn=True) == [
        {"word": "quokka"}
    ]
    assert server.results("suggest", text="The quokk", learn=True) == []
    assert server.results("suggest", text="A quokka sat. The quokk") == []


def test_hints_say_what_the_text_becomes(server):
    [hints] = server.results("hints", text="The keeper w", k=2)
    assert hints["texts"] == ["The keeper was", "The keeper walked"]
    [hints] = server.results("hints", text="The keeper climbed")
    assert (len(hints["words"]), hints["texts"][0]) == (3, "The keeper climbed the")


def test_hints_and_endings_say_how_to_edit_the_text(server):
    [hints] = server.results("hints", text="The kee", after="per sat", k=1)
    edit = {"typed": "kee", "rest": "per", "text": "keeper", "space": "", "closers": ""}
    assert hints["edits"] == [edit]
    [ending] = server.results("endings", text="It rained. ", after="She sat", k=1)
    assert (ending["edit"]["text"], ending["edit"]["space"]) == (ending["added"], " ")


def test_typos_are_mended_and_listed(server):
    text = "🙂 The keeper lit the lmap."
    assert server.results("correct", text=text) == [{"text": "🙂 The keeper lit the lamp."}]
    [found] = server.results("corrections", text=text)
    assert found == {"start": 21, "end": 25, "typed": "lmap", "word": "lamp"}
    assert server.post("correct", model="harbour", text=["lmap"])[1]["options"] == ["text"]


def test_grey_text_after_an_opening_quote_begins_a_speech(server):
    [hints] = server.results("hints", text='She said, "', confidence=0.1)
    assert hints["added"].split()[0] == hints["words"][0] == "I"


def test_a_context_is_the_last_sentence_or_the_tokens_given(server, harbour):
    [typed] = server.results("explain_context", context="It was late. The zorp")
    assert (typed["earlier"], typed["unknown"]) == ("It was late. ", ["zorp"])
    assert typed["next"] == server.results("predict", context="The zorp")
    [given] = server.results("explain_context", context=["late", ".", "The"])
    assert (given["tokens"], given["text"]) == (["late", ".", "The"], "late. The")


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("The keeper walked down\nto the harbour.", 1),
        ("He looked at the boat, and\nMara looked at him. They sat", 2),
        ("it rained.\nthe cat sat.", 2),
        ("grey cat\nold keeper", 2),
    ],
)
def test_a_line_break_ends_a_sentence_only_in_a_list(server, text, sentences):
    assert len(server.results("explain_sentences", text=text)) == sentences


def test_a_long_text_is_explained_by_the_sentence(server):
    first, second = server.results("explain_sentences", text=f"It rained.\n\n{SENTENCE}")
    assert first["text"] == "It rained."
    assert second["tokens"] == server.results("explain", text=SENTENCE)


def test_notices_go_to_the_caller_and_nothing_typed_is_logged(server):
    status, content = server.post("sample", model="markup")
    assert status == 200
    assert content["notices"][0] not in server.log()
    assert server.post("sample", model="harbour", contains="xyzzy")[0] == 400
    server.results("suggest", text="xyzzy")
    server.request("GET", "/xyzzy?xyzzy")
    assert server.log().splitlines()[-1] == "Ctrl-C stops it."


@pytest.mark.parametrize(
    ("route", "arguments", "name", "told"),
    [
        ("suggest", {}, "text", "is needed"),
        ("suggest", {"text": ["a"]}, "text", "string"),
        ("suggest", {"text": "a", "k": "3"}, "k", "integer"),
        ("suggest", {"text": "a", "k": 101}, "k", "100"),
        ("suggest", {"text": "a", "kk": 1}, "kk", "use model, text, k"),
        ("score", {"text": "a" * 20_001}, "text", "20000"),
        ("score", {"text": ["a"] * 20_001}, "text", "20000"),
        ("sample", {"n": 1_001}, "n", "1000"),
        ("sample", {"min_words": 10**30}, "min_words", "1000"),
        ("sample", {"temperature": -1}, "temperature", "at least 0"),
        ("sample", {"temperature": math.nan}, "temperature", "finite"),
        ("sample", {"model": None}, "model", "harbour, scripts, markup"),
    ],
)
def test_a_bad_argument_is_named(server, route, arguments, name, told):
    status, content = server.post(route, **{"model": "harbour"} | arguments)
    assert (status, content["options"]) == (400, [name])
    assert told in content["error"]


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff", b'{"text": "\\ud800"}', b"[" * 50_000])
def test_a_body_that_is_no_json_object_is_refused(server, body):
    response = server.request("POST", "/api/suggest", body)
    assert response.status == 400
    assert b"JSON object" in response.body


def test_a_body_may_be_a_file_saved_with_a_byte_order_mark(server):
    body = '{"model": "harbour", "text": "The keep", "k": 1}'.encode("utf-8-sig")
    assert server.request("POST", "/api/suggest", body).body == b'{"results": [{"word": "keeper"}]}'
