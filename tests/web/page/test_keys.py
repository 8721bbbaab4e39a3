"""A key has one meaning, however fast it follows another."""

import json

import pytest
from playwright.sync_api import expect

from tests.labelling import WORDS, Person, Server

pytestmark = pytest.mark.browser

SLOW, FAST = 500, 0  # milliseconds a key
NAMES = ["music", "sport", "5 stars", "u-turn", "E-mail", "2024 tax"]


@pytest.fixture(scope="module")
def multi_label(chromium, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("tickets"), "--multi-label", labelled=12)
    yield server
    server.kill()


def field(person):
    return person.page.get_by_role("combobox", name="Type a class")


def n_changes(person):
    person.wait_until_saved()
    return person.server.get("state")["seen"]


@pytest.mark.parametrize(
    "server, view, delay, names",
    [
        ("running", "label", FAST, NAMES),
        ("running", "label", SLOW, ["music", "sport", "2024 tax"]),
        ("running", "review", FAST, NAMES),
        ("running", "review", SLOW, ["5 stars"]),
        ("multi_label", "label", FAST, NAMES),
        ("multi_label", "label", SLOW, ["sport", "2024 tax"]),
        ("multi_label", "review", FAST, NAMES),
    ],
)
def test_an_unknown_name_with_stray_enters_changes_nothing(request, tab, server, view, delay, names):
    person = Person(tab, request.getfixturevalue(server)).open("label")
    person.type_class("1")  # for a `u` to take back
    person.wait_until_saved()
    if view == "review":
        person.go("Review")
        tab.locator(".row .labels").first.click()
    before, ticks = n_changes(person), tab.locator(".choice[aria-pressed=true] .name")
    ticked = ticks.all_inner_texts()
    for name in names:
        tab.keyboard.type(f"{name}\n\n", delay=delay)
        assert (n_changes(person), ticks.all_inner_texts()) == (before, ticked)
        expect(field(person)).to_have_value(name)
        field(person).clear()


def test_a_digit_and_enter_in_a_dialog_are_one_answer(person):
    person.go("Review")
    before = n_changes(person)
    for delay in (FAST, SLOW):
        person.page.locator(".row .labels").first.click()
        person.page.keyboard.type("2\n", delay=delay)
        expect(person.page.get_by_role("dialog")).to_have_count(0)
    assert n_changes(person) == before + 2
    expect(person.page.locator(".row .labels").first).to_have_text("delivery")


def test_digits_tick_and_a_name_that_begins_with_them_leaves_the_ticks(tab, multi_label):
    person = Person(tab, multi_label).open("review?q=billing-0")
    for keys, cell in [("23\n", "billing|delivery|login"), ("1\n", "delivery|login")]:
        tab.locator(".row .labels").click()
        tab.keyboard.type(keys)
        person.wait_until_saved()
        assert multi_label.labels()["billing-0"] == cell
    tab.locator(".row .labels").click()
    person.name_class("12 months")
    person.press("Enter")
    person.wait_until_saved()
    assert multi_label.labels()["billing-0"] == "delivery|login|12 months"


def test_a_class_whose_name_begins_with_a_digit_is_typed(tab, serve, tmp_path):
    names = [*WORDS, "5 stars", "2024 tax", "1", "0"]
    (tmp_path / "labels.classes.json").write_text(json.dumps({"added": names, "renamed": {}}))
    server = serve()
    person, meant = Person(tab, server).open("label"), {}
    expect(tab.locator(".choice kbd")).to_have_text(list("2345610"))
    for typed, name in [("5 stars", "5 stars"), ("20", "2024 tax"), ("1", "1"), ("0", "0"), ("2", "billing")]:
        meant[person.document()] = name
        person.type_class(typed)
    person.wait_until_saved()
    assert server.labels() == meant


def test_held_keys_input_methods_and_other_layouts(person, running):
    before, keyboard = running.labels(), person.page.keyboard
    browser = person.page.context.new_cdp_session(person.page)

    def press(key, code, modifiers=0, **more):
        for type_ in ("keyDown", "keyUp"):
            event = {"type": type_, "key": key, "code": code, "modifiers": modifiers, **more}
            browser.send("Input.dispatchKeyEvent", event)

    alt, ctrl, command, shift = 1, 2, 4, 8
    n_before = n_changes(person)
    for key in ("Enter", "ArrowRight"):
        for _ in range(4):
            keyboard.down(key)
        keyboard.up(key)
    assert n_changes(person) == n_before + 2

    press("ż", "KeyZ", ctrl | alt)  # AltGr on Windows
    browser.send("Input.imeSetComposition", {"text": "2", "selectionStart": 1, "selectionEnd": 1})
    press("Enter", "Enter")  # ends the composition
    browser.send("Input.insertText", {"text": "２"})
    expect(person.page.locator(".accepted")).to_have_text("delivery")
    assert n_changes(person) == n_before + 2

    person.press("Escape")
    press("я", "KeyZ", ctrl)
    press("z", "KeyW", command)  # French, as is the digit below
    person.wait_until_saved()
    assert running.labels() == before
    id_ = person.document()
    person.page.locator(".text").click()
    press("3", "Digit3", shift, text="3")
    person.press("Shift+Enter")
    person.wait_until_saved()
    assert running.labels() == before | {id_: "login"}
