"""What the model and the results beside the labels were made from, so that a restart finds them again."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from scalecat.errors import remembered_warnings
from scalecat.store.files import write_whole
from scalecat.store.versions import kind_of, open_root
from scalecat.web.labels_file import beside
from scalecat.web.live.pile_jobs import PileJobs


class Made:
    """A mark and warnings for "model" and for "finish". Without the file, both are simply made again."""

    def __init__(self, jobs: PileJobs) -> None:
        self.path = beside(jobs.labels_file, "results.json")
        self._entries: dict[str, dict[str, Any]] = {}
        with suppress(OSError, ValueError):
            self._entries = json.loads(Path(self.path).read_bytes())

    def mark(self, name: str) -> str | None:
        return self._entries.get(name, {}).get("mark")

    def warnings(self, name: str) -> list[str]:
        return self._entries.get(name, {}).get("warnings", [])

    def note(self, name: str, mark: str | None, warnings: Sequence[str] = (), **more: object) -> None:
        self._entries = self._entries | {name: {"mark": mark, "warnings": list(dict.fromkeys(warnings)), **more}}
        with write_whole(self.path) as file:
            file.write(json.dumps(self._entries, indent=2).encode())

    def train(self, jobs: PileJobs, mark: str) -> None:
        """Unless the model is there already, and is still the one that was trained from this mark."""

        def generation() -> object:
            return open_root(jobs.model, "model")["generation"] if kind_of(jobs.model) == "model" else None

        if self.mark("model") != mark or self._entries["model"].get("generation") != generation():
            with remembered_warnings() as warned:
                jobs.train()
            self.note("model", mark, warned, generation=generation())
