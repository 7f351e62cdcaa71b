import importlib
import sys
import threading

import pytest

from qtcore import InputError
from qtcore.pickling import fingerprint, fresh_copy


def test_a_copy_shares_no_closure_with_its_original():
    calls = []

    def count():
        calls.append(1)
        return len(calls)

    assert [fresh_copy(count)(), fresh_copy(count)(), len(calls)] == [1, 1, 0]


def test_what_cannot_be_copied_is_refused_with_a_remedy():
    lock = threading.Lock()
    with pytest.raises(InputError, match="inside the function"):
        fresh_copy(lambda: lock)


def test_the_fingerprint_follows_an_imported_function_its_helpers_and_its_constants(
    tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_reward.py").write_text(
        "from my_helper import scale\nSIZE = 1\ndef reward(step): return scale(SIZE)"
    )
    (tmp_path / "my_helper.py").write_text("def scale(size): return size")
    module = importlib.import_module("my_reward")
    prints = [fingerprint(module.reward), fingerprint(module.reward)]
    (tmp_path / "my_helper.py").write_text("def scale(size): return -size")
    prints.append(fingerprint(module.reward))
    module.SIZE = 2
    prints.append(fingerprint(module.reward))
    del sys.modules["my_reward"], sys.modules["my_helper"]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 3


def test_a_scripts_class_has_the_same_fingerprint_until_its_code_changes():
    def defined(factor):
        script = {"__name__": "__main__"}
        exec(
            f"class Reward:\n def __call__(self, step): return {factor} * Reward.size\n size = 1",
            script,
        )
        return fingerprint(script["Reward"]())

    assert defined(1) == defined(1) != defined(2)
