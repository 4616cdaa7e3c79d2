"""Handling the page, on made-up labels."""

from urllib.parse import urlsplit

import pytest
from msgspec import structs
from playwright.sync_api import expect

from physiostream.stream.messages.records import Atom, Evidence
from physiostream.web.monitor.server import serve
from support.beds import row_of, wait_for_ink
from support.records import Publisher, label

pytestmark = pytest.mark.browser

BED = "#stream=bed-1&task=sleep"
MARKUP = '<img src=x onerror="alert(1)">&#/?'


def names(page):
    return page.locator("#rows .name")


def test_overview_follows_labels_with_trouble_first(page, publisher, url):
    page.goto(url)
    expect(page.locator("#no-rows")).to_contain_text("No labels yet")
    publisher.labels([label("bed-1"), label("bed-2", state="flat")])
    publisher.labels([label("bed-3", state="REM")], age=600)
    expect(page.locator("#rows .row")).to_contain_text(
        ["bed-2sleep—Flat", "bed-3sleep—Silent10 min", "bed-1sleepN290%Good"]
    )
    publisher.labels([label("bed-2", 1, "W")])
    expect(names(page)).to_have_text(["bed-3", "bed-1", "bed-2"])
    page.get_by_role("button", name="Silent").click()
    expect(names(page)).to_have_text(["bed-3"])


def test_search_finds_exactly_what_the_screen_says_and_outlasts_a_reload(page, publisher, url):
    beds = {"bed-1": "W", "bed-10": "N2", "ward-w": "flat"}
    publisher.labels(label(name, state=state) for name, state in beds.items())
    alarms = {"bed-11": "seizure", "bed-12": "background"}
    publisher.labels(label(name, state=state, task="seizure") for name, state in alarms.items())
    page.goto(url)
    for words, found in {
        "seizure": ["bed-11"],
        "bed-1": ["bed-1"],
        "Bad signal": ["ward-w"],
        "W": ["bed-1"],
        "task:seizure": ["bed-11", "bed-12"],
        "ed-1 good sleep": ["bed-1", "bed-10"],
    }.items():
        page.get_by_label("Search").fill(words)
        expect(names(page)).to_have_text(found)
    page.get_by_role("button", name="Good").click()
    page.reload()
    expect(names(page)).to_have_text(["bed-1", "bed-10"])
    expect(page.get_by_role("button", name="Good")).to_have_attribute("aria-pressed", "true")


def test_ten_thousand_streams_are_reached_by_keys_with_few_elements(page, publisher, url):
    publisher.labels(label(f"bed-{number}") for number in range(10_000))
    page.goto(url)
    expect(page.locator("[data-count=all] b")).to_have_text("10,000")
    focused = page.locator(".row:focus .name")
    for _ in range(90):
        page.keyboard.press("ArrowDown")
    expect(focused).to_have_text("bed-89")
    expect(focused).to_be_in_viewport()
    page.keyboard.press("End")
    expect(focused).to_have_text("bed-9999")
    assert page.locator("#rows .row").count() < 100
    publisher.labels([label("bed-9999", 1, "flat")])
    expect(page.locator(".row:focus")).to_contain_text("Flat")


def test_rows_stay_under_the_pointer_and_an_alarm_still_shows(page, publisher, url):
    publisher.labels(
        label(f"bed-{number}", task="seizure", state="background") for number in range(5)
    )
    page.goto(url)
    row_of(page, "bed-1").hover()
    publisher.labels([label("bed-4", 1, "seizure", task="seizure")])
    expect(page.locator("#alarms")).to_have_text("Alarm:bed-4")
    expect(row_of(page, "bed-4")).to_contain_text("seizure90%")
    expect(page.locator(".row:hover .name")).to_have_text("bed-1")
    page.mouse.move(0, 0)
    expect(names(page).first).to_have_text("bed-4")


def test_on_a_phone_no_name_or_label_is_cut(page, publisher, url):
    page.set_viewport_size({"width": 390, "height": 800})
    publisher.labels([label("icu-north-bed-11", state="background", task="seizure")])
    publisher.labels([label("icu-north-bed-12", state="downstairs", task="activity")])
    page.goto(url)
    expect(names(page)).to_have_count(2)
    cut = (
        "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).map((e) => e.outerHTML)"
    )
    assert page.locator("#rows .row > *, html").evaluate_all(cut) == []
    names(page).first.click()
    expect(page.locator("#bouts button")).to_be_visible()
    assert page.locator("html").evaluate_all(cut) == []


def test_silent_streams_page_shows_no_current_label(page, publisher, url):
    publisher.labels([label()], age=600)
    page.goto(url + BED)
    expect(page.locator("#current")).to_have_text("silent for 10 minSilent")
    expect(page.locator("#withheld")).to_contain_text("No current label")
    expect(page.locator("#probabilities")).to_be_empty()


