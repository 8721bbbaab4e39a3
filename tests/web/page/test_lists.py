"""Explore and Review."""

import pytest
from playwright.sync_api import expect

from tests.labelling import Person, tickets

pytestmark = pytest.mark.browser


def test_a_slip_is_suspect_and_can_be_corrected_in_review(person, running):
    person.open("label?mode=class&label=login")
    slip = person.document()
    person.type_class("billing")
    person.wait_until_saved()
    person.open("label?mode=suspect")
    assert person.document() == slip
    expect(person.page.locator(".given-label")).to_have_text("You chose billing")
    expect(person.page.locator(".accepted")).to_have_text("login")
    person.press("Enter")
    person.undo()
    assert person.open("label?mode=suspect").document() == slip

    person.go("Review")
    newest = person.page.locator(".row .labels").first
    expect(newest).to_have_text("billing")
    newest.click()
    person.page.keyboard.type("log\n")
    expect(newest).to_have_text("login")
    assert running.labels()[slip] == "login"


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
    person.name_class("first")
    person.wait_until_saved()
    assert ticked > 0 and list(server.labels().values()) == ["first"] * ticked

    person.type_class("zebra")
    expect(tab.get_by_text("Nothing found")).to_be_visible()
    tab.get_by_role("searchbox").fill("password")
    person.press("Enter")
    expect(tab.locator(".row mark").first).to_have_text("password")
    tab.get_by_role("button", name="Label…").first.click()
    person.name_class("second")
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


def test_review_passes_over_nothing_while_a_class_is_corrected_and_keeps_its_place(tab, serve):
    server = serve(labelled=180)
    person = Person(tab, server).open("review?label=login")
    texts, range_ = tab.locator(".row p"), tab.locator(".pages .note")
    expect(range_).to_have_text("1 to 25 of 60")
    following = server.get("labels", label="login", offset=25, n=25)["documents"]
    person.relabel("billing")
    tab.get_by_role("button", name="Older").click()
    expect(texts).to_have_text([own["text"] for own in following])
    tab.reload()
    expect(range_).to_have_text("25 to 49 of 59")
    expect(tab.get_by_label("Class", exact=True)).to_have_value("login")
    person.type_class("token")
    found = [text for _, text, _ in list(tickets())[:179] if "token" in text]
    expect(range_).to_contain_text(f"of {len(found)}")


def test_ticks_outlast_a_turn_of_the_page_and_review_follows_the_file(tab, serve):
    server = serve(labelled=90)
    person, before = Person(tab, server).open("review?label=login"), server.labels()
    boxes, range_ = tab.locator(".row input"), tab.locator(".pages .note")
    boxes.first.check()
    tab.get_by_role("button", name="Older").click()
    expect(range_).to_have_text("26 to 30 of 30")
    boxes.last.check()
    tab.get_by_role("button", name="Newer").click()
    expect(range_).to_have_text("1 to 25 of 30")
    expect(boxes.first).to_be_checked()
    tab.get_by_role("button", name="Label the 2 ticked").click()
    person.type_class("billing")
    person.wait_until_saved()
    assert server.labels() == before | {"login-2": "billing", "login-89": "billing"}
    expect(tab.locator(".row input:checked")).to_have_count(0)

    server.edit_file("delivery-88", "login")
    expect(range_).to_have_text("1 to 25 of 29")
    expect(tab.locator(".row p", has_text=list(tickets())[88][1])).to_be_visible()


def test_a_skipped_document_is_found_again(person, running):
    id_ = person.document()
    person.skip()
    person.wait_until_saved()
    person.go("Review")
    person.page.get_by_label("List").select_option("skipped")
    expect(person.page.locator(".row .labels").first).to_contain_text("skipped")
    person.relabel(name := id_.split("-")[0])
    assert running.labels()[id_] == name


def test_a_search_gives_its_total_and_shows_the_match(tab, serve):
    person = Person(tab, serve(extra=[("long", "filler " * 200 + "needle " + "filler " * 200)])).open("explore")
    person.type_class("invoice")
    total = len({text for _, text, _ in tickets() if "invoice" in text})
    tab.get_by_role("button", name="Next").click()
    expect(tab.locator(".pages .note")).to_have_text(f"26 to {min(total, 50)} of {total}")
    tab.get_by_role("searchbox").fill("needle")
    tab.get_by_role("searchbox").press("Enter")
    expect(tab.locator(".row mark")).to_have_text("needle")
    expect(tab.locator(".row mark")).to_be_in_viewport()
