"""The playground, in headless Chromium."""

import inspect
import re
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright

import ngram

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SCRIPTS, MARKUP = {"index": 1}, {"index": 2}
PHONE = {"width": 390, "height": 700}

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def page(browser, server):
    """Each test also shows that no script failed, and that the security policy blocked nothing."""
    faults = []
    with browser.new_context(permissions=["clipboard-read"]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        page.goto(server.address)
        expect(page.locator("#words button")).to_have_count(3)
        yield page
    assert faults == []


@pytest.fixture(scope="module")
def others(serving, tmp_path_factory):
    """A server of two models: one whose symbols are spaced in several ways, and one of names."""
    folder = tmp_path_factory.mktemp("others")
    prose = ['"I am glad."', "She was glad.--He was not.", "So--apples, pears and apples,pears."]
    prose += ["So--we went--and apples, plums fell.", "Mr. Knightley's Knightleys met Knightley."]
    ngram.train(prose * 5).save(folder / "prose.ngram")
    names = ["Amanda", "Miranda", "Marianna", "Amelia", "Melinda"]
    ngram.train(names * 3, tokenizer="chars").save(folder / "names.ngram")
    with serving(folder / "prose.ngram", folder / "names.ngram") as started:
        yield started


def settle(page):
    expect(page.locator("section:visible [aria-busy=true]:visible")).to_have_count(0)


def write(page, text):
    """Fill the draft, with the caret at any `|`, and wait for the suggestions."""
    page.fill("#draft", text.replace("|", ""))
    for _ in text.partition("|")[2]:
        page.keyboard.press("ArrowLeft")
    page.wait_for_function("() => new Promise(requestAnimationFrame)")
    expect(page.locator("#words[aria-busy=false], #endings[aria-busy=false]")).to_have_count(2)


def take(page, word):
    page.locator("#words").get_by_text(word, exact=True).click()


def hold(page, route):
    """Keep a route's requests unanswered, in the list that is returned."""
    held = []
    page.route(f"**/api/{route}", lambda call: held.append(call))
    return held


def test_writing_by_keyboard(page, harbour):
    draft, ghost = page.locator("#draft"), page.locator("#ghost")
    page.uncheck("#learn")
    draft.press_sequentially("The keeper climbed")
    grey = harbour.continuation("The keeper climbed", 0.15)
    expect(ghost).to_have_text(grey)
    page.keyboard.press("Tab")
    expect(draft).to_have_value(f"The keeper climbed{grey} ")

    draft.fill("The keeper w")
    expect(page.locator("#words button")).to_have_text(harbour.suggest("The keeper w"))
    for key in "ArrowDown", "ArrowRight", "Enter":
        page.keyboard.press(key)
    expect(draft).to_have_value("The keeper walked ")

    best = harbour.complete("The keeper walked ")[0].text
    expect(page.locator("#words button")).to_have_text(harbour.suggest("The keeper walked "))
    expect(page.locator("#endings button").first).to_have_text(best)
    for key in *["ArrowDown"] * 4, "Enter":
        page.keyboard.press(key)
    expect(draft).to_have_value(f"{best} ")

    draft.fill("The keeper climbed")
    expect(ghost).to_have_text(grey)
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.locator("#words button").first).to_be_focused()
    expect(draft).to_have_value("The keeper climbed")


@pytest.mark.parametrize(
    ("text", "word", "typed", "expected"),
    [
        ("The kee", "keeper", ", and", "The keeper, and"),
        ("The kee", "keeper", " sat", "The keeper sat"),
        ("The kee", "keeper", "sat", "The keeper sat"),
        ("The kee", "keeper", "'s\ncat", "The keeper's\ncat"),
        ("The kee", "keeper", " - a", "The keeper - a"),
        ('"The kee', "keeper", '" he', '"The keeper" he'),
        ("🙂 The kee|per walked", "keeper", " had", "🙂 The keeper had walked"),
        ("The o| keeper", "old", ", tired", "The old, tired keeper"),
        ("The keepr", "keeper", ".", "The keeper."),
    ],
)
def test_typing_goes_on_after_a_word_is_taken(page, text, word, typed, expected):
    write(page, text)
    take(page, word)
    page.keyboard.type(typed)
    expect(page.locator("#draft")).to_have_value(expected)


def test_a_sentence_is_set_apart_from_what_follows(page, harbour):
    page.uncheck("#learn")
    write(page, "It rained. |She sat")
    page.locator("#endings button").first.click()
    expected = f"{harbour.complete('It rained. ')[0].text} She sat"
    expect(page.locator("#draft")).to_have_value(expected)


