"""The search for the cheapest cases, against trying every order."""

from itertools import product

import numpy as np
import pytest

from shelfcast.models.core.ordering.limits import Limits, Lines, Verdict, fit


def lines_of(cases, group=None, **fields):
    ones = np.ones(len(cases))
    plain = {
        "adjustable": ones > 0,
        "held": ones < 0,
        "required": ones * 0,
        "min_cases": ones * 0,
        "max_cases": ones * 1e6,
        "case_value": ones,
        "per_cycle": ones,
        "per_life": ones,
    }
    group = np.zeros(len(cases), int) if group is None else group
    return Lines(group, np.array(cases), **plain | {k: np.array(v) for k, v in fields.items()})


def limits_of(size=1, **stated):
    plain = dict.fromkeys(("min_cases", "min_value", "placed_cases", "placed_value"), 0)
    return Limits(
        **{k: np.zeros(size) + v for k, v in (plain | {"max_cases": 1e9} | stated).items()}
    )


def bowls(best, over, under):
    def cost(cases, lines):
        gap = cases - np.asarray(best)[lines]
        return gap**2 * np.where(gap > 0, np.asarray(over)[lines], np.asarray(under)[lines])

    return cost


def test_it_finds_the_cheapest_order_of_all():
    random, groups = np.random.default_rng(0), 200
    best, slopes = random.integers(0, 5, 3 * groups), random.lognormal(0, 2, (2, 3 * groups))
    low = random.integers(0, 13, groups)
    high, cost = low + random.integers(0, 4, groups), bowls(best, *slopes)
    lines = lines_of(best, np.arange(3 * groups) // 3)
    cases, verdicts = fit(lines, limits_of(groups, min_cases=low, max_cases=high), cost)
    every = np.array(list(product(range(16), repeat=3)))
    total = every.sum(axis=1)
    for group, own in enumerate(np.arange(3 * groups).reshape(-1, 3)):
        allowed = every[(total == 0) | (total >= low[group]) & (total <= high[group])]
        assert cases[own].tolist() == allowed[cost(allowed, own).sum(axis=1).argmin()].tolist()
    assert set(verdicts) == {Verdict.FITS, Verdict.RAISED, Verdict.CUT, Verdict.WAITS}


@pytest.mark.parametrize("scale", [1, 3000])
def test_no_order_breaks_a_limit_unless_it_says_so(scale):
    random, groups, size = np.random.default_rng(scale), 400, 1600
    least = random.choice([0, 0, 3], size)
    proposed = random.integers(0, 6, size) * scale
    proposed = proposed * (proposed >= least)
    lines = lines_of(
        proposed,
        random.integers(0, groups, size),
        adjustable=random.random(size) < 0.9,
        held=random.random(size) < 0.15,
        min_cases=least,
        max_cases=random.choice([5 * scale, 1e6], size),
        case_value=random.uniform(1, 20, size),
    )
    low, value = (random.integers(0, top, groups) * scale for top in (20, 200))
    high = low + random.integers(0, 20, groups) * scale
    limits = limits_of(groups, min_cases=low, min_value=value, max_cases=high)
    slopes = random.lognormal(-2, 2, (2, size)) / scale
    cases, verdicts = fit(lines, limits, bowls(proposed, *slopes))

    def total(values):
        return np.bincount(lines.group, values, groups)

    placed = cases * ~lines.held * (verdicts != Verdict.BROKEN)
    enough = (total(placed) >= low) & (total(placed * lines.case_value) >= value - 1e-6)
    assert (
        (total(placed) == 0) | enough & (total(cases * (verdicts != Verdict.BROKEN)) <= high)
    ).all()
    assert (total(placed) > 0).mean() > 0.4
    assert ((cases == 0) | (cases >= least) & (cases <= lines.max_cases)).all()
    assert (cases == proposed)[~lines.adjustable].all()


def test_a_full_order_reaches_its_minimum_value_with_dearer_cases():
    lines, cost = lines_of([20, 0], case_value=[2, 60]), bowls([20, 0], [9, 9], [1, 1])
    cases, verdicts = fit(lines, limits_of(min_value=100, max_cases=20), cost)
    assert cases.tolist() == [18, 2] and verdicts.tolist() == [Verdict.CUT, Verdict.RAISED]


def test_what_the_range_requires_is_cut_last():
    cost = bowls([1, 5], [1, 1], [0.001, 1])
    assert fit(lines_of([1, 5]), limits_of(max_cases=3), cost)[0].tolist() == [0, 3]
    assert fit(lines_of([1, 5], required=[1, 0]), limits_of(max_cases=3), cost)[0].tolist() == [
        1,
        2,
    ]


def test_a_minimum_value_with_an_unknown_cost_goes_to_a_person():
    lines = lines_of([2, 2], case_value=[np.nan, 1])
    cases, verdicts = fit(lines, limits_of(min_value=50), bowls([2, 2], [0, 0], [1, 1]))
    assert (cases.tolist(), set(verdicts)) == ([2, 2], {Verdict.BROKEN})
