"""What the server lets in, and what it says to a bad request."""

import json

import psutil
import pytest

from tests.web.served import classes, refusal


def test_it_listens_on_loopback_alone(server):
    listening = [c.laddr for c in psutil.Process(server.process.pid).net_connections() if c.status == "LISTEN"]
    assert listening == [("127.0.0.1", server.port)]


@pytest.mark.parametrize("path", ["/", "/static/main.js", "/api/state", "/download/labels.csv", "/nothing"])
def test_every_path_is_guarded(server, path):
    token = {"X-Scalecat-Token": server.token}
    for headers in (
        {},
        {"X-Scalecat-Token": "é" + server.token[1:]},
        token | {"Host": f"other.example:{server.port}"},
        token | {"Origin": "http://other.example"},
        token | {"Origin": "http://127.0.0.1:1"},
        token | {"Origin": "null"},
    ):
        for method in ("GET", "POST"):
            response = server.request(method, path, b"{}" if method == "POST" else None, headers)
            assert response.status == 403 and "address" in json.loads(response.body)["error"]
    response = server.request("GET", path, None, token | {"Origin": f"http://127.0.0.1:{server.port}"})
    assert response.status in (200, 404) and "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_the_cookie_opens_the_static_files_alone(server):
    page = server.request("GET", f"/?token={server.token}", headers={})
    cookie = {"Cookie": page.headers["Set-Cookie"].split(";")[0]}
    assert server.token not in cookie["Cookie"]
    paths = ["/static/main.js", "/api/state", "/download/labels.csv", "/static/../server.py"]
    assert [server.request("GET", path, headers=cookie).status for path in paths] == [200, 403, 403, 403]


def test_bad_requests_get_a_sentence_and_change_nothing(server):
    before = classes(server)
    for body in (
        {"id": "none such", "labels": ["new"]},
        {"id": "007", "labels": ["new", "newer"]},
        {"id": "007", "labels": [" "]},
        {"id": "007", "labels": "new"},
        {"id": "007"},
        {"id": 7, "labels": ["new"]},
    ):
        assert refusal(server.post, "label", **body)[0] == 400
    assert server.request("POST", "/api/label", b"\xff[").status == 400
    assert refusal(server.get, "queue", n="-1")[0] == refusal(server.get, "queue", mode="best")[0] == 400
    assert refusal(server.post, "audit/label", id="007", labels=["new"])[0] == 400
    assert server.request("GET", "/download/predictions.csv").status == 404
    assert classes(server) == before
