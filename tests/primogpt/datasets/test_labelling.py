import json
import threading
import time

import pandas as pd
import pytest
from langchain_openai import ChatOpenAI

import primogpt
from qtcore import FEATURES, InputError
from support import newsroom
from support.chat_server import completion, failure, valid_answer

NEWS, PRICES = newsroom.news(12), newsroom.prices()


@pytest.fixture
def label(server, monkeypatch):
    monkeypatch.setattr("qtcore.remote.FIRST_WAIT_SECONDS", 0)

    def run(news=NEWS, prices=PRICES, **options):
        return primogpt.label(news, prices, "tutor", server=server.url, **options)

    return run


def test_the_command_writes_data_that_training_reads(primo, inputs, server, tmp_path):
    command = ["label", *inputs, "--teacher", "tutor", "--server", server.url]
    assert "Would make 40 calls" in primo(*command, "--dry-run").out
    assert not server.requests

    assert primo(*command, "--out", tmp_path / "data.json").status == 0
    answers = dict(zip(server.questions, map(valid_answer, server.requests), strict=True))
    examples = primogpt.read_examples(tmp_path / "data.json")
    assert len(examples) == len(server.requests) == 40
    assert (examples[0].ticker, str(examples[0].date), examples[0].teacher) == (
        "ACME",
        "2024-01-04",
        "tutor",
    )
    for example in examples:
        assert dict(zip(FEATURES, example.scores, strict=True)) == answers[example.input]
    assert "Would make 0 calls" in primo(*command, "--dry-run").out


def test_only_the_teacher_is_told_the_next_move(label, server):
    news = newsroom.articles(("2024-01-04 07:00", "x"), ("2024-01-05 07:00", "no next move yet"))
    prices = newsroom.bars(["2024-01-02", "2024-01-03", "2024-01-04"], [100, 100.5, 97])
    [student] = label(news, prices, tell_next_move=True)["input"]
    assert student == "Stock: ACME\n- x\nLast move: up 0-1%"
    assert "next session the stock was down 3-4%" in server.questions[0]
    label(news, prices)
    assert student in server.questions[1:]


def test_company_facts_reach_the_student_as_they_did_the_teacher(label, server):
    facts = pd.DataFrame([{"ticker": "ACME", "as_of": "2023-01-02", "name": "Acme"}])
    [student] = label(NEWS[:1], companies=facts)["input"]
    assert "Company: name Acme" in student
    assert server.questions == [student]


def test_labels_are_never_for_a_decision_at_the_close(label):
    with pytest.raises(InputError, match="before the open"):
        label(fill="close")


def test_another_teacher_or_server_is_asked_again(label, server):
    def calls(teacher, url):
        table = primogpt.label(NEWS, PRICES, teacher, server=url, dry_run=True)
        return table.summary["calls"]

    label()
    others = [calls("other", server.url), calls("tutor", f"{server.url}/other")]
    assert (calls("tutor", server.url), others) == (0, [12, 12])


def changed(request, **values):
    return completion(json.dumps(valid_answer(request) | values))


