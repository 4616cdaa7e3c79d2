from urllib.parse import urlsplit

import pytest
from msgspec import structs
from playwright.sync_api import expect

from physiostream.replay.simulator import simulate
from physiostream.stream.messages.records import Atom, Evidence
from physiostream.web.monitor.server import serve
from support.browser import chromium, tab
from support.processes import worker
from support.records import TASKS, Publisher, eeg, label, tone

pytestmark = pytest.mark.browser

BED = "#stream=bed-1&task=sleep"
MARKUP = '<img src=x onerror="alert(1)">&#/?'


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with tab(browser) as opened:
        yield opened


@pytest.fixture
def publisher(kafka):
    return Publisher(kafka)


@pytest.fixture
def url(kafka):
    with serve(kafka) as address:
        yield address


def wait_for_ink(page, chart):
    """Wait until a chart has saturated pixels, which its axes and grid never have."""
    script = """(canvas) => new Promise((done, fail) => {
        setTimeout(() => fail(new Error("the chart stayed blank")), 20000);
        const look = () => {
            const pen = canvas.getContext("2d");
            const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
            const inked = data.some((red, at) =>
                at % 4 == 0 && data[at + 3] > 200 && data[at + 2] - red > 80);
            inked ? done() : setTimeout(look, 100);
        };
        look();
    })"""
    page.locator(f"#{chart} canvas").evaluate(script)


def test_overview_follows_labels_with_trouble_first(page, publisher, url):
    page.goto(url)
    expect(page.locator("#no-rows")).to_contain_text("No labels yet")
    publisher.labels([label("bed-1"), label("bed-2", state="flat")])
    publisher.labels([label("bed-3", state="REM")], age=600)
    rows = page.locator("#rows .row")
    expect(rows).to_contain_text(
        ["bed-2sleep—Flat", "bed-3sleep—Stale10 min", "bed-1sleepN290%Good"]
    )
    publisher.labels([label("bed-2", 1, "W")])
    expect(rows.locator(".name")).to_have_text(["bed-3", "bed-1", "bed-2"])
    page.get_by_role("button", name="Stale").click()
    expect(rows.locator(".name")).to_have_text(["bed-3"])


def test_ten_thousand_streams_scroll_and_search_with_few_elements(page, publisher, url):
    publisher.labels(label(f"bed-{number}") for number in range(10_000))
    page.goto(url)
    expect(page.locator("[data-count=all] b")).to_have_text("10,000")
    page.locator("#scroller").evaluate("(list) => list.scrollTo(0, list.scrollHeight)")
    expect(page.get_by_text("bed-9999")).to_be_in_viewport()
    assert page.locator("#rows .row").count() < 100
    page.get_by_label("Search").fill("bed-4321")
    expect(page.locator("#rows .name")).to_have_text(["bed-4321"])
    expect(page.get_by_text("bed-4321")).to_be_in_viewport()


def test_stream_page_shows_signal_hypnogram_and_evidence(page, publisher, url):
    evidence = Evidence({"W": 0.91, "N2": 0.25}, [Atom(0.5, "N2", "night 7, window 3")])
    publisher.put("eeg", "bed-1", eeg(tone(12, 60)))
    publisher.labels([label(), label(window=1, evidence=evidence)])
    page.goto(url)
    page.get_by_text("bed-1").click()
    expect(page.locator("#probabilities .chosen")).to_have_text("N290%")
    expect(page.locator("#evidence")).to_contain_text("W0.91N20.25")
    expect(page.locator("#evidence .atom")).to_have_text("N2night 7, window 30.500")
    for chart in ("trace", "timeline", "spectrogram"):
        wait_for_ink(page, chart)
    publisher.labels([label(window=2, state="noisy")])
    expect(page.locator("#current-label")).to_have_text("Noisy")
    expect(page.locator("#withheld")).to_contain_text("No label")
    expect(page.locator("#probabilities")).to_be_empty()