def test_after_the_grey_text_come_the_next_words(page, harbour):
    page.uncheck("#learn")
    write(page, "The keeper l")
    page.keyboard.press("Tab")
    expect(page.locator("#draft")).to_have_value("The keeper looked at the ")
    expect(page.locator("#words button")).to_have_text(harbour.suggest("The keeper looked at the "))
    page.reload()
    expect(page.locator("#draft")).to_have_value("The keeper looked at the ")


def test_undo_takes_back_the_suggestion_alone(page):
    page.keyboard.type("The keeper l")
    expect(page.locator("#ghost")).to_contain_text("ooked")
    page.keyboard.press("Tab")
    page.keyboard.type("s")
    page.keyboard.press("Control+z")
    page.keyboard.press("Control+z")
    page.keyboard.type("it")
    expect(page.locator("#draft")).to_have_value("The keeper lit")


def test_typing_on_a_button_goes_to_the_draft(page):
    write(page, "The keeper w")
    page.keyboard.press("ArrowDown")
    page.keyboard.type("ent")
    page.keyboard.press("ArrowDown")
    page.keyboard.type(" out")
    page.uncheck("#learn")
    page.keyboard.type("side")
    expect(page.locator("#draft")).to_have_value("The keeper went outside")


def test_a_second_tab_takes_nothing_unseen(page):
    write(page, "The keeper l")
    held = hold(page, "hints")
    page.keyboard.press("Tab")
    with page.expect_request_finished(lambda request: request.url.endswith("hints")):
        page.keyboard.press("Tab")
        page.wait_for_timeout(50)
        held[0].continue_()
    settle(page)
    page.keyboard.type(" sky")
    expect(page.locator("#draft")).to_have_value("The keeper looked at the sky")


