"""A stand-in for a language model's server, on loopback. It replays a mapping from texts to labels, with faults."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Response(NamedTuple):
    status: int
    body: object
    headers: dict = {}


def completion(content, finish_reason="stop", refusal=None, prompt_tokens=None):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"content": content, "refusal": refusal}}
    return Response(200, {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens}})


def error(status, message, **headers):
    return Response(status, {"error": {"message": message}}, headers)


def rate_limit(seconds):
    return error(429, "Too many requests", **{"Retry-After": str(seconds)})


BROKEN = error(500, "Internal error", **{"Retry-After-Ms": "1"})
CUT_OFF = completion('{"label": "cla', "length")
REFUSAL = completion(None, refusal="I cannot help with that.")
NO_CLASS = completion('{"label": "something else"}')


class StandIn:
    """Open it with `with`, and give its `url` as --llm-url.

    `answers` maps a text to its label. `fault(number, text)` is called for each request, counting from 1, and may wait,
    kill the client, or return a `Response` to send instead. A request with one of the `refused` fields gets a 400.
    A prompt of more tokens than the `context` is cut silently. A word counts as a token.
    """

    def __init__(self, answers, fault=lambda number, text: None, refused=(), context=10**9):
        self.answers, self.fault, self.refused, self.context = answers, fault, refused, context
        self.requests = []  # each one's body, with its `path`, `authorization` and `time`
        self.paid = []  # the texts that got a reply
        self.lock = threading.Lock()

    @classmethod
    def of_gpt4(cls, **settings):
        """GPT-4's recorded answers for BANKING77's test set."""
        from benchmarks.tasks import gpt4_answers

        table = gpt4_answers()
        return cls(dict(zip(table["text"], table["gpt4"])), **settings)

    @property
    def texts(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def respond(self, request):
        with self.lock:
            self.requests.append(request)
            number = len(self.requests)
        text = request["messages"][-1]["content"]
        for field in self.refused:
            if field in request:
                return error(400, f"Unsupported parameter: '{field}' is not supported with this model.")
        tokens = min(sum(len(message["content"].split()) for message in request["messages"]), self.context)
        usual = completion(json.dumps({"label": self.answers.get(text)}), prompt_tokens=tokens)
        response = self.fault(number, text) or usual
        if response.status == 200:
            self.paid.append(text)
        return response

    def __enter__(self):
        respond = self.respond

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request |= {"path": self.path, "authorization": self.headers["Authorization"], "time": time.monotonic()}
                status, body, headers = respond(request)
                content = json.dumps(body).encode()
                self.send_response(status)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(content),
                    **headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

            def handle_error(self, *_):
                """A client that was killed hangs up."""

        self.server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/v1"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
