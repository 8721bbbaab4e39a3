"""The labelling page in Chromium, against the real command, on synthetic tickets."""

import json
import re
import resource

import pytest
from playwright.sync_api import expect

from tests.browser import NARROW, WIDE
from tests.labelling import WORDS, Person, Server, read_csv, tickets
from tests.synthetic import read

pytestmark = pytest.mark.browser
expect.set_options(timeout=20_000)

MARKUP = "<img src=x onerror=document.title=1><b>bold</b>"
ODD = [
    ("markup", f"=oddity {MARKUP}"),
    ("korean", "oddity 카드가 아직 도착하지 않았어요"),
    ("arabic", "لم تصل بطاقتي بعد، ماذا أفعل؟ oddity"),
    ("long", "oddity " + "x" * 300 + "\nA line of a long letter." * 400),
]


@pytest.fixture
def serve(chromium, tmp_path):
    servers = []

    def start(*flags, **options):
        servers.append(Server(tmp_path, *flags, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="module")
def running(chromium, tmp_path_factory):
    """One server for the tests that can start from any labels."""
    server = Server(tmp_path_factory.mktemp("tickets"), labelled=12)
    yield server
    server.kill()


@pytest.fixture
def person(tab, running):
    return Person(tab, running).open("label")


@pytest.fixture
def window(chromium):
    """For several tabs, and for requests that fail, which Chromium logs as errors."""
    context, errors = chromium.new_context(viewport={"width": WIDE, "height": 900}), []
    context.on("weberror", lambda error: errors.append(str(error.error)))
    yield context
    context.close()
    assert errors == []


def test_one_key_labels_and_undo_takes_back(person, running):
    before = running.labels()
    accepted, suggestion = person.document(), person.page.locator(".suggested .name").inner_text()
    person.press("Enter")
    chosen, name = person.answer()
    typed = person.document()
    person.type_class("liv")
    skipped = person.document()
    person.press("s")
    none = person.document()
    person.press("0")
    person.wait_until_saved()
    assert len({accepted, chosen, typed, skipped, none}) == 5
    assert running.labels() == before | {accepted: suggestion, chosen: name, typed: "delivery", none: "other"}

    for id_ in [none, skipped, typed, chosen, accepted]:
        person.press("u")
        assert person.document() == id_
    person.wait_until_saved()
    assert running.labels() == before


def test_keys_on_a_korean_layout_and_a_held_key(person):
    first, text = person.document(), person.page.locator(".text")
    text.dispatch_event("keydown", {"key": "Enter", "code": "Enter", "repeat": True})
    assert person.document() == first
    text.dispatch_event("keydown", {"key": "ㄴ", "code": "KeyS"})
    assert person.document() != first


def test_typing_does_not_wait_and_nothing_is_called_saved_early(person, running):
    before, held = running.labels(), []
    person.document()
    person.page.route("**/api/label", lambda route: held.append(route))
    answers = dict(person.answer() for _ in range(6))
    expect(person.page.locator("#saved")).to_have_text("Saving…")
    assert (len(answers), len(held), running.labels()) == (6, 1, before)
    person.page.unroute("**/api/label")  # lets the held request go
    person.wait_until_saved()
    assert list(running.labels().items()) == list((before | answers).items())


def test_a_refit_leaves_the_document_and_its_keys_alone(window, running):
    person, other = (Person(window.new_page(), running).open("label") for _ in range(2))
    card = person.page.locator(".card:has(.text)")
    before = card.inner_html()
    with person.page.expect_response(re.compile("/api/queue")):
        other.press("s")
        other.answer()
    person.page.wait_for_timeout(200)
    assert card.inner_html() == before


def test_undo_brings_back_what_a_second_tab_saved(window, running):
    first, second = (Person(window.new_page(), running).open("label") for _ in range(2))
    assert first.document() == second.document()
    id_, name = first.answer()
    first.wait_until_saved()
    second.press("0")
    second.wait_until_saved()
    assert running.labels()[id_] == "other"
    second.press("u")
    second.wait_until_saved()
    assert running.labels()[id_] == name


def test_more_of_one_class_with_the_deciding_words(person):
    person.page.get_by_role("complementary").get_by_role("button", name="login").click()
    expect(person.page.get_by_label("Class", exact=True)).to_have_value("login")
    assert person.document().startswith("login")
    person.press("w")
    expect(person.page.locator(".text mark").first).to_have_text(re.compile(WORDS["login"].replace(" ", "|")))
    person.press("w")
    expect(person.page.locator(".text mark")).to_have_count(0)


def test_a_slip_is_suspect_and_can_be_corrected_in_review(person, running):
    person.open("label?mode=class&label=login")
    slip = person.document()
    person.type_class("billing")
    person.wait_until_saved()
    person.open("label?mode=suspect")
    assert person.document() == slip
    expect(person.page.locator(".given-label")).to_have_text("You chose billing")

    person.go("Review")
    newest = person.page.locator(".row .labels").first
    expect(newest).to_have_text("billing")
    newest.click()
    person.page.keyboard.type("log\n")
    expect(newest).to_have_text("login")
    assert running.labels()[slip] == "login"


def test_a_full_disk_loses_no_answer(window, running):
    person = Person(window.new_page(), running).open("label")
    before, limits = running.labels(), running.process.rlimit(resource.RLIMIT_FSIZE)
    running.process.rlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        answers = dict(person.answer() for _ in range(3))
        expect(person.page.locator("#alerts")).to_contain_text("3 answers are not saved yet")
        person.page.on("dialog", lambda question: question.accept())
        person.page.reload()
        expect(person.page.locator("#saved")).to_have_text("3 not saved")
        assert person.document() not in answers
        assert running.labels() == before
    finally:
        running.process.rlimit(resource.RLIMIT_FSIZE, limits)
    person.wait_until_saved()
    expect(person.page.locator("#alerts")).to_be_empty()
    assert running.labels() == before | answers


def test_a_refused_answer_is_shown_and_holds_up_no_other(window, running):
    person = Person(window.new_page(), running).open("label")
    person.page.route("**/api/label", lambda route: route.fulfill(status=400, json={"error": "Not so."}), times=1)
    (refused, _), (saved, name) = person.answer(), person.answer()
    expect(person.page.locator("#alerts")).to_contain_text("1 answer was refused. Not so.")
    expect(person.page.locator("#saved")).to_have_text("1 not saved")
    person.page.get_by_role("button", name="Discard").click()
    person.wait_until_saved()
    assert (running.labels().get(refused), running.labels()[saved]) == (None, name)


def test_a_failed_start_stays_on_the_page_after_the_command_has_ended(window, running):
    page, failed = window.new_page(), {"phase": "failed", "error": "tickets.csv has no column text."}
    page.route("**/api/state*", lambda route: route.abort())
    page.route("**/api/state*", lambda route: route.fulfill(json=failed), times=1)
    page.goto(running.address)
    expect(page.locator("#saved")).to_have_text("No server")
    expect(page.locator("main")).to_contain_text(failed["error"])
    expect(page.locator("#alerts")).to_be_empty()


def test_an_edit_of_the_file_is_announced(person, running):
    path = running.folder / "labels.csv"
    content = path.read_bytes()
    path.write_bytes(b"not,our\ncolumns,at all\n")
    try:
        expect(person.page.locator("#alerts")).to_contain_text("labels.csv")
    finally:
        path.write_bytes(content)
    expect(person.page.locator("#alerts")).to_be_empty()


def test_an_audit_shows_no_suggestions_and_its_intervals_narrow(person, running):
    before, page = running.labels(), person.page
    person.go("Audit")
    page.get_by_role("button", name="Start an audit").click()
    expect(page.locator(".text")).to_be_visible(timeout=90_000)
    expect(page.locator(".suggested, .chance")).to_have_count(0)
    first = person.document()
    person.press("0", "u")
    assert person.document() == first

    answers, widths = {}, []
    for total in (30, 90):
        answers |= dict(person.answer() for _ in range(total - len(answers)))
        expect(page.locator(".total b")).to_have_text(str(total))
        low, high = page.locator(".counts tr", has_text="billing").locator("td").last.inner_text().split(" to ")
        assert int(low) <= 80 <= int(high)
        widths.append(int(high) - int(low))
    assert widths[1] < widths[0]
    assert (running.labels("labels.audit.csv"), running.labels()) == (answers, before)


def test_finish_trains_and_offers_the_results(person):
    page = person.page
    person.go("Finish")
    page.get_by_role("button", name="Train", exact=True).click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_text("The pile is categorised")).to_be_visible(timeout=90_000)
    expect(page.locator("pre")).to_contain_text("scalecat train tickets.csv")
    with page.expect_download() as download:
        page.get_by_role("link", name="predictions.csv").click()
    assert {row["id"] for row in read_csv(download.value.path())} == {id_ for id_, _, _ in tickets()}
    with page.expect_download() as download:
        page.get_by_role("link", name="report.html").click()
    assert "billing" in download.value.path().read_text()

    person.go("Label")
    person.answer()
    person.go("Finish")
    expect(page.get_by_role("button", name="Train again")).to_be_visible()