def test_nothing_is_offered_over_a_selection(page):
    write(page, "The keeper l")
    box = page.locator("#typed").bounding_box()
    page.mouse.move(box["x"] + box["width"] + 5, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(5, box["y"] + 10, steps=3)
    page.mouse.up()
    expect(page.locator("#ghost")).to_be_empty()
    expect(page.locator("#write .choice")).to_have_count(0)
    page.keyboard.press("Tab")
    expect(page.locator("#draft")).to_have_value("The keeper l")


def test_taking_a_word_ends_a_composition(page):
    method = page.context.new_cdp_session(page)

    def compose(text):
        place = {"selectionStart": len(text), "selectionEnd": len(text)}
        method.send("Input.imeSetComposition", {"text": text} | place)

    write(page, "The ")
    compose("kee")
    take(page, "keeper")
    expect(page.locator("#draft")).to_have_value("The keeper ")
    compose("w")
    expect(page.locator("#draft")).to_have_value("The keeper w")
    take(page, "walked")
    expect(page.locator("#draft")).to_have_value("The keeper walked ")
    compose(",")
    method.send("Input.insertText", {"text": ","})
    expect(page.locator("#draft")).to_have_value("The keeper walked,")


def test_a_choice_from_a_stale_answer_waits_for_the_next(page):
    write(page, "The keeper w")
    held = hold(page, "hints")
    page.keyboard.type("a")
    take(page, "walked")
    expect(page.locator("#draft")).to_have_value("The keeper wa")
    held[0].continue_()
    expect(page.locator("#draft")).to_have_value("The keeper walked ")


def test_corrections_are_shown_and_never_made_unasked(page):
    draft, text = page.locator("#draft"), "🙂 The keper walked down to the harbuor and"
    page.keyboard.insert_text(text)
    expect(page.locator("#typed u")).to_have_text(["keper", "harbuor"])
    expect(draft).to_have_value(text)
    page.get_by_label("Change keper to keeper").click()
    page.keyboard.type(",")
    expect(draft).to_have_value("🙂 The keeper walked down to the harbuor and,")
    page.keyboard.press("Control+z")
    page.keyboard.press("Control+z")
    expect(draft).to_have_value(text)
    expect(page.locator("#corrections button")).to_have_count(2)
    page.uncheck("#check")
    expect(page.locator("#typed u, #corrections button")).to_have_count(0)


def test_the_endings_know_a_learned_name(page):
    write(page, "Then Priyanka sat down. Later Priy")
    expect(page.locator("#endings button").first).to_contain_text("Later Priyanka")


def test_the_suggestions_stay_in_view_under_a_long_text(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    write(page, "The keeper walked down to the harbour. " * 40 + "The keeper l")
    for part in "#ghost", "#words", "#endings", ".settings":
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)


def test_on_a_phone_words_are_whole_and_a_tap_takes_the_grey_text(page, others):
    page.set_viewport_size(PHONE)
    page.goto(others.address)
    write(page, "Mr. Kni")
    is_cut = "all => all.map(each => each.scrollWidth > each.clientWidth)"
    assert page.locator("#words button").evaluate_all(is_cut) == [False] * 3
    expect(page.locator("#ghost")).to_contain_text("ghtley")
    grey = page.text_content("#ghost")
    page.click("#ghost")
    expect(page.locator("#draft")).to_have_value(f"Mr. Kni{grey} ")


def test_the_draft_the_model_and_the_view_outlast_leaving(page):
    page.select_option("#model", **SCRIPTS)
    page.fill("#draft", "灰猫")
    page.click("#tab-inside")
    page.click("[href='openapi.json']")
    page.go_back()
    expect(page.locator("#facts")).to_be_visible()
    page.go_back()
    page.reload()
    expect(page.locator("#draft")).to_be_visible()
    expect(page.locator("#draft")).to_have_value("灰猫")
    expect(page.locator("#model")).to_have_value("scripts")


def test_a_hung_server_is_reported_and_so_is_its_return(page):
    page.clock.install()
    page.route("**/api/*", lambda call: None)
    page.fill("#draft", "The keeper w")
    page.clock.fast_forward(3_000)
    expect(page.locator("#start-error")).to_contain_text("does not answer")
    expect(page.locator("#write .choice")).to_have_count(0)
    page.unroute("**/api/*")
    expect(page.locator("#start-error")).to_be_empty()
    expect(page.locator("#words button").first).to_have_text("was")


def test_it_follows_a_restart_with_other_models_or_a_token(page, others, guarded):
    def answer_from(server):
        def forward(call):
            route = call.request.url.partition("/api/")[2]
            headers = {k: v for k, v in call.request.headers.items() if k == "authorization"}
            body = call.request.post_data_buffer
            reply = server.request(call.request.method, f"/api/{route}", body, **headers)
            call.fulfill(status=reply.status, body=reply.body)

        page.route("**/api/*", forward)

    answer_from(others)
    page.fill("#draft", "Mr. Kni")
    expect(page.locator("#model")).to_have_value("prose")
    expect(page.locator("#ghost")).to_contain_text("ghtley")
    answer_from(guarded)
    page.fill("#draft", "The keeper w")
    page.fill("[name=token]", "sesame")
    page.keyboard.press("Enter")
    expect(page.locator("#words button").first).to_have_text("was")
    expect(page.locator("#draft")).to_have_value("The keeper w")
    page.unroute_all(behavior="ignoreErrors")


def test_results_go_with_their_model_and_with_a_refusal(page):
    page.click("#tab-generate")
    page.fill("#fill [name=text]", "🙂 He was ___ a ___ man.")
    page.fill("#fill [name=choices]", "was")
    page.keyboard.press("Enter")
    expect(page.locator("#fillings mark")).to_have_text(["was", "was"])
    held = hold(page, "fill")
    page.select_option("#model", **SCRIPTS)
    expect(page.locator("#fillings li")).to_have_count(0)
    expect(page.locator("#samples li")).to_have_count(5)
    assert held[0].request.post_data_json["model"] == "scripts"
    held[0].fulfill(json={"results": []})
    expect(page.locator("#no-fillings")).to_be_visible()

    page.set_viewport_size({"width": 390, "height": 400})
    page.get_by_text("Words and length").click()
    page.get_by_text("How it draws").click()
    page.fill("[name=contains]", "xyzzy")
    page.click("#sample .primary")
    expect(page.locator("#sample .error")).to_be_in_viewport()
    expect(page.locator("#samples li")).to_have_count(0)


def test_messages_are_in_the_terms_of_the_page(page):
    refusal = {"error": "this prompt cannot be completed; try raw=True", "options": ["raw"]}
    page.route("**/api/endings", lambda call: call.fulfill(status=400, json=refusal))
    write(page, "The")
    expect(page.locator("#endings-error")).to_have_text("this prompt cannot be completed")
    page.click("#tab-generate")
    page.fill("[name=about]", "xyzzy")
    page.keyboard.press("Enter")
    expect(page.locator("#sample-notices")).to_contain_text("no word of “In reply to”")


def test_a_model_that_can_only_score(page):
    refusal = {"error": "h.probing can only score", "options": []}
    others = re.compile("/api/(?!models|explain_sentences)")
    page.route(others, lambda call: call.fulfill(status=400, json=refusal))
    page.reload()
    for view in "write", "generate", "inside":
        page.click(f"#tab-{view}")
        note = page.locator(".error:visible")
        expect(note).to_have_text([refusal["error"]])
        # A message may begin with a file's name, whose letter case must be shown as it is.
        transform = "note => getComputedStyle(note, '::first-letter').textTransform"
        assert note.evaluate(transform) == "none"
    page.click("#tab-score")
    page.locator(".pane textarea").first.fill("The keeper")
    page.locator(".pane .token").first.hover()
    expect(page.locator("#detail dt")).to_have_text(["probability", "surprise", "matched"])


def test_tokens_are_passed_as_tokens_and_shown_as_written(page, others):
    def choose(name):
        settle(page)
        page.locator("#next").get_by_text(name, exact=True).first.click(force=True)

    page.goto(f"{others.address}#inside")
    field, context = page.locator("[name=context]"), page.locator("#context .token")
    choose('"')
    choose("I")
    expect(context).to_have_text(["(start)", '"', "I"])
    expect(field).to_have_value('"I')

    field.fill("So. She was glad.")
    expect(context.last).to_have_text(".")
    choose("(end)")
    choose("--")
    expect(page.locator("#next bdi").first).to_have_text("He")
    expect(field).to_have_value("So. She was glad.--")

    field.fill("It was late. She yodelled")
    expect(context).to_have_text(["(start)", "She", "yodelled"])
    expect(page.locator("#context .unknown")).to_have_text("yodelled")

    page.click("#tab-score")
    page.locator(".pane textarea").first.fill("apples,pears")
    expect(page.locator(".tokens").first).to_have_text("apples,pears (end)")


def test_a_model_of_names_opens_on_examples_of_letters(page, others):
    page.goto(others.address)
    page.select_option("#model", "names")
    page.click("#tab-score")
    first, second = page.locator(".pane textarea").all()
    expect(second).not_to_have_value("")
    assert first.input_value() != second.input_value()
    assert sorted(first.input_value()) == sorted(second.input_value())
    page.click("#tab-generate")
    expect(page.locator("#fill [name=text]")).to_have_value(re.compile("^[A-Za-z]+___[a-z]+$"))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_faint_text_has_enough_contrast(page, scheme):
    def luminance(selector, name):
        colour = page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{name}")
        shares = [int(part) / 255 for part in re.findall(r"\d+", colour)]
        linear = [x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in shares]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    page.emulate_media(color_scheme=scheme)
    write(page, "The keeper l")
    for text, ground in ("#tab-score", "nav"), ("#endings span", "html"), ("#ghost", ".sheet"):
        ratio = luminance(text, "color") / luminance(ground, "backgroundColor")
        assert max(ratio, 1 / ratio) >= 4.5, text


def test_a_late_answer_replaces_no_newer_one(page, harbour):
    held, words = [], page.locator("#words button")
    before = words.all_text_contents()

    def hold_the_first(route):
        if route.request.post_data_json["text"] == "The b":
            held.append(route)
        else:
            route.continue_()

    page.route("**/api/hints", hold_the_first)
    page.fill("#draft", "The b")
    assert words.all_text_contents() == before  # nothing is blanked meanwhile
    page.fill("#draft", "The keeper w")
    expect(words).to_have_text(harbour.suggest("The keeper w"))
    with page.expect_request_finished(lambda request: request == held[0].request):
        held[0].continue_()
    page.wait_for_timeout(100)
    assert words.all_text_contents() == harbour.suggest("The keeper w")


def test_it_learns_in_one_tab_alone(page):
    page.fill("#draft", "A quokka sat. The quo")
    expect(page.locator("#words button").first).to_have_text("quokka")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("#words button")).to_have_count(3)
    write(other, "The quo")
    assert "quokka" not in other.locator("#words button").all_text_contents()