FAULTS = {
    "429": lambda request: failure(429),
    "500": lambda request: failure(500),
    "a proxy's page": lambda request: (502, "<html>Bad gateway</html>"),
    "a page with status 200": lambda request: (200, "<html>Welcome</html>"),
    "a dropped connection": lambda request: (None, ""),
    "no choices": lambda request: (200, "{}"),
    "garbage": lambda request: completion("As a language model, I"),
    "nothing": lambda request: completion(None),
    "a refusal": lambda request: completion(None, refusal="No."),
    "cut short": lambda request: completion(json.dumps(valid_answer(request))[:-1], "length"),
    "a list": lambda request: completion("[1, 2]"),
    "a missing key": lambda request: completion('{"sentiment": 1}'),
    "off the scale": lambda request: changed(request, sentiment=2),
    "a fraction": lambda request: changed(request, sentiment=0.5),
    "a truth value": lambda request: changed(request, sentiment=True),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_changes_nothing(label, server, fault):
    expected = label(NEWS[:3], cache=False)
    server.script = lambda number, request: FAULTS[fault](request) if number in (3, 4) else None
    assert label(NEWS[:3], concurrency=1).equals(expected)
    assert len(server.requests) == 3 + 3 + 2


def test_retry_after_is_obeyed(label, server):
    times = []
    server.retry_after = "0.3"
    server.script = lambda number, _: (
        times.append(time.monotonic()) or (number == 0 and failure(429))
    )
    label(NEWS[:1])
    assert times[1] - times[0] >= 0.3


def test_time_in_a_servers_queue_is_no_reason_to_ask_again(label, server, monkeypatch):
    label(NEWS[:1], cache=False)
    monkeypatch.setattr("primogpt.remote.calls.SILENCE_SECONDS", 1)
    one_at_a_time = threading.Lock()

    def slowly(number, request):
        with one_at_a_time:
            time.sleep(0.15)

    server.script = slowly
    assert len(label(concurrency=12)) == len(server.requests) - 1 == 12


def test_a_silent_server_is_given_up(label, server, monkeypatch):
    monkeypatch.setattr("primogpt.remote.calls.SILENCE_SECONDS", 0.3)
    server.delay = 2
    with pytest.raises(InputError, match="no reply for"):
        label(concurrency=2)
    assert len(server.requests) <= 2


def test_a_teacher_that_takes_no_temperature_gets_none(label, server):
    refusal = failure(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    server.script = lambda _, request: "temperature" in request and refusal
    assert len(label(concurrency=2)) == 12
    assert len(server.requests) <= 14


def test_concurrency_is_bounded(label, server):
    server.delay = 0.1
    label(concurrency=3)
    assert 1 < server.busiest <= 3


@pytest.mark.parametrize(
    "reply", [failure(500), failure(400), failure(429, code="insufficient_quota")]
)
def test_after_an_outage_no_answer_is_paid_for_twice(label, server, reply):
    server.script = lambda number, request: reply if number >= 5 else None
    with pytest.raises(InputError, match="answers so far are kept"):
        label(concurrency=4)
    paid = server.questions[:5]
    server.script, server.requests = lambda *_: None, []
    assert len(label()) == 12
    assert len(server.questions) == 7
    assert not set(paid) & set(server.questions)


def test_a_day_without_a_valid_answer_is_left_out_and_counted(label, server):
    server.script = lambda _, request: "Acme 3 " in str(request) and changed(request, sentiment=9)
    table = label()
    assert (len(table), table.summary["failed"]) == (11, 1)


def test_a_teacher_that_never_answers_validly_is_not_paid_for_long(label, server):
    server.script = lambda *_: completion("Hm.")
    with pytest.raises(InputError, match="no valid scores"):
        label(newsroom.news(200), concurrency=1)
    assert len(server.requests) == 15


@pytest.mark.parametrize("status", [401, 400])
def test_keys_reach_neither_errors_nor_the_wrong_server(label, server, monkeypatch, status):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-openai-key")
    monkeypatch.setenv("PRIMO_API_KEY", "made-up-server-key")
    server.script = lambda *_: failure(status, "Wrong key: made-up-server-key")
    with pytest.raises(InputError) as error:
        label()
    assert "made-up" not in str(error.value)
    assert server.keys == {"Bearer made-up-server-key"}


@pytest.mark.parametrize("key", ["\u201cmade-up\u201d", "made-up\r\nkey"])
def test_a_badly_pasted_key_is_named_as_the_cause(label, monkeypatch, key):
    monkeypatch.setenv("PRIMO_API_KEY", key)
    with pytest.raises(InputError, match="characters that no key has") as error:
        label()
    assert "made-up" not in str(error.value)


def test_nothing_is_paid_for_if_the_file_cannot_be_written(primo, inputs, server, tmp_path):
    out = tmp_path / "news.csv" / "new" / "data.json"
    result = primo("label", *inputs, "--teacher", "tutor", "--server", server.url, "--out", out)
    assert (result.status, server.requests) == (2, [])
    assert "news.csv is not a folder" in result.err


def test_any_chat_model_can_teach(server, monkeypatch):
    def teacher(temperature):
        return ChatOpenAI(model="own", base_url=server.url, api_key="x", temperature=temperature)

    assert set(primogpt.label(NEWS, PRICES, teacher(0))["teacher"]) == {"own"}
    calls = [
        primogpt.label(NEWS, PRICES, teacher(t), dry_run=True).summary["calls"] for t in (0, 1)
    ]
    assert calls == [0, 12]

    monkeypatch.setenv("OPENAI_API_KEY", "x")
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    assert len(primogpt.label(NEWS, PRICES, "openai:gpt-4o")) == 12
    assert server.requests[-1]["model"] == "gpt-4o"


def test_a_teacher_that_cannot_be_set_up_is_explained():
    with pytest.raises(InputError, match="PROVIDER:MODEL"):
        primogpt.label(NEWS, PRICES, "no-such-teacher")
    with pytest.raises(InputError, match="in the form"):
        primogpt.label(NEWS, PRICES, "tutor", server="nowhere")