def test_a_shaky_click_on_a_short_bar_holds_its_window_through_a_reload(page, publisher, url):
    states = ["still"] * 40 + ["walking"] + ["still"] * 39
    publisher.labels(label("bed-1", n, state, task="activity") for n, state in enumerate(states))
    page.goto(url + "#stream=bed-1&task=activity&span=Infinity")
    expect(page.locator("#bouts button")).to_have_count(3)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    onset, duration, *_ = download.value.path().read_text().splitlines()[2].split("\t")
    page.locator("#timeline").scroll_into_view_if_needed()
    box = page.locator("#timeline .u-over").bounding_box()
    for share in (0.15, 0.75):
        page.keyboard.press("Escape")
        expect(page.locator("#window-name")).not_to_have_text("Window 40")
        x = box["x"] + box["width"] * (float(onset) + share * float(duration)) / (81 * 1.28)
        page.mouse.move(x, box["y"] + 20)
        page.mouse.down()
        page.mouse.move(x + 1, box["y"] + 21)
        page.mouse.up()
        expect(page.locator("#window-name")).to_have_text("Window 40")
    page.reload()
    expect(page.locator("#probabilities .chosen")).to_have_text("walking90%")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#window-name")).to_have_text("Window 41")


def test_all_shows_a_short_seizure_in_a_whole_day(kafka, page, url):
    start = 1_782_900_000
    states = ("seizure" if 1000 <= n < 1004 else "background" for n in range(86_400))
    labels = (
        label("bed-1", n, each, task="seizure", time=start + n + 4) for n, each in enumerate(states)
    )
    Publisher(kafka, **{"compression.type": "zstd"}).labels(labels)
    page.goto(url + "#stream=bed-1&task=seizure&span=Infinity")
    expect(page.locator("#bouts button").last).to_contain_text("23:43:19")
    wait_for_ink(page, "timeline", "red - data[at + 2] > 120")
    expect(page.locator("#stream-facts")).to_contain_text("1 Jul 2026, 11:00:00 GMT+1")
    expect(page.locator("#summary")).to_contain_text("seizure bouts1")
    page.get_by_role("button", name="seizure 11:16:40 \N{EN DASH} 11:16:44 0:00:04").click()
    expect(page.locator("#window-name")).to_have_text("Window 1000")


def test_a_window_that_cannot_be_corrected_does_not_invite_it(page, publisher, url):
    publisher.labels([label(window=0)], age=3700)
    publisher.labels([label(window=1, state="flat"), label(window=2)])
    for window, why in ((0, "over an hour old"), (1, "never read"), (2, "Choose the true")):
        page.goto(f"{url}{BED}&window={window}")
        expect(page.locator("#outcome")).to_contain_text(why)
        expect(page.get_by_role("button", name="N3", exact=True)).to_have_count(int(window == 2))


def test_names_are_shown_as_text_also_for_a_task_of_ones_own(page, publisher, url):
    evidence = Evidence({MARKUP: 1.0}, [Atom(1.0, MARKUP, MARKUP)])
    own = {"label": MARKUP, "probabilities": {MARKUP: 0.9, "b": 0.1}, "task": "mine"}
    made = (label(MARKUP, n, recording=MARKUP, evidence=evidence, model=MARKUP) for n in range(3))
    publisher.labels(structs.replace(each, **own) for each in made)
    page.goto(url)
    names(page).click()
    for part in ("h1", "#stream-facts", "#evidence", "#model", "#bouts", "#recordings", "#summary"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("#bouts")).to_contain_text("0:01:30")
    expect(page.locator("main img")).to_have_count(0)


def test_page_hides_labels_while_the_server_is_away_and_reconnects(kafka, page, publisher):
    publisher.labels([label()])
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with serve(kafka) as url:
        page.goto(url)
        expect(page.locator("#rows .chip")).to_be_visible()
    expect(page.locator("#connection")).to_have_text("Reconnecting")
    expect(page.locator("#rows .chip")).to_be_hidden()
    publisher.labels([label(window=1, state="REM")])
    with serve(kafka, port=urlsplit(url).port):
        expect(page.locator("#rows .chip")).to_have_text("REM")
    assert all(address.startswith(url) for address in asked)


def test_token_is_asked_for_or_taken_from_the_address(kafka, page, publisher):
    token = "a-token+for-this-test"
    publisher.labels([label()])
    with serve(kafka, token=token) as url:
        page.goto(url)
        for typed, answer in (
            ("wrong", "is wrong"),
            (f"{token}\N{HORIZONTAL ELLIPSIS}", "damaged"),
        ):
            page.get_by_label("needs its token").fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator("#banner")).to_contain_text(answer)
        page.get_by_label("needs its token").fill(f" {token} ")
        page.keyboard.press("Enter")
        expect(names(page)).to_have_text(["bed-1"])
        page.evaluate("sessionStorage.clear()")
        page.goto(f"{url}#token={token}%20&stream=bed-1&task=sleep")
        expect(page.locator("#window-name")).to_have_text("Window 0")
        assert "token" not in page.url
