"""Audit and Finish."""

import pytest
from playwright.sync_api import expect

from tests.labelling import read_csv, tickets

pytestmark = pytest.mark.browser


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
