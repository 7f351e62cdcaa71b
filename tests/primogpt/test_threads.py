import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch has another OpenMP")
@pytest.mark.parametrize(("own", "spins"), [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7)])
def test_idle_threads_soon_give_up_their_core_unless_the_user_says_otherwise(own, spins):
    inherited = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
    done = subprocess.run(
        [sys.executable, "-c", "import primogpt.models.hardware"],
        env=inherited | own | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr
