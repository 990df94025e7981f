"""Axes: where a value lies on the page, and which values get a label."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from shelfcast.models.core.arrays import Array

_EPOCH = datetime(1970, 1, 1)
_HOUR = 1 / 24
_DAY_STEPS = (_HOUR, 2 * _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, 1, 2, 7, 14)


def as_numbers(values: Iterable[Any]) -> Array:
    """Floats, with NaN for gaps. Dates and times become days, on the clock they are given in."""
    numbers = np.array([_as_number(value) for value in values], float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _as_number(value: Any) -> float:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[ms]").item()
    if isinstance(value, datetime):
        return (value.replace(tzinfo=None) - _EPOCH) / timedelta(days=1)
    if isinstance(value, date):
        return (value - _EPOCH.date()).days
    return math.nan if value is None else float(value)


def format_number(value: float) -> str:
    """About three significant digits, with whole numbers in full."""
    if value == round(value) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3g}"


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, values: Any) -> Any:
        share = (values - self.low) / (self.high - self.low)
        return np.round(self.start + share * (self.end - self.start), 1)


def extent(arrays: Iterable[Array], include_zero: bool) -> tuple[float, float]:
    values = np.concatenate([*arrays, [0.0] if include_zero else []])
    values = values[~np.isnan(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    if high - low > 1e-9 * max(abs(low), abs(high), 1e-9):
        return low, high
    margin = max(abs(low) * 1e-6, 1.0)
    return (low, high + margin) if low == 0 else (low - margin, high + margin)


def round_ticks(low: float, high: float, count: int = 5) -> list[float]:
    """Round values that reach from at most `low` to at least `high`."""
    rough = (high - low) / count
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [float(f"{index * step:.12g}") for index in range(first, last + 1)]


def time_ticks(low: float, high: float, count: int = 8) -> list[tuple[float, str]]:
    """Labelled hours, days, Mondays or months, for a range in days since 1970."""
    step = next((step for step in _DAY_STEPS if (high - low) / step <= count), None)
    if step is None:
        first, last = (np.datetime64(int(end), "D").astype("datetime64[M]") for end in (low, high))
        months = np.arange(first, last + 1)
        days = months[:: math.ceil(len(months) / count)].astype("datetime64[D]").astype(float)
        return [(day, f"{_moment(day):%b %Y}") for day in days if low <= day <= high]
    monday = 4 if step >= 7 else 0
    days = monday + step * np.arange(
        math.ceil((low - monday) / step - 1e-6), math.floor((high - monday) / step + 1e-6) + 1
    )
    return [(day, time_label(day, short=True)) for day in days.tolist()]


def time_label(day: float, short: bool = False) -> str:
    moment = _moment(day)
    if moment.hour or moment.minute:
        return f"{moment:%H:%M}" if short else f"{moment:%a} {moment.day} {moment:%b %H:%M}"
    return f"{moment.day} {moment:%b}" if short else f"{moment:%a} {moment.day} {moment:%b %Y}"


def _moment(day: float) -> datetime:
    return _EPOCH.replace(tzinfo=UTC) + timedelta(minutes=round(day * 1440))
