"""Any mapping is refused or works, and any message is refused or gives events that are valid.

It runs in a process of its own, under limits. For a longer run: python THIS_FILE SEED ROUNDS
"""

import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.parsing import parse
from shelfcast.models.offline.mapping.samples import with_sample
from shelfcast.models.offline.mapping.topics import read_mapping
from shelfcast.schemas.errors import ShelfcastError
from tests.support.mapped import TILL_AND_PRICES, change, encoded, item, price_row, receipt

MEMORY = 2 * 2**30
ROW = price_row(1, "a", 199)
MESSAGES = {
    "till.transactions": [receipt(1, item("2800042007501"), item("7", kind="RETURN"))],
    "erp.public.price": [change("u", ROW | {"article": "b"}, ROW), change("d", ROW)],
}
VALUES = [
    None,
    True,
    "",
    "x" * 5_000,
    -1,
    1e308,
    10**40,
    0.5,
    "NaN",
    "inf",
    "\0",
    "é",
    [],
    {},
    [[{}]],
]
VALUES += [
    {"no": []},
    "9999-12-31",
    "0001-01-01T00:00+14:00",
    2932897,
    -719162,
    "////",
    "2024-02-30",
]
STEPS = ["scale = 1e300", "pad = 128", 'unit = "days"', 'format = "%s"', 'format = "%H%M"']
STEPS += ["decimals = 38", 'decimals = "qty"', 'marks = ["a"]', 'default = ""', "default = 1e999"]
STEPS += ['map = { "1" = [] }', 'zone = "Pacific/Apia"', "inclusive = true", "optional = true"]
PATHS = ["qty", "till", "items", "items[0].ean", "store", "$.op", "$", "price", "first_day", "a.b"]
WORDS = [*PATHS[:4], "(", ")", ",", "1", "'a'", "-", "*", "/", "=", "IS NULL", "NOT", "AND", "NULL"]
WORDS += ["LIKE", "IN (", "BETWEEN 1 AND", "LEFT(", "SUBSTR(", "ROUND(", "COALESCE(", "NULLIF("]


def damaged_mapping(rng, lines):
    lines = list(lines)
    for place in rng.sample(
        [n for n, line in enumerate(lines) if " = " in line], rng.randint(0, 2)
    ):
        key, path = lines[place].split(" = ")[0], rng.choice(PATHS)
        sql = " ".join(rng.choices(WORDS, k=rng.randint(1, 5)))
        sql += ")" * (sql.count("(") - sql.count(")"))
        source = rng.choice(
            [f'from = "{path}"', f'from = ["{path}", "till"]', f'sql = "{sql}"', "value = 1"]
        )
        rule = ", ".join([source, *rng.sample(STEPS, rng.randint(0, 2))])
        given = rng.choice([f"{{ {rule} }}"] * 4 + [f'"{path}"', f'"{sql}"', "1", "[]", "{}"])
        lines[place] = f"{key} = {given}"
    return "\n".join(lines)


def damaged(rng, node):
    if rng.random() < 0.06:
        return rng.choice(VALUES)
    if isinstance(node, dict):
        return {key: damaged(rng, each) for key, each in node.items() if rng.random() > 0.01}
    return [damaged(rng, each) for each in node] if isinstance(node, list | tuple) else node


def results(topic, messages, first):
    mapped = topic.read(messages, "t", range(first, first + len(messages)))
    for number, reason, value in mapped.faults.rows():
        assert with_sample(reason, value, messages[number])
    bare = {k: f.with_columns(raw=pl.lit(None, pl.Binary)) for k, f in mapped.events.tables.items()}
    events = Events(bare).json_lines()["json"].to_list()
    refused = parse(events, "t", range(len(events)))[1]
    assert refused.is_empty(), refused.select("reason", "payload").row(0)
    stated = [re.sub(rb',"\w+":null', b"", each) for each in events]
    return stated, mapped.letters["position"].to_list()


def fuzz(seed, rounds, file):
    rng, lines, tried = random.Random(seed), TILL_AND_PRICES.read_text().splitlines(), 0
    for _ in range(rounds):
        text = damaged_mapping(rng, lines)
        file.write_text(text)
        try:
            topics = read_mapping(file)
        except ShelfcastError as error:
            assert file.name in str(error)
            continue
        print(json.dumps(set(text.splitlines()) - set(lines), default=list), flush=True)
        for name in topics.keys() & MESSAGES.keys():
            messages = encoded(damaged(rng, rng.choice(MESSAGES[name])) for _ in range(30))
            messages[-1] = messages[-1][: rng.randrange(200)]
            whole, tried = results(topics[name], messages, 0), tried + 1
            first, rest = (
                results(topics[name], messages[:1], 0),
                results(topics[name], messages[1:], 1),
            )
            apart = first[0] + rest[0], first[1] + rest[1]
            assert whole == apart, [set(a) ^ set(b) for a, b in zip(whole, apart, strict=True)]
    assert tried > rounds / 2


def test_under_a_cap_on_memory_and_time():
    root = Path(__file__).parents[4]
    paths = os.pathsep.join([str(root), os.environ.get("PYTHONPATH", "")])
    variables = os.environ | {"PYTHONPATH": paths, "POLARS_MAX_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-P", __file__, "0", "24"], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-500:] + done.stderr


if __name__ == "__main__":
    seed, rounds = map(int, sys.argv[1:])
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (30 + rounds, 30 + rounds))
    with tempfile.TemporaryDirectory() as folder:
        fuzz(seed, rounds, Path(folder) / "fuzzed.toml")
