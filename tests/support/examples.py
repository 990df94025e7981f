"""The programs in deploy/examples, as processes."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "deploy" / "examples"


@contextmanager
def order_placer(settings, database, group="placer"):
    """Yields a function that waits for the next lines that it prints."""
    command = [sys.executable, "-u", EXAMPLES / "place_orders.py", database]
    command += ["--bootstrap", settings.kafka_bootstrap, "--topic", settings.topics.final_orders]
    command += ["--group", settings.topics.group(group)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda count: [process.stdout.readline().strip() for _ in range(count)]
        finally:
            process.kill()
