import subprocess
import sys

import pytest

SCRIPT = """
import atexit, os, sys
from shelfcast.streams import cli

class Client:
    def __del__(self, write=os.write):
        write(1, b" Python is being taken apart.")

def command(prog_name):
    sys.client = Client()
    atexit.register(print, " Tidied up.", end="")
    print("Done.", end="")
    sys.exit(int(sys.argv[1]))

cli.build_app = lambda: command
cli.main()
"""


@pytest.mark.parametrize("status", [0, 3])
def test_a_command_ends_while_python_can_still_answer_a_kafka_clients_thread(status, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [sys.executable, "-c", SCRIPT, str(status)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (status, "Done. Tidied up.", "")
