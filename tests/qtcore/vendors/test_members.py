import pytest

from qtcore import InputError, fetch_members, read_universe

HEADER = b"ticker,start_date,end_date\n"
SPELLS = b"OLD,1996-01-02,2008-09-17\nNA,1996-01-02,2001-01-02\n" + b"".join(
    b"T%d,2010-03-01,\n" % number for number in range(503)
)


def test_the_list_is_saved_with_its_credit_and_kept_up_to_date(vendor, primo, tmp_path):
    out = tmp_path / "members.csv"
    vendor.mishaps = [(200, HEADER + SPELLS), (200, HEADER + SPELLS + b"NEW,2024-06-24,\n")]
    primo("fetch", "members", "sp500", "--out", out)
    result = primo("fetch", "members", "sp500", "--out", out)
    assert vendor.requests[0]["path"] == "/fja05680/sp500/master/sp500_ticker_start_end.csv"
    assert "fja05680/sp500 (MIT licence). Its latest change is on 2024-06-24" in result.out
    assert "fja05680/sp500" in (tmp_path / "members.csv.meta.json").read_text()
    assert len(read_universe(out)) == 506
    assert "OLD,1996-01-02,2008-09-17\n" in out.read_text()


def test_an_edited_list_is_replaced_only_by_force(vendor, tmp_path):
    out, vendor.answer = tmp_path / "members.csv", lambda request: (200, HEADER + SPELLS)
    fetch_members("sp500", out)
    out.write_text("mine")
    with pytest.raises(InputError, match="--force"):
        fetch_members("sp500", out)
    assert len(fetch_members("sp500", out, force=True)) == 505


@pytest.mark.parametrize(
    "reply", [(404, b""), (200, b"<html>Sign in</html>"), (200, HEADER + SPELLS[:51]), (200, b"")]
)
def test_a_bad_reply_replaces_nothing(vendor, tmp_path, reply):
    out, vendor.mishaps = tmp_path / "members.csv", [(200, HEADER + SPELLS), reply]
    before = fetch_members("sp500", out)
    with pytest.raises(InputError, match="fja05680/sp500"):
        fetch_members("sp500", out)
    assert read_universe(out).equals(before)


def test_the_real_list_passes_unchanged(vendor, real_data, tmp_path):
    real = real_data / "sp500/members.csv"
    vendor.answer = lambda request: (200, real.read_bytes())
    fetch_members("sp500", tmp_path / "members.csv")
    assert read_universe(tmp_path / "members.csv").equals(read_universe(real))
