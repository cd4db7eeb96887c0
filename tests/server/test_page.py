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


def test_writing_by_keyboard(page, harbour):
    draft, ghost = page.locator("#draft"), page.locator("#ghost")
    page.uncheck("#learn")
    draft.press_sequentially("The keeper climbed")
    grey = harbour.continuation("The keeper climbed", 0.15)
    expect(ghost).to_have_text(grey)
    page.keyboard.press("Tab")
    expect(draft).to_have_value(f"The keeper climbed{grey}")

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
    expect(draft).to_have_value(best)

    draft.fill("The keeper climbed")
    expect(ghost).to_have_text(grey)
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.locator("#words button").first).to_be_focused()
    expect(draft).to_have_value("The keeper climbed")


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
    expect(page.locator("#words button")).to_have_text(["quokka"])
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("#words button")).to_have_count(3)
    other.fill("#draft", "The quo")
    expect(other.locator("#words button")).to_have_count(0)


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
