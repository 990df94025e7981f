"""The usual Faust app for this job: pydantic, a Table, and one ONNX call and one output per line.

It runs Shelfcast's own network, on features that cost nothing to make. The Table is in memory,
with its changelog.

faust_per_event.py BROKER NAME RECEIPTS DATA_DIR MODEL
"""

import json
import math
import os
import sys
import time
from datetime import datetime

import faust
import numpy as np
import onnxruntime
from pydantic import BaseModel

broker, name, receipts, data_dir, model = sys.argv[1:]
CASE_SIZE = 6


class Line(BaseModel):
    item_id: str
    quantity: float
    amount: float | None = None


class Sale(BaseModel):
    event_id: str
    occurred_at: datetime
    store_id: str
    lines: list[Line]


options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
session = onnxruntime.InferenceSession(model, options)
inputs = {
    each.name: np.zeros(
        [size if isinstance(size, int) else 1 for size in each.shape],
        np.float32 if "float" in each.type else np.int64,
    )
    for each in session.get_inputs()
}

app = faust.App(
    name, broker=f"kafka://{broker}", datadir=data_dir, web_enabled=False, topic_partitions=4
)
sales = app.topic(f"{name}-sales", key_type=bytes, value_serializer="raw")
orders = app.topic(f"{name}-orders", key_serializer="raw", value_serializer="json")
sold = app.Table("sold", default=float)


@app.agent(sales)
async def update(stream):
    async for number, message in stream.enumerate(1):
        if number == 1:
            cpu, wall = time.process_time(), time.monotonic()
        sale = Sale.model_validate_json(message)
        for line in sale.lines:
            key = f"{sale.store_id}|{line.item_id}"
            sold[key] = total = sold[key] + line.quantity
            inputs["features"][0] = math.log1p(total)
            demand = float(session.run(None, inputs)[0].flat[-1])
            order = {"units": total, "demand": demand, "cases": math.ceil(demand / CASE_SIZE)}
            await orders.send(key=key.encode(), value=order)
        if number == int(receipts):
            await app.producer.flush()
            spent = {"cpu_seconds": time.process_time() - cpu, "seconds": time.monotonic() - wall}
            print(json.dumps(spent | {"totals_topic": f"{name}-orders"}), flush=True)
            os._exit(0)


faust.Worker(app, loglevel="ERROR", redirect_stdouts=False, quiet=True).execute_from_commandline()
