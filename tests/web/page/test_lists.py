"""Explore and Review."""

import pytest
from playwright.sync_api import expect

from tests.labelling import Person

pytestmark = pytest.mark.browser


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
