"""Every change can be taken back, and applies only to what its maker saw."""

import pytest
from playwright.sync_api import expect

from tests.labelling import Person

pytestmark = pytest.mark.browser


def test_a_merge_is_announced_listed_and_undone_after_a_restart(window, serve):
    server = serve(labelled=12)
    person, before = Person(window.new_page(), server).open("classes"), server.labels()
    page, names = person.page, person.page.locator(".classes .name")
    page.get_by_role("button", name="Rename or merge").first.click()
    page.get_by_label("New name").fill("LOGIN")
    expect(page.get_by_role("dialog")).to_contain_text("Its 4 labels will join that class")
    page.get_by_role("button", name="Merge", exact=True).click()
    expect(names).to_have_text(["delivery", "login"])

    server.kill()
    server.start()
    person.open("history")
    expect(page.locator(".history > li").first).to_contain_text("Merged billing into login")
    expect(page.locator(".history .edits").first.locator("b")).to_have_text(["billing → login"] * 4)
    person.undo()
    assert server.labels() == before
    expect(page.locator(".history > li").nth(1)).to_contain_text("Taken back")
    page.get_by_role("button", name="Take back").first.click()  # of the undo
    person.go("Classes")
    expect(names).to_have_text(["delivery", "login"])


def test_undo_works_after_a_reload_and_in_another_view(person, running):
    before = running.labels()
    person.answer()
    person.wait_until_saved()
    person.page.reload()
    person.wait_until_saved()
    person.go("Finish")
    assert running.labels() != before
    person.undo()
    assert running.labels() == before


def test_undo_takes_back_a_take_back_and_acts_once_for_a_double_click(person, running):
    before = running.labels()
    first, second = (dict([person.answer()]) for _ in range(2))
    person.wait_until_saved()
    person.open("history").page.get_by_role("button", name="Take back").nth(1).click()
    expect(person.page.locator(".history > li").first).to_contain_text("Took back")
    assert running.labels() == before | second
    with person.page.expect_response("**/api/undo"):
        person.page.get_by_role("button", name="Undo").dblclick(delay=200)
    person.wait_until_saved()
    assert running.labels() == before | first | second

    expect(person.page.get_by_role("button", name="Undo")).to_be_enabled()
    person.undo()
    assert running.labels() == before | first


def test_after_a_reload_the_keys_that_follow_undo_answer_its_document(person, running):
    before = running.labels()
    id_, _ = person.answer()
    person.wait_until_saved()
    person.page.reload()
    assert person.document() != id_
    held = []
    person.page.route("**/api/documents", lambda route: held.append(route))  # a slow server
    person.page.get_by_role("button", name="Undo").click()
    person.press("0", "Enter")
    person.wait_until_saved()
    assert running.labels() == before | {id_: "other"}


def test_a_conflict_shows_in_the_tab_that_lost_and_undo_withdraws_that_answer(window, running):
    loser = Person(window.new_page(), running).open("label")
    loser.answer()
    loser.wait_until_saved()
    id_ = loser.document()
    winner = Person(window.new_page(), running).open("label")
    running.post("label", id=id_, labels=["login"])
    before = running.labels()
    loser.press("0", "Enter")
    expect(loser.page.locator("#alerts")).to_contain_text("Your answer was not saved")
    with winner.page.expect_response("**/api/state*"):
        pass
    expect(winner.page.locator("#alerts")).to_be_empty(timeout=1000)
    loser.undo()
    expect(loser.page.locator("#alerts")).to_be_empty()
    assert (running.labels(), loser.document()) == (before, id_)


@pytest.mark.parametrize("flags, cell", [((), "urgent"), (("--multi-label",), "{}|urgent")])
def test_labelling_ticked_rows_says_what_becomes_of_their_labels(tab, serve, flags, cell):
    server = serve(*flags, labelled=12)
    person, before = Person(tab, server).open("review"), server.labels()
    tab.get_by_role("button", name="Tick all", exact=True).click()
    tab.get_by_role("button", name="Label the 12 ticked").click()
    expect(tab.get_by_role("dialog")).to_contain_text(
        "is added to those" if flags else "12 of them have a label already"
    )
    person.name_class("urgent")
    if flags:
        tab.get_by_role("dialog").get_by_role("button", name="Save").click()
    person.wait_until_saved()
    assert server.labels() == {id_: cell.format(name) for id_, name in before.items()}
    person.undo()
    assert server.labels() == before


def test_two_tabs_get_other_documents_and_an_undo_spares_the_later_answer(window, running):
    first, second = (Person(window.new_page(), running).open("label") for _ in range(2))
    answered = [dict(person.answer() for _ in range(3)) for person in (second, first)]
    assert not answered[0].keys() & answered[1].keys()
    first.wait_until_saved()
    id_ = list(answered[1])[-1]
    second.open(f"review?q={id_}").relabel("0")
    first.press("Control+z")
    expect(first.page.locator("#alerts")).to_contain_text("That could not be undone. The document was changed again")
    assert running.labels()[id_] == "other"
    first.page.get_by_role("button", name="Dismiss").click()
    first.undo()
    assert answered[1].keys() - running.labels().keys() == {list(answered[1])[1]}


@pytest.mark.parametrize("choice, kept", [("Keep the other", "login"), ("Use mine", "delivery")])
def test_confirming_a_row_that_was_edited_in_the_file_is_a_conflict(window, serve, choice, kept):
    server = serve(labelled=12)
    person = Person(window.new_page(), server).open("review?q=billing-0")
    person.page.locator(".row .labels").click()
    server.edit_file("billing-0", "login")
    person.page.keyboard.type("delivery\n")
    expect(person.page.locator("#alerts")).to_contain_text(
        "Your answer was not saved. The document is now labelled login"
    )
    assert server.labels()["billing-0"] == "login"
    person.page.get_by_role("button", name=choice).click()
    person.wait_until_saved()
    expect(person.page.locator(".row .labels")).to_have_text(kept)
    assert server.labels()["billing-0"] == kept

    person.page.get_by_role("button", name="Dismiss").click()
    expect(person.page.locator("#alerts")).to_be_empty()
    server.edit_file("login-2", "billing")
    expect(person.page.locator("#alerts")).to_contain_text("changed or removed 1 of its labels")


def test_old_unsaved_answers_do_not_overwrite_newer_ones(window, serve):
    server = serve(labelled=12)
    person = Person(window.new_page(), server).open("label")
    person.document()
    server.kill()
    (disputed, _), (id_, name) = person.answer(), person.answer()
    expect(person.page.locator("#saved")).to_have_text("2 not saved")
    server.start()
    server.ready()
    server.post("label", id=disputed, labels=["newer"])
    page = window.new_page()
    page.goto(server.address)
    expect(page.locator("#alerts")).to_contain_text("The document is now labelled newer")
    server.until(lambda state: state["labelled"] == 14, seconds=20)
    assert (server.labels()[disputed], server.labels()[id_]) == ("newer", name)


def test_a_class_that_another_tab_renamed_does_not_come_back(window, serve):
    server = serve(labelled=12)
    person = Person(window.new_page(), server).open("label")
    id_, suggestion = person.document(), person.page.locator(".suggested .name").inner_text()
    person.page.route("**/api/state*", lambda route: route.abort())  # so the tab does not hear of it
    server.post("classes", rename=suggestion, to="renamed")
    person.press("Enter")
    state = server.until(lambda state: state["labelled"] == 13, seconds=20)
    assert server.labels()[id_] == "renamed" and suggestion not in [row["name"] for row in state["classes"]]
