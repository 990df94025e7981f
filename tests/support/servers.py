"""Servers that tests/support/servers.sh fetches."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.tools import tool


def fetched(*server):
    """The server's folder."""
    tool("mvn" if server[0] == "apicurio" else "uv")
    command = ["bash", Path(__file__).with_suffix(".sh"), *server]
    variables = os.environ | {"PYTHON": sys.executable}
    return Path(subprocess.check_output(command, env=variables, text=True).strip())
