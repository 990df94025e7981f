import subprocess
import sys

from shelfcast.models.offline.history.folder import write_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.streams.warehouse.client import Warehouse

SCRIPT = """
import sys
from typer.testing import CliRunner
from shelfcast.streams.cli import build_app

for line in sys.argv[1:]:
    result = CliRunner().invoke(build_app(), line.split())
    print(result.exit_code, "numba" in sys.modules)
"""


def test_commands_that_score_nothing_do_not_load_numba(tmp_path):
    write_history(simulate_chain(ChainSpec(1, 2, 10)).history(), tmp_path / "history")
    with Warehouse.embedded(tmp_path / "db") as warehouse:
        warehouse.migrate()
    # With an empty database, the last two find nothing.
    statuses = {
        "--help": 0,
        "check history": 0,
        "query --db db SELECT(1)": 0,
        "orders --db db --delivery 2025-01-01": 1,
        "explain no such --db db": 1,
    }
    command = [sys.executable, "-c", SCRIPT, *statuses]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == [f"{status} False" for status in statuses.values()]


REPLAY = """
import sys
from contextlib import suppress
from shelfcast.streams.cli import main

with suppress(SystemExit):
    main()
import river.drift
print(sorted({"pandas", "scipy.linalg", "scipy.stats.distributions"} & sys.modules.keys()))
from scipy import stats
print(stats.norm.cdf(0))
"""


def test_a_replay_loads_no_library_that_it_does_not_use_until_one_is_read(tmp_path):
    write_history(simulate_chain(ChainSpec(1, 2, 10)).history(), tmp_path / "history")
    command = [sys.executable, "-c", REPLAY, "replay", "history", "--out", "db"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "holds 2 store-items" in done.stdout
    assert done.stdout.splitlines()[-2:] == ["[]", "0.5"]