def test_silent_streams_page_shows_no_current_label(page, publisher, url):
    publisher.labels([label()], age=600)
    page.goto(url + BED)
    expect(page.locator("#current")).to_have_text("silent for 10 minStale")
    expect(page.locator("#withheld")).to_contain_text("No current label")
    expect(page.locator("#probabilities")).to_be_empty()


def test_click_corrects_the_chosen_window_and_undo_takes_it_back(page, publisher, url):
    publisher.labels(label(window=number) for number in range(21))
    page.goto(url + BED)
    expect(page.locator("#window-name")).to_have_text("Window 20")
    page.locator("#timeline .u-over").click()
    expect(page.locator("#window-name")).to_have_text("Window 10")
    publisher.labels([label(window=21, state="W")])
    expect(page.locator("#current-label")).to_have_text("W")
    page.get_by_role("button", name="N3").click()
    expect(page.locator("#outcome")).to_contain_text("Correction sent: N3")
    view = page.request.get(f"{url}api/stream?{BED[1:]}").json()
    assert view["corrected"] == [[10, "N3"]]
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#outcome")).to_contain_text("Choose the true label")
    page.keyboard.press("Escape")
    expect(page.locator("#window-name")).to_have_text("Window 21")


def test_worker_applies_a_click_and_says_why_it_rejects_another(kafka, page, publisher, url):
    task = TASKS["sleep"]
    night = simulate(task).chunks(task, seconds=30, recording="night")
    flat = structs.replace(next(night), data=bytes(4 * task.window))
    with worker(kafka, "--evidence"):
        publisher.put("eeg", "bed-1", flat, next(night))
        page.goto(url + BED)
        expect(page.locator("#window-name")).to_have_text("Window 1")
        expect(page.locator("#evidence .atom").first).to_be_visible()
        page.get_by_role("button", name="Hold this window").click()
        page.get_by_role("button", name="N3").click()
        expect(page.locator("#outcome")).to_contain_text("Correction sent: N3")

        page.keyboard.press("ArrowLeft")
        expect(page.locator("#withheld")).to_contain_text("flat line")
        page.get_by_role("button", name="N3").click()
        expect(page.locator("#outcome")).to_contain_text("Rejected: window bed-1/night/sleep/0")

        publisher.put("eeg", "bed-1", next(night))
        page.get_by_role("button", name="Live").click()
        expect(page.locator("#model")).to_contain_text("corrections")


def test_names_are_shown_as_text(page, publisher, url):
    evidence = Evidence({MARKUP: 1.0}, [Atom(1.0, MARKUP, MARKUP)])
    publisher.labels([label(MARKUP, recording=MARKUP, evidence=evidence, model=MARKUP)])
    publisher.put("eeg", MARKUP, eeg(tone(5, 30), channels=[MARKUP], recording=MARKUP))
    page.goto(url)
    page.get_by_text(MARKUP).click()
    for part in ("h1", "#stream-facts", "#evidence", "#model", "#trace-legend"):
        expect(page.locator(part)).to_contain_text(MARKUP)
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
        expect(page.locator("#connection")).to_have_text("Live")
    assert all(address.startswith(url) for address in asked)


def test_token_is_asked_for_or_taken_from_the_address(kafka, page, publisher):
    token = "a-token-for-this-test"
    publisher.labels([label()])
    with serve(kafka, token=token) as url:
        page.goto(url)
        page.get_by_label("needs its token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#banner")).to_have_text("That token is wrong.")
        page.goto(f"{url}#token={token}")
        expect(page.get_by_text("bed-1")).to_be_visible()
        assert token not in page.url


def test_a_seizure_shows_every_channel_and_names_those_that_have_it(page, publisher, url):
    names = [f"E{number}" for number in range(40)]
    publisher.put("eeg", "bed-1", eeg([tone(3, 10)] * 40, channels=names, tasks=["seizure"]))
    publisher.labels([label(state="seizure", task="seizure", channels=["E3", "E1"])])
    page.goto(url + "#stream=bed-1&task=seizure")
    expect(page.locator("#window-facts")).to_contain_text("seen on E3, E1")
    expect(page.locator("#trace-legend")).to_contain_text("apart")
    wait_for_ink(page, "trace")
