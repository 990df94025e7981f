"""What a check reports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from confluent_kafka import KafkaException

from shelfcast.schemas.errors import ShelfcastError


@dataclass(frozen=True)
class Finding:
    """Anything but `ok` ends by saying how to mend it."""

    status: Literal["ok", "warn", "fail"]
    subject: str
    text: str


def guarded(subject: str, check: Iterable[Finding]) -> Iterator[Finding]:
    """A check that raises has failed, and the others still run."""
    try:
        yield from check
    except ShelfcastError as error:
        yield Finding("fail", subject, str(error))
    except KafkaException as error:
        advice = "Check the brokers, and this account's rights to the topics and groups."
        yield Finding("fail", subject, f"{error.args[0].str()}. {advice}")
