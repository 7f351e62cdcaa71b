from types import SimpleNamespace

import httpx
import pytest

from qtcore import InputError
from qtcore.remote import TransientError, excerpt, read_key, retry


def refusal(status, code=None, wait=None):
    error = Exception(status)
    error.status_code, error.code = status, code
    error.response = SimpleNamespace(headers={"retry-after": wait} if wait else {})
    return error


def waits_before_giving_up(error):
    def call():
        raise error

    waits = []
    with pytest.raises(type(error)):
        retry(call, sleep=waits.append)
    return waits


@pytest.mark.parametrize(
    ("error", "attempts"),
    [
        (refusal(429), 7),
        (refusal(503), 7),
        (httpx.ReadTimeout("slow"), 7),
        (ConnectionResetError(), 7),
        (TransientError(), 5),
        (refusal(429, code="insufficient_quota"), 1),
        (refusal(401), 1),
        (ValueError(), 1),
    ],
)
def test_only_transient_failures_are_retried_and_the_waits_double(error, attempts):
    waits = waits_before_giving_up(error)
    assert len(waits) == attempts - 1
    assert all(1 <= wait / 2**number <= 1.25 for number, wait in enumerate(waits))


@pytest.mark.parametrize(("asked", "waited"), [("45.5", 45.5), ("86400", 120)])
def test_a_requested_wait_is_kept_within_reason(asked, waited):
    assert set(waits_before_giving_up(refusal(429, wait=asked))) == {waited}


@pytest.mark.parametrize("padding", [0, 295, 1995])
def test_no_part_of_a_key_survives_a_cut(padding):
    words = " " * (padding - 290) + "x" * min(padding, 290) + "secretkey123\x1b[0m\nand more"
    assert "secr" not in excerpt(words, ["SECRETKEY123"])


def test_an_excerpt_is_one_line_and_keeps_placeholder_keys():
    assert excerpt("none\n\x07 left", ["none", ""]) == "none left"


def test_a_key_that_cannot_be_sent_is_refused_unquoted(monkeypatch):
    monkeypatch.setenv("SOME_KEY", " secret\r\n")
    assert read_key("SOME_KEY") == "secret"
    monkeypatch.setenv("SOME_KEY", "secret\nkey")
    with pytest.raises(
        InputError, match=r"^SOME_KEY holds characters that no key has. Set it again.$"
    ):
        read_key("SOME_KEY")