def test_from_nothing_to_named_classes(tab, serve):
    server = serve()
    person = Person(tab, server)
    tab.goto(server.address)
    expect(tab.get_by_role("progressbar", name="Reading the documents")).to_be_visible()
    server.ready()
    expect(tab.locator("nav [aria-current]")).to_have_text("Explore")
    theme = tab.locator(".themes .card").first
    theme.get_by_role("checkbox").first.uncheck()
    ticked = theme.get_by_role("checkbox", checked=True).count()
    theme.get_by_role("button", name="ticked").click()
    tab.keyboard.type("first\n")
    person.wait_until_saved()
    assert ticked > 0 and list(server.labels().values()) == ["first"] * ticked

    person.type_class("zebra")
    expect(tab.get_by_text("Nothing found")).to_be_visible()
    tab.get_by_role("searchbox").fill("password")
    person.press("Enter")
    expect(tab.locator(".row mark").first).to_have_text("password")
    tab.get_by_role("button", name="Label…").first.click()
    tab.keyboard.type("second\n")
    person.wait_until_saved()

    person.go("Classes")
    person.type_class("third")
    names = tab.locator(".classes .name")
    expect(names).to_have_text(["first", "second", "third"])
    for to, verb, left in [
        ("renamed", "Rename", ["renamed", "second", "third"]),
        ("second", "Merge", ["second", "third"]),
    ]:
        tab.get_by_role("button", name="Rename or merge").first.click()
        tab.get_by_label("New name").fill(to)
        tab.get_by_role("button", name=verb, exact=True).click()
        expect(names).to_have_text(left)
    assert list(server.labels().values()) == ["second"] * (ticked + 1)


