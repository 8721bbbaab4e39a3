"""The Label view."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser import NARROW
from tests.labelling import WORDS, Person

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=document.title=1><b>bold</b>"
ODD = [
    ("markup", f"=oddity {MARKUP}"),
    ("korean", "oddity 카드가 아직 도착하지 않았어요"),
    ("arabic", "لم تصل بطاقتي بعد، ماذا أفعل؟ oddity"),
    ("long", "oddity " + "x" * 300 + "\nA line of a long letter." * 400),
]


def test_each_way_to_answer_saves_and_undo_takes_back(person, running):
    before = running.labels()
    accepted, suggestion = person.document(), person.page.locator(".suggested .name").inner_text()
    person.press("Enter")
    chosen, name = person.answer()
    typed = person.document()
    person.type_class("del")
    skipped = person.document()
    person.skip()
    none = person.document()
    person.press("0", "Enter")
    person.wait_until_saved()
    assert len({accepted, chosen, typed, skipped, none}) == 5
    assert running.labels() == before | {accepted: suggestion, chosen: name, typed: "delivery", none: "other"}

    for id_ in [none, skipped, typed, chosen, accepted]:
        person.undo()
        assert person.document() == id_
    person.wait_until_saved()
    assert running.labels() == before


def test_a_refit_leaves_the_document_and_its_keys_alone(window, running):
    person, other = (Person(window.new_page(), running).open("label") for _ in range(2))
    card = person.page.locator(".card:has(.text)")
    before = card.inner_html()
    with person.page.expect_response(re.compile("/api/queue")):
        other.skip()
        other.answer()
    person.page.wait_for_timeout(200)
    assert card.inner_html() == before


def test_more_of_one_class_with_the_deciding_words(person):
    person.page.get_by_role("complementary").get_by_role("button", name="login").click()
    expect(person.page.get_by_label("Class", exact=True)).to_have_value("login")
    assert person.document().startswith("login")
    person.press("F2")
    expect(person.page.locator(".text mark").first).to_have_text(re.compile(WORDS["login"].replace(" ", "|")))
    person.press("F2")
    expect(person.page.locator(".text mark")).to_have_count(0)
    person.press("F8")
    expect(person.page.locator(".segments [aria-pressed=true]")).to_have_text("Suspect labels")
    person.press("Shift+ArrowRight")
    expect(person.page.locator("nav [aria-current]")).to_have_text("Review")


def test_several_labels_among_many_classes_and_odd_texts(tab, serve, tmp_path):
    names = [*WORDS, MARKUP, *(f"a_long_name_for_the_intent_number_{number:03}" for number in range(146))]
    (tmp_path / "labels.classes.json").write_text(json.dumps({"added": names, "renamed": {}}))
    server = serve("--multi-label", extra=ODD)
    person = Person(tab, server).open("label")
    several = person.document()
    for typed in ["intent 137", "login", "onerror"]:
        person.type_class(typed)
    person.type_class("billing")
    person.press("1", "Enter")  # unticks billing
    none = person.document()
    person.press("0", "Enter")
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
