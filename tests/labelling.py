"""`scalecat label` as a process, on synthetic tickets, and a person at its page."""

import csv
import os
import random
import subprocess
import sys
from contextlib import suppress
from itertools import cycle

import psutil
from playwright.sync_api import expect

from benchmarks.label_client import Client

# .ci/check-wheel names the installed command here.
COMMAND = [os.environ["SCALECAT_COMMAND"]] if "SCALECAT_COMMAND" in os.environ else [sys.executable, "-m", "scalecat"]
WORDS = {
    "billing": "invoice refund charge payment receipt price fee tax",
    "delivery": "parcel courier tracking late address package depot van",
    "login": "password reset locked email code token profile username",
}


def tickets(count=240):
    """(id, text, class). An id starts with its class, so that a test knows the right answer."""
    generator, names = random.Random(0), list(WORDS)
    for number in range(count):
        name = names[number % len(names)]
        words = generator.sample(WORDS[name].split(), 4) + generator.sample(["today", "urgent", "help", "thanks"], 2)
        yield f"{name}-{number}", " ".join(generator.sample(words, len(words))), name


def write_csv(path, header, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def read_csv(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


class Server(Client):
    """Its folder gets tickets.csv, and labels.csv with the first `labelled` tickets."""

    def __init__(self, folder, *flags, labelled=0, extra=(), months=()):
        self.folder, self.flags, self.port = folder, flags, 0
        rows = list(tickets())
        pile = [*(row[:2] for row in rows), *extra]
        if months:
            pile = [(*row, month) for row, month in zip(pile, cycle(months))]
        write_csv(folder / "tickets.csv", ["id", "text", "month"][: len(pile[0])], pile)
        if labelled:
            write_csv(folder / "labels.csv", ["id", "text", "label"], rows[:labelled])
        self.start()

    def start(self):
        words = ["label", "tickets.csv", "--labels", "labels.csv", "--port", str(self.port)]
        words += ["--embeddings", "none", "--dims", "10", "--workers", "1", *self.flags]
        self.process = psutil.Popen([*COMMAND, *words], cwd=self.folder, stdout=subprocess.PIPE, text=True)
        super().__init__(self.process.stdout.readline().strip())

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            for process in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()
        self.process.stdout.close()

    def edit_file(self, id_, label):
        path = self.folder / "labels.csv"
        rows = [(row["id"], row["text"], label if row["id"] == id_ else row["label"]) for row in read_csv(path)]
        write_csv(path, ["id", "text", "label"], rows)

    def labels(self, name="labels.csv"):
        return {row["id"]: row["label"] for row in read_csv(self.folder / name) if row["label"]}


class Person:
    def __init__(self, page, server):
        self.page, self.server = page, server

    def open(self, view=""):
        """Once the model has caught up with the labels."""
        self.server.settled()
        self.page.goto("about:blank")
        self.page.goto(f"{self.server.address}#{view}")
        self.wait_until_saved()
        self.wait_until_drawn()
        return self

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type_class(self, typed):
        self.page.keyboard.type(f"{typed}\n")

    def name_class(self, typed):
        """A new one, which no other name begins with."""
        self.page.keyboard.type(typed)
        self.press("ArrowDown", "Enter")

    def skip(self):
        self.press("ArrowRight")

    def go(self, view):
        self.page.locator("nav").get_by_role("link", name=view).click()
        expect(self.page.locator("nav [aria-current]")).to_have_text(view)
        self.wait_until_drawn()

    def undo(self):
        with self.page.expect_response("**/api/undo"):
            self.press("Control+z")
        self.wait_until_saved()

    def relabel(self, name):
        """The first row of a list."""
        self.page.locator(".row .labels").first.click()
        self.type_class(name)
        self.wait_until_saved()

    def document(self):
        """The id of the document on the screen."""
        return self.page.locator(".card:has(.text)").get_attribute("data-id")

    def answer(self):
        """Press the number of the right class, and Enter. Returns the id and the class."""
        id_ = self.document()
        name = id_.split("-")[0]
        self.press(self.page.locator(".choice", has_text=name).locator("kbd").inner_text(), "Enter")
        return id_, name

    def wait_until_saved(self):
        expect(self.page.locator("#saved")).to_have_text("All saved")

    def wait_until_drawn(self):
        """A view ignores its keys until it has fetched what it shows."""
        expect(self.page.locator("main .empty progress")).to_have_count(0)
