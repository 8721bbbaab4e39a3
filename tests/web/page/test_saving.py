"""Answers reach the disk, whatever goes wrong."""

import resource

import pytest
from playwright.sync_api import expect

from tests.labelling import Person, read_csv
from tests.synthetic import read

pytestmark = pytest.mark.browser


def test_typing_does_not_wait_and_nothing_is_called_saved_early(person, running):
    before, held = running.labels(), []
    person.document()
    person.page.route("**/api/label", lambda route: held.append(route))
    with person.page.expect_request("**/api/label"):
        answers = dict(person.answer() for _ in range(6))
    expect(person.page.locator("#saved")).to_have_text("Saving…")
    assert (len(answers), len(held), running.labels()) == (6, 1, before)
    person.page.unroute("**/api/label")  # lets the held request go
    person.wait_until_saved()
    assert list(running.labels().items()) == list((before | answers).items())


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


def test_answers_outlive_a_killed_server(window, running, tmp_path):
    server = running
    person = Person(window.new_page(), server).open("label")
    before = server.labels() | dict([person.answer()])
    person.wait_until_saved()
    server.kill()
    answers = dict([person.answer()])
    answers[person.document()] = "=a formula"
    person.name_class("=a formula")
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
