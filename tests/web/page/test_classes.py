"""Classes, and what Explore says of the encoder."""

import pytest
from playwright.sync_api import expect

from tests.labelling import Person

pytestmark = pytest.mark.browser


def test_a_parent_is_listed_and_renamed_and_explore_says_why_meaning_is_off(tab, serve):
    server = serve(labelled=12)
    server.ready()
    for name in "billing", "delivery":
        server.post("classes", rename=name, to=f"orders > {name}")
    person = Person(tab, server).open("classes")
    names = tab.locator(".classes tbody td:first-child")
    expect(names).to_contain_text(["login", "orders", "billing", "delivery"])
    tab.get_by_role("button", name="Rename or merge").nth(1).click()
    tab.get_by_label("New name").fill("sales")
    tab.get_by_role("button", name="Rename", exact=True).click()
    expect(names.nth(1)).to_have_text("sales")
    assert set(server.labels().values()) == {"login", "sales > billing", "sales > delivery"}

    person.go("Explore")
    expect(tab.locator(".meaning-note")).to_contain_text("There is no encoder")