def test_answers_outlive_a_killed_server(window, running, tmp_path):
    server = running
    person = Person(window.new_page(), server).open("label")
    before = server.labels() | dict([person.answer()])
    person.wait_until_saved()
    server.kill()
    answers = dict([person.answer()])
    answers[person.document()] = "=a formula"
    person.type_class("=a formula")
    expect(person.page.locator("#alerts")).to_contain_text("The server is gone")
    expect(person.page.locator("#saved")).to_have_text("2 not saved")

    with person.page.expect_download() as download:
        person.page.get_by_role("button", name="Download unsaved labels").click()
    download.value.save_as(rescued := tmp_path / "rescued.csv")
    assert {id_: label for id_, _, label in read(rescued)} == answers
    assert read_csv(rescued)[-1]["label"] == "'=a formula"

    server.start()
    expect(person.page.locator("#alerts")).to_contain_text("does not know this tab")
    Person(window.new_page(), server).open("label")
    assert {id_: label for id_, _, label in read(server.folder / "labels.csv")} == before | answers


def test_several_labels_among_many_classes_and_odd_texts(tab, serve, tmp_path):
    names = [*WORDS, MARKUP, *(f"a_long_name_for_the_intent_number_{number:03}" for number in range(146))]
    (tmp_path / "labels.classes.json").write_text(json.dumps({"added": names, "renamed": {}}))
    server = serve("--multi-label", extra=ODD)
    person = Person(tab, server).open("label")
    several = person.document()
    for typed in ["intent 137", "login", "onerror"]:
        person.type_class(typed)
    person.type_class("billing")
    person.press("4", "Enter")  # unticks the fourth
    none = person.document()
    person.press("0")
    person.wait_until_saved()
    saved = {id_: set(cell.split("|")) for id_, cell in server.labels().items()}
    assert saved == {several: {names[4 + 137], "login", MARKUP}, none: {"(none)"}}

    tab.set_viewport_size({"width": NARROW, "height": 800})
    for view in ["Label", "Review", "Classes", "Audit", "Finish", "Explore"]:
        person.go(view)
        expect(tab.get_by_role("progressbar")).to_have_count(0)
        assert tab.evaluate("document.documentElement.scrollWidth") <= NARROW, view
        expect(tab.locator("main img")).to_have_count(0)
    person.type_class("oddity")
    expect(tab.locator(".row")).to_have_count(len(ODD))
    expect(tab.locator(".row p", has_text="bold")).to_have_text(ODD[0][1])
    expect(tab.locator(".row p", has_text="بطاقتي")).to_have_css("direction", "rtl")
    expect(tab.locator(".row p", has_text="카드")).to_have_css("word-break", "keep-all")
    tab.get_by_role("button", name="Show all").click()
    assert tab.evaluate("document.documentElement.scrollWidth") <= NARROW

    tab.emulate_media(color_scheme="dark")
    expect(tab.locator("html")).to_have_css("background-color", "rgb(19, 23, 25)")