def test_scoring(page, harbour):
    text = "The keeper yodelled."
    page.focus("#tab-write")
    page.keyboard.press("ArrowRight")
    first, second = page.locator(".pane").all()
    expect(second.locator(".token").first).to_be_visible()
    first.locator("textarea").fill(text)
    expect(first.locator(".token")).to_have_text(["The", "keeper", "yodelled", ".", "(end)"])
    expect(first.locator(".figures")).to_contain_text(f"{harbour.evaluate([text]).perplexity:,.1f}")
    expect(first.locator(".token.unknown")).to_have_class(re.compile("s[45]"))
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#detail dd").first).to_have_text(f"{harbour.prob('keeper', 'The'):.1%}")
    expect(page.locator("#detail bdi")).to_have_text([word for word, _ in harbour.predict("The")])
    first.locator(".token.unknown").hover()
    expect(page.locator("#detail dd").last).to_have_text("unknown")

    page.get_by_text("Two models").click()
    expect(page.locator(".pane h2")).to_have_text(["harbour", "scripts"])
    assert (
        first.locator(".figures").bounding_box()["y"] < first.locator(".tokens").bounding_box()["y"]
    )
    expect(second.locator(".token.unknown")).to_have_text(["The", "keeper", "yodelled"])
    first.locator("textarea").fill("a" * 20_001)
    expect(first.locator(".error")).to_contain_text("20000 characters")


