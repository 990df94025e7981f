"""Quix Streams adds each line to a total per store-item. No validation, model or output.

State is scoped to the message key, which is the store, so nothing is repartitioned. The store is
the default RocksDB with its changelog, committed every 5 seconds.

quix_counter.py BROKER NAME RECEIPTS STATE_DIR
"""

import json
import sys
import time

from quixstreams import Application, State

broker, name, receipts, state_dir = sys.argv[1:]
started: list[float] = []


def count(receipt: dict, state: State) -> None:
    if not started:
        started.extend([time.process_time(), time.monotonic()])
    for line in receipt["lines"]:
        item = line["item_id"]
        state.set(item, state.get(item, 0) + line["quantity"])


app = Application(
    broker_address=broker,
    consumer_group=name,
    auto_offset_reset="earliest",
    state_dir=state_dir,
    use_changelog_topics=True,
    loglevel="WARNING",
)
app.dataframe(app.topic(f"{name}-sales")).update(count, stateful=True)
app.run(count=int(receipts), collect=False)
spent = {"cpu_seconds": time.process_time() - started[0], "seconds": time.monotonic() - started[1]}
print(json.dumps(spent | {"totals_topic": f"changelog__{name}--{name}-sales--default"}))
