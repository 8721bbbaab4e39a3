"""Audit and Finish."""

import pytest
from playwright.sync_api import expect

from tests.labelling import Person, read_csv, tickets

pytestmark = pytest.mark.browser


def test_an_audit_shows_no_suggestions_and_its_intervals_narrow(person, running):
    before, page = running.labels(), person.page
    person.go("Audit")
    page.get_by_role("button", name="Start an audit").click()
    expect(page.locator(".text")).to_be_visible(timeout=90_000)
    expect(page.locator(".suggested, .chance")).to_have_count(0)
    first = person.document()
    person.press("0", "Enter")
    person.undo()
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
    expect(page.get_by_text("The corpus is categorised")).to_be_visible(timeout=90_000)
    expect(page.locator("pre")).to_contain_text("scalecat train tickets.csv")
    with page.expect_download() as download:
        page.get_by_role("link", name="predictions.csv").click()
    rows = read_csv(download.value.path())
    assert [(row["id"], row["text"]) for row in rows] == [ticket[:2] for ticket in tickets()]
    with page.expect_download() as download:
        page.get_by_role("link", name="report.html").click()
    assert "billing" in download.value.path().read_text()

    person.go("Label")
    person.answer()
    person.go("Finish")
    expect(page.get_by_role("button", name="Train again")).to_be_visible()


def test_an_audit_follows_the_labels_and_outlives_a_restart(window, serve):
    server = serve("--by", "month", labelled=12, months=["2026-01", "2026-02"])
    person = Person(window.new_page(), server).open("audit")
    page, accuracy = person.page, person.page.locator(".accuracy")
    page.get_by_role("button", name="Start an audit").click()
    expect(page.locator(".text")).to_be_visible(timeout=90_000)
    answers = dict(person.answer() for _ in range(40))
    expect(page.locator(".total b")).to_have_text("40")
    right = accuracy.inner_text()
    expect(page.locator(".groups th")).to_have_text(["class", "2026-01", "2026-02"])
    page.get_by_label("Compare").select_option("2026-01")
    page.get_by_label("With").select_option("2026-02")
    expect(page.locator(".differences tbody tr")).to_have_count(3)
    page.set_viewport_size({"width": 390, "height": 664})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    server.post("classes", rename="billing", to="money")
    expect(page.locator(".counts")).to_contain_text("money", timeout=90_000)
    expect(accuracy).to_have_text(right)
    server.post("classes", rename="money", to="billing")
    swapped = [{"id": f"login-{at}", "labels": ["delivery"], "expected": ["login"]} for at in (2, 5, 8, 11)]
    server.post("label", answers=swapped)
    expect(accuracy).not_to_have_text(right, timeout=90_000)

    expect(page.locator(".choice", has_text="billing")).to_be_visible()
    server.kill()
    id_ = person.document()
    person.press("0", "Enter")
    server.start()
    later = Person(window.new_page(), server).open(f"review?sheet=audit&q={id_}")
    expect(later.page.locator(".row .labels")).to_have_text("other")
    answers[id_] = "billing"
    later.relabel(answers[id_])
    assert server.labels("labels.audit.csv") == answers

    later.go("Finish")
    later.page.get_by_role("button", name="Train", exact=True).click()
    expect(later.page.get_by_text("The corpus is categorised")).to_be_visible(timeout=90_000)
    server.kill()
    server.start()
    later.open("finish")
    expect(later.page.get_by_text("The corpus is categorised")).to_be_visible()
    rows = read_csv(server.folder / "labels.predictions.csv")
    assert [(row["id"], row["month"]) for row in rows] == [
        (row["id"], row["month"]) for row in read_csv(server.folder / "tickets.csv")
    ]
    by_person = {row["id"]: row["label"] for row in rows if row["labelled_by"] == "person"}
    assert by_person.items() >= (answers | server.labels()).items()
    assert "labels.audit.csv" in (server.folder / "labels.report.html").read_text()


def test_the_warnings_of_training_reach_the_page(tab, serve):
    Person(tab, serve(labelled=4)).open("finish")
    tab.get_by_role("button", name="Train", exact=True).click()
    expect(tab.get_by_role("list", name="Warnings")).to_contain_text("delivery", timeout=90_000)
