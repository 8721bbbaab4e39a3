"""A slip of the hand labels nothing, and what a key will do is in view."""

import json

import pytest
from playwright.sync_api import expect

from tests.labelling import WORDS, Person

pytestmark = pytest.mark.browser


def test_a_double_click_labels_one_document(person, running):
    before, id_ = running.labels(), person.document()
    person.page.locator(".choice").first.dblclick(delay=60)
    person.wait_until_saved()
    assert running.labels().keys() - before.keys() == {id_}


def test_a_name_inside_another_is_a_new_class_and_an_empty_class_can_go(tab, serve):
    server = serve(labelled=12)
    server.ready()
    server.post("classes", add="transport")
    person = Person(tab, server).open("label")
    id_ = person.document()
    person.name_class("sport")
    person.wait_until_saved()
    assert server.labels()[id_] == "sport"
    person.go("Classes")
    tab.get_by_role("button", name="Delete").click()
    expect(tab.locator(".classes .name")).to_have_text([*WORDS, "sport"])


@pytest.mark.parametrize("width, height", [(1366, 650), (390, 664)])
def test_the_start_of_the_text_and_what_enter_accepts_are_in_view(tab, serve, tmp_path, width, height):
    names = [*WORDS, *(f"a_long_name_for_the_intent_number_{number:03}" for number in range(60))]
    (tmp_path / "labels.classes.json").write_text(json.dumps({"added": names, "renamed": {}}))
    long = [(f"billing-long-{at}", f"number {at}\n" + "invoice refund charge today\n" * 60) for at in range(3)]
    server = serve("--other", "none", extra=long)
    tab.set_viewport_size({"width": width, "height": height})
    person = Person(tab, server).open("label")
    expect(tab.locator(".choice")).to_have_count(9)

    for id_ in [f"{name}-{at + 3 * turn}" for at, name in enumerate(WORDS) for turn in range(4)]:
        server.post("label", id=id_, labels=[id_.split("-")[0]])
    server.post("label", id="billing-long-0", labels=["billing"])
    person.open("label?mode=class&label=billing")
    lengths = []
    while max(lengths, default=0) < 1000 or min(lengths) > 1000:
        lengths.append(len(tab.locator(".text").inner_text()))
        expect(tab.get_by_role("button", name="Save")).to_be_in_viewport(ratio=1)
        expect(tab.locator(".accepted")).to_have_text("billing")
        expect(tab.get_by_role("button", name="None of these")).to_contain_text("%")
        start = tab.locator(".text").bounding_box()
        on_top = tab.evaluate(
            "([x, y]) => document.elementFromPoint(x, y).className", [start["x"] + 30, start["y"] + 30]
        )
        assert "text" in on_top.split()
        person.skip()
