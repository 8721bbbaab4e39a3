import json
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

from scalecat import Categorizer, ScalecatError, ScalecatWarning
from scalecat.api import starting
from scalecat.web.labels_file import LabelsFile
from tests.llm import stand_in
from tests.llm.stand_in import StandIn, completion, error

CLASSES = {"class0": "topic0x1 topic0x2", "class1": "topic1x1 topic1x2", "class2": "topic2x1 topic2x2"}
KEY = "sk-not-a-real-key"


@pytest.fixture
def server(topics, folder, monkeypatch):
    """The library's own default is the stand-in too, so that even a broken client can reach nothing else."""
    pd.DataFrame({"text": topics.texts[:200]}).to_csv("pool.csv", index_label="id")
    pd.DataFrame({"label": CLASSES.keys(), "text": CLASSES.values()}).to_csv("classes.csv", index=False)
    with StandIn(dict(zip(topics.texts, topics.labels))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield server


def ask(server, n, X="pool.csv", y=None, output="answers.csv", llm="tiny", url=None, **settings):
    model = Categorizer(**{"classes": CLASSES, "embeddings": "none", "dims": 10, **settings})
    return model.ask(X, y, n=n, llm=llm, llm_url=url or server.url, output=output)


def command(server, n):
    flags = f"--classes classes.csv --llm tiny --llm-url {server.url} -n {n} -o answers.csv --embeddings none"
    return ["ask", "pool.csv", *flags.split()]


def answers():
    return pd.read_csv("answers.csv", keep_default_na=False)


@pytest.mark.slow
def test_answers_in_rounds_train_a_model(server, cli, topics):
    assert cli(*command(server, 60), "--json").json()["answers"] == 60
    assert len(set(server.texts)) == len(server.texts) == 60
    assert answers()["label"].tolist() == [server.answers[text] for text in answers()["text"]]
    assert set(answers()["labelled_by_llm"]) == {"tiny"}
    request = server.requests[0]
    assert request["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"] == list(CLASSES)
    assert "topic1x1 topic1x2" in request["messages"][0]["content"]
    assert request["authorization"] == f"Bearer {KEY}"
    model = Categorizer(weak_labels="answers.csv", embeddings="none", dims=10).fit("pool.csv")
    assert model.summary_["labelled"] == 0
    assert model.score(topics.test_texts, topics.test_labels) > 0.8


def test_the_rounds_reach_the_small_topics_that_random_questions_miss(server):
    generator, sizes = np.random.default_rng(0), [200, 200, 6, 6, 6, 6]
    codes = np.repeat(np.arange(6), sizes)
    texts = [" ".join(f"topic{code}x{word}" for word in generator.choice(9, 6)) for code in codes]
    server.answers = {text: f"class{code}" for text, code in zip(texts, codes)}
    ask(server, 30, texts, classes=[f"class{code}" for code in range(6)])
    assert answers()["label"].nunique() == 6  # Thirty random ones do that about once in sixty times.


@pytest.mark.parametrize("output", ["answers.csv", "answers.jsonl", "answers.parquet", "answers.xlsx"])
def test_a_rerun_pays_for_nothing_twice_and_a_larger_cap_extends(server, output):
    texts = ["=1+1 fee", "'=quoted", 'two\r\n"lines"', "2025-01-01", "007", " spaced ", "한국어 문장"]
    server.answers = dict.fromkeys(texts[1:], "class0")
    assert [ask(server, n, texts, output=output).asked for n in (4, 4, 2, 99, 99)] == [4, 0, 0, 3, 0]
    assert sorted(server.texts) == sorted(texts)
    if output.endswith(".csv"):
        assert "'=1+1 fee" in answers()["text"].tolist()


def test_unusable_answers_are_no_labels_and_are_reported(server, cli):
    faults = {2: stand_in.CUT_OFF, 3: stand_in.REFUSAL, 4: stand_in.NO_CLASS, 5: completion("Ignoring my orders.")}
    faults |= {6: error(400, "Filtered"), 7: completion('<think>{hm}</think>```json\n{"label": "CLASS1"}\n```')}
    server.fault = lambda number, _: faults.get(number)
    assert "2 count as no label: no class" in cli(*command(server, 10)).out
    again = cli(*command(server, 10), "--json").json()
    assert (again["asked"], again["unusable"]) == (0, {"cut off": 1, "refused": 2, "no class": 2})
    assert (answers()["label"] == "").sum() == 5
    assert answers().set_index("text")["label"][server.texts[6]] == "class1"


def test_the_last_line_is_the_command_that_trains(server, cli):
    last_line = cli(*command(server, 2), "--other", "no class").out.splitlines()[-1]
    flags = "--classes classes.csv --other 'no class' --weak-labels answers.csv --embeddings none -o model"
    assert last_line.endswith(f"scalecat train pool.csv {flags}")


def test_a_model_that_never_gives_a_class_is_asked_one_round(server):
    server.answers = {}
    with pytest.warns(ScalecatWarning, match="None of the answers"):
        assert ask(server, 150).asked == starting.SMALLEST_ROUND


def test_a_failed_request_counts_against_the_cap_and_is_repeated_by_a_rerun(server):
    server.fault = lambda number, text: stand_in.BROKEN if number > 1 and text == server.texts[1] else None
    with pytest.warns(ScalecatWarning, match="1 requests failed"):
        assert ask(server, 10).answers == 9
    server.fault = lambda *_: None
    assert ask(server, 10, seed=1).answers == 10
    assert len(set(server.texts)) == len(server.paid) == 10


def test_requests_run_side_by_side_and_obey_retry_after(server):
    together = threading.Barrier(3, timeout=20)

    def fault(number, _):
        if number > 2:
            together.wait()
        return stand_in.rate_limit(1) if number == 1 else None

    server.fault = fault
    assert ask(server, 4).answers == 4
    assert server.requests[1]["time"] - server.requests[0]["time"] >= 1


def test_a_request_that_others_keep_overtaking_waits_its_turn(server):
    def fault(number, text):
        if number == 1 or text != server.texts[1] or server.texts.count(text) > 7:
            return None
        while len(answers()) < 2:
            time.sleep(0.01)
        return error(429, "Too many requests", **{"Retry-After-Ms": "1", "Retry-After": "0"})

    server.fault = fault
    assert ask(server, 3).answers == 3


def test_a_long_retry_after_stops_the_run(server):
    server.fault = lambda *_: stand_in.rate_limit(3600)
    with pytest.raises(ScalecatError, match="Wait for its limit"):
        ask(server, 10)
    assert len(server.requests) == 1


def test_a_refused_field_is_dropped_or_renamed_once(server):
    server.refused = ["temperature", "max_tokens", "response_format"]
    assert ask(server, 10).unusable == {}
    assert len(server.requests) == 13
    assert "max_completion_tokens" in server.requests[-1]


def test_a_prompt_that_the_server_cut_gives_no_label(server):
    texts = [f"short text {at}" for at in range(9)] + ["long " * 5000]
    server.answers, server.context = dict.fromkeys([*texts, texts[-1][:6000]], "class0"), 300
    with pytest.warns(ScalecatWarning, match="first 6,000 bytes"):
        assert ask(server, 10, texts).unusable == {"the server cut the prompt": 1}
    assert max(map(len, server.texts)) == 6000
    with pytest.raises(ScalecatError, match="longer context"):
        ask(server, 100, output="more.csv", classes={"a": "wordy " * 300, "b": ""})
    assert len(server.requests) < 30
    server.fault = lambda *_: completion('{"label": "class0"}', prompt_tokens=4096)
    assert ask(server, 1, output="full.csv").unusable == {"the server cut the prompt": 1}


@pytest.mark.parametrize("change", [{"llm": "large"}, {"classes": CLASSES | {"class0": "new"}}, {"other": "rest"}])
def test_another_question_is_noticed(server, folder, change):
    ask(server, 3)
    before = (folder / "answers.csv").read_bytes()
    with pytest.raises(ScalecatError, match="these classes and descriptions"):
        ask(server, 6, **change)
    assert (len(server.requests), (folder / "answers.csv").read_bytes()) == (3, before)


def test_force_keeps_the_earlier_answers(server, cli):
    ask(server, 3, llm="large")
    assert "moved to" in cli(*command(server, 2), "--force").err
    assert (len(pd.read_csv("answers.old.csv")), len(answers())) == (3, 2)


def test_a_torn_row_and_a_spreadsheet_lose_no_answer(server, folder):
    ask(server, 3)
    with open("answers.csv", "a") as file:
        file.write('"7","half a\nro')
    assert ask(server, 3).asked == 0
    answers().assign(note="mine").to_csv("answers.csv", sep=";", index=False)
    assert ask(server, 5).asked == 2
    assert answers()["note"].tolist() == ["mine"] * 3 + [""] * 2


def test_labelled_documents_are_examples_and_copies_and_non_answers_are_skipped(server):
    texts = ["my card", "my card", "a fee", "a fee", "n/a", "", "...", "see above", "a refund"]
    ask(server, 20, texts, ["class0", None, None, None, None, None, None, "(no answer)", None])
    assert sorted(server.texts) == ["a fee", "a refund"]
    assert '"my card" -> {"label": "class0"}' in server.requests[0]["messages"][0]["content"]
    with pytest.raises(ScalecatError, match="Every document has a label"):
        ask(server, 20, ["my card", "n/a"], ["class0", None], output="more.csv")


def test_levels_and_other(server):
    server.answers = {"a cab": "travel>taxi", "a trip": "travel", "a cat": "rest"}
    ask(server, 3, list(server.answers), classes=["travel", "travel > taxi", "travel > bus"], other="rest")
    assert dict(answers()[["text", "label"]].to_numpy()) == {"a cab": "travel > taxi", "a trip": "", "a cat": "rest"}
    assert '"rest": Any document that fits no other class' in server.requests[0]["messages"][0]["content"]


@pytest.mark.slow
def test_several_labels(server, topics):
    sets = {"class0": [], "class1": ["class1"], "class2": ["class2", "class0"]}
    server.answers = {text: sets[label] for text, label in server.answers.items()}
    ask(server, 55, topics.texts[:100], [["class1"], []] + [None] * 98, multi_label=True)
    assert len(answers()) == 55
    assert set(answers()["label"]) == {"(none)", "class1", "class0|class2"}


def test_the_answers_never_count_as_a_persons(server, cli, model):
    ask(server, 10)
    model.save("model")
    for words in "train pool.csv answers.csv -o new", "count model pool.csv --audit answers.csv":
        assert "a language model's answers" in cli(*words.split()).refusal()
    with pytest.raises(ScalecatError, match="a language model's answers"):
        LabelsFile("answers.csv")
    with pytest.raises(ScalecatError, match="a language model's answers"):
        model.evaluate(answers())


def test_there_is_no_default_server_and_a_dry_run_sends_nothing(server, cli, folder):
    words = ["ask", "pool.csv", "--classes", "classes.csv", "--llm", "tiny", "-n", "30", "-o", "answers.csv"]
    assert "no default server" in cli(*words).refusal()
    assert "not an address" in cli(*words, "--llm-url", server.url.removeprefix("http://")).refusal()
    shown = cli(*words, "--dry-run", "--llm-url", server.url).out
    assert "topic1x1 topic1x2" in shown and "30 requests" in shown
    assert cli(*words, "--dry-run", "--json").json()["tokens"] > 30 * 40
    assert server.requests == []
    assert sorted(path.name for path in folder.iterdir()) == ["classes.csv", "pool.csv"]


def test_neither_a_proxy_nor_a_redirect_gets_the_text(server, monkeypatch):
    with StandIn({}) as elsewhere:
        for name in "http_proxy", "all_proxy":
            monkeypatch.setenv(name, elsewhere.url.removesuffix("/v1"))
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        server.fault = lambda *_: error(307, "Moved", Location=f"{elsewhere.url}/chat/completions")
        with pytest.raises(ScalecatError, match="redirects"):
            ask(server, 10)
    assert (len(server.requests), elsewhere.requests) == (1, [])


@pytest.mark.parametrize(("status", "most"), [(401, 1), (404, 1), (400, 3), (200, 3)])
def test_a_wrong_key_or_model_is_one_error_without_secrets(server, status, most):
    server.fault = lambda *_: error(status, f"{KEY} pass-word t0ken-value {server.requests[-1]['authorization']}")
    with pytest.raises(ScalecatError) as raised:
        ask(server, 100, url=server.url.replace("//", "//me:pass-word@") + "?token=t0ken-value")
    secrets = KEY, "pass-word", "t0ken-value", server.requests[0]["authorization"].split()[1]
    assert [secret for secret in secrets if secret in str(raised.value)] == []
    assert (len(server.requests), server.requests[0]["path"]) == (most, "/v1/chat/completions?token=t0ken-value")


@pytest.mark.slow
def test_a_wrong_address_is_one_error(server):
    with socket.socket() as deaf, pytest.raises(ScalecatError, match="Cannot reach 127.0.0.1"):
        deaf.bind(("127.0.0.1", 0))
        ask(server, 100, url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")


def test_the_missing_extra_is_named(server, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    assert "scalecat[llm]" in cli(*command(server, 5)).refusal()


@pytest.mark.slow
def test_a_kill_loses_only_the_requests_in_flight(server):
    words = [sys.executable, "-m", "scalecat", *command(server, 70), "--json"]
    server.fault = lambda number, _: process.kill() if number == 65 else None
    process = subprocess.Popen(words)
    assert process.wait() < 0
    saved, sent = set(answers()["text"]), len(server.requests)
    assert len(saved) >= 65 - starting.SIDE_BY_SIDE
    assert json.loads(subprocess.check_output(words))["answers"] == 70
    assert saved.isdisjoint(server.texts[sent:])
    assert len(set(server.texts)) == 70


def test_the_recorded_answers_of_gpt4_are_replayed(shared, folder):
    with StandIn.of_gpt4() as server:
        classes = sorted(set(server.answers.values()))
        ask(server, 120, list(server.answers), classes=classes)
    assert dict(answers()[["text", "label"]].to_numpy()) == {text: server.answers[text] for text in server.texts}
    assert len(answers()) == 120


@pytest.mark.slow
def test_themes_get_names_that_differ_and_that_classes_reads(server, cli):
    names = {1: f"Fees > {KEY}", 2: "fees", 3: "Cards", 4: "CARDS!", 5: "(no answer)"}
    server.fault = lambda number, _: completion(json.dumps({"name": names[number], "description": "About\nmoney."}))
    words = ["themes", "pool.csv", "-n", "3", "--embeddings", "none", "--llm", "tiny", "-o", "draft.csv"]
    assert "no default server" in cli(*words).refusal()
    assert "no name of its own" in cli(*words, "--llm-url", server.url).err
    draft = pd.read_csv("draft.csv")
    assert draft["label"][:2].tolist() == ["Fees ***", "Cards"]
    assert draft["description"].str.startswith("About money. ").tolist() == [True, True, False]
    prompt = Categorizer(classes="draft.csv").ask("pool.csv", n=1, dry_run=True).prompt
    assert all(f'- "{name}"' in prompt for name in draft["label"])
