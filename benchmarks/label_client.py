"""`scalecat label` as a process, spoken to as its page does. The tests use this too."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit


class Refused(Exception):
    def __init__(self, status: int, sentence: str) -> None:
        super().__init__(status, sentence)
        self.status, self.sentence = status, sentence


class Client:
    def __init__(self, address: str) -> None:
        self.address, parts = address, urlsplit(address)
        self.port, self.token = parts.port, parse_qs(parts.query)["token"][0]

    def request(self, method: str, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> Any:
        """The response, with its bytes as `body`. Given `headers` replace the token's."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path, body, {"X-Scalecat-Token": self.token} if headers is None else headers)
            response: Any = connection.getresponse()
            response.body = response.read()
        return response

    def _json(self, response: Any) -> Any:
        if response.status != 200:
            raise Refused(response.status, json.loads(response.body)["error"])
        return json.loads(response.body)

    def get(self, route: str, **query: object) -> Any:
        return self._json(self.request("GET", f"/api/{route}?{urlencode(query)}"))

    def post(self, route: str, **body: object) -> Any:
        return self._json(self.request("POST", f"/api/{route}", json.dumps(body).encode()))

    def until(self, is_reached: Callable[[Any], object], route: str = "state", seconds: float = 600) -> Any:
        deadline = time.monotonic() + seconds
        while not is_reached(state := self.get(route)):
            if time.monotonic() > deadline or state.get("phase") == "failed":
                raise RuntimeError(f"Gave up waiting at {state}")
            time.sleep(0.03)
        return state

    def ready(self) -> Any:
        return self.until(lambda state: state["phase"] == "ready")

    def settled(self) -> Any:
        """The state, once the encoder has read the sample and the model has learnt every label."""
        return self.until(lambda state: state["phase"] == "ready" and not state["fitting"] and not state["encoding"])


class Server(Client):
    """Takes the words after `scalecat label`, and options for `Popen`."""

    def __init__(self, *words: object, **options: Any) -> None:
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [sys.executable, "-m", "scalecat", "label", *map(str, words)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._errors, text=True, **options)
        if not (address := self.process.stdout.readline().strip()):
            self.process.wait()
            raise Refused(self.process.returncode, self.errors())
        super().__init__(address)

    def errors(self) -> str:
        self._errors.seek(0)
        return self._errors.read()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *error: object) -> None:
        self.process.terminate()
        try:
            self.printed, _ = self.process.communicate(timeout=60)
        finally:
            self.process.kill()
