"""The rule against the best possible policy, where the stock and demand's distribution are known.

An order is placed each afternoon for the next morning. Value iteration over every stock by age
gives the exact average cost of both.
"""

import numpy as np
import pytest
from scipy import stats

from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS
from shelfcast.models.core.ordering.rule import Terms, order_quantity
from shelfcast.models.core.ordering.scenarios import Demand, Supply

MARGIN, AFTERNOON = 0.65, 0.45


def demand(mean):
    """Its variance is twice its mean."""
    return stats.nbinom(mean, 0.5)


class Shop:
    def __init__(self, life, pace, case, freshest, missing):
        self.life, self.pace, self.case = life, pace, case
        self.freshest, self.missing = freshest, missing
        size = int(2.2 * pace + case) // case * case + 1
        self.lots = np.indices((size,) * life).reshape(life, -1)  # [oldest first, state]
        states, strides, has = np.arange(size**life), size ** np.arange(life)[::-1], self.lots > 0
        self.less_oldest = states - strides[has.argmax(axis=0)] * has.any(axis=0)
        self.less_newest = states - strides[::-1][has[::-1].argmax(axis=0)] * has.any(axis=0)
        self.next_morning = (states % size ** (life - 1) * size)[:, None] + np.arange(0, size, case)
        self.chances = {s: demand(pace * s).pmf(np.arange(4 * pace)) for s in (AFTERNOON, 0.55)}

    def before_trading(self, cost, share):
        """What each state is expected to cost before this share of a day's shoppers come."""
        expected = 0
        for chance in self.chances[share] / self.chances[share].sum():
            expected, if_empty = expected + chance * cost, cost[0] + MARGIN
            cost = (
                cost[self.less_oldest] * (1 - self.freshest)
                + cost[self.less_newest] * self.freshest
            )
            cost[0] = if_empty
        return expected

    def daily_cost(self, cases=None):
        """Of ordering these cases in each state, or else the best number."""
        cost, gains = np.zeros(self.lots.shape[1]), []
        for _ in range(16):
            morning = self.before_trading(cost, 0.55)[self.next_morning]
            night = morning * (1 - self.missing) + morning[:, :1] * self.missing
            choices = self.before_trading(night + self.lots[0][:, None], AFTERNOON)
            chosen = choices.min(axis=1) if cases is None else choices[np.arange(len(cost)), cases]
            gains.append(chosen[0])
            cost = 0.8 * (chosen - chosen[0]) + 0.2 * cost
        return np.mean(gains[-4:])

    def rule(self):
        ones, units = np.ones(self.lots.shape[1], int), np.arange(400)
        daily = np.array([AFTERNOON] + [1] * (HORIZON_DAYS - 1)) * self.pace
        quantiles = [
            np.interp(LEVELS, np.append(0, demand(mean).cdf(units)), np.append(0, units + 0.5))
            for mean in daily.cumsum()
        ]
        in_date = np.array([self.lots[day + 1 :].sum(axis=0) for day in range(HORIZON_DAYS)])
        mess = (ones * self.freshest, 1.0, ones * self.missing)
        supply = Supply(self.lots.sum(axis=0), 0 * ones, 0 * in_date, in_date, *mess)
        values = (1, 2, self.life, self.case, 0, self.next_morning.shape[1] - 1, np.nan, MARGIN)
        terms = Terms(*(ones * value for value in values), display=0 * ones[:, None])
        forecast = ones[:, None, None] * quantiles, ones[:, None] * daily
        return order_quantity(Demand(*forecast, HORIZON_DAYS), supply, terms).cases


@pytest.mark.parametrize(("freshest", "missing"), [(0, 0), (0.4, 0.03)])
@pytest.mark.parametrize(("life", "pace", "case"), [(2, 7, 2), (2, 16, 8), (3, 5, 2), (3, 7, 6)])
def test_the_rule_costs_little_more_than_the_best_policy(life, pace, case, freshest, missing):
    shop = Shop(life, pace, case, freshest, missing)
    ratio = shop.daily_cost(shop.rule()) / shop.daily_cost()
    assert 0.999 < ratio < 1.03