def test_generating(page, harbour):
    page.click("#tab-generate")
    fields = page.locator("#sample [name]").evaluate_all("all => all.map(each => each.name)")
    assert {"self", *fields} == set(inspect.signature(ngram.Model.sample).parameters)
    page.fill("[name=seed]", "3")
    page.keyboard.press("Enter")
    expected = harbour.sample(5, seed=3)
    expect(page.locator("#samples li")).to_have_text(expected)
    for line, text in zip(page.locator("#samples li").all(), expected, strict=True):
        shown = "\n".join(f"↳ {source}" for source in harbour.sources(text))
        expect(line).to_have_attribute("data-sources", shown)
    page.click("#copy")
    assert page.evaluate("navigator.clipboard.readText()").splitlines() == expected

    page.get_by_text("How it draws").click()
    page.fill("[name=top_p]", "3")
    page.keyboard.press("Enter")
    expect(page.locator("label:has([name=top_p]) + .error")).to_contain_text("“Top p” must be")

    page.fill("#fill [name=text]", "The grey ___ sat down.")
    page.fill("#fill [name=choices]", "boat, cat")
    page.keyboard.press("Enter")
    expect(page.locator("#fillings mark")).to_have_text(["cat", "boat"])


def test_looking_inside(page, harbour):
    page.click("#tab-inside")
    expect(page.locator("#facts")).to_contain_text(f"Vocabulary{len(harbour.vocabulary)}")
    page.fill("[name=context]", "The keeper")
    word, probability = harbour.predict("The keeper")[0]
    expect(page.locator("#next .row").first).to_have_text(f"{word}{probability:.1%}")
    page.locator("#next .row").first.press("Enter")
    expect(page.locator("[name=context]")).to_have_value(f"The keeper {word}")


def test_markup_stays_text(page):
    page.select_option("#model", **MARKUP)
    page.fill("#draft", "<script>alert(1)</script>\nsee ")
    shown = {"write": "#endings", "score": ".tokens", "generate": "#samples", "inside": "#next"}
    for view, part in shown.items():
        page.click(f"#tab-{view}")
        if view == "inside":
            page.fill("[name=context]", "see")
        expect(page.locator(part).first).to_contain_text("<img/src=x")
    assert page.locator("main :is(img, b, script)").count() == 0


def test_other_scripts_on_a_dark_phone(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", "rgb(18, 22, 22)")
    page.select_option("#model", **SCRIPTS)
    page.fill("#draft", "החתול ישן על הס")
    expect(page.locator("#ghost")).to_contain_text("פסל")
    assert page.locator("#ghost").bounding_box()["x"] < page.locator("#typed").bounding_box()["x"]
    page.fill("#draft", "灰猫在长")
    page.locator("#words button", has_text="椅").click()
    expect(page.locator("#draft")).to_have_value("灰猫在长椅")
    for view in "write", "score", "generate", "inside":
        page.click(f"#tab-{view}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_it_asks_for_the_token(page, guarded):
    page.goto(guarded.address)
    page.fill("[name=token]", "wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#start-error")).to_contain_text("not this server’s token")
    page.fill("[name=token]", "sesame")
    page.keyboard.press("Enter")
    expect(page.locator("#words button")).to_have_count(3)


def test_the_manuals_example_works_from_another_origin(page, serving, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/guide/server.md").read_text("utf-8")
    [example] = re.findall(r"(?s)```html\n(.*?)```", manual)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as site:
        origin = f"http://127.0.0.1:{site.server_port}"
        Thread(target=site.serve_forever, daemon=True).start()
        with serving("--allow-origin", origin) as server:
            example = example.replace("http://127.0.0.1:8000/", server.address)
            (tmp_path / "index.html").write_text(example, "utf-8")
            page.goto(origin)
            page.fill("input", "The keeper w")
            expect(page.locator("output")).to_have_text("was · walked · watched")
        site.shutdown()


def test_the_two_example_texts_differ_even_if_short(page):
    page.route("**/api/complete", lambda call: call.fulfill(json={"results": [{"text": "I see."}]}))
    page.click("#tab-score")
    expect(page.locator(".pane textarea").last).to_have_value("see I.")
