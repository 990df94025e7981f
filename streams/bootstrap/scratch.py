"""A private temporary folder that goes when this process does, however that ends."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Its input ends when this process does. It renames first, so that no worker adds a file meanwhile.
_REMOVER = """
import os, shutil, sys
sys.stdin.read()
os.rename(sys.argv[2], sys.argv[2] + "-removed")
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    prefix = "shelfcast-bootstrap-"
    with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as outer:
        (folder := Path(outer, "files")).mkdir()
        # In its own session, since a terminal that closes ends every process of this one.
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _REMOVER, outer, folder],
            stdin=subprocess.PIPE,
            start_new_session=True,
        ):
            yield folder
