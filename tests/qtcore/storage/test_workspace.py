import pytest

from qtcore import InputError
from qtcore.storage.workspace import resumable


def make(out, force=False, **options):
    with resumable(out, "work", force, unlisted=["run.json", "metrics.csv"], **options) as work:
        (work.folder / "agents").mkdir(exist_ok=True)
        (work.folder / "agents/weights").write_text("ours")


def test_force_replaces_what_primo_wrote_and_nothing_else(tmp_path):
    make(tmp_path / "out")
    make(tmp_path / "out", force=True)
    (mine := tmp_path / "out/agents/notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt, which is yours"):
        make(tmp_path / "out", force=True)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("in_place", [False, True])
def test_force_spares_a_folder_that_was_never_an_output(tmp_path, in_place):
    (tmp_path / "metrics.csv").write_text("mine")
    with pytest.raises(InputError, match="your"):
        make(tmp_path, force=True, in_place=in_place)
    assert [path.name for path in tmp_path.iterdir()] == ["metrics.csv"]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("second", "expected"), [("same", "ab"), ("other", "aab")])
def test_finished_steps_are_kept_for_the_same_work_alone(tmp_path, in_place, second, expected):
    done = []

    def work(fingerprint, fail):
        with resumable(tmp_path / "out", fingerprint, False, in_place=in_place) as workspace:
            workspace.step("a", lambda: done.append("a"))
            if fail:
                raise KeyboardInterrupt
            workspace.step("b", lambda: done.append("b"))

    with pytest.raises(KeyboardInterrupt):
        work("same", fail=True)
    work(second, fail=False)
    assert ("".join(done), [path.name for path in tmp_path.iterdir()]) == (expected, ["out"])
