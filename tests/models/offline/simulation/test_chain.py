from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shelfcast.models.core.clock import weekday
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.errors import ShelfcastError

SMALL = ChainSpec(stores=3, items=12, days=21)


@pytest.fixture(scope="module")
def chain():
    return simulate_chain(ChainSpec(stores=8, items=150, days=140))


def test_the_seed_decides_everything():
    first, again = (simulate_chain(SMALL).history() for _ in range(2))
    assert_frame_equal(first.lines, again.lines)
    assert_frame_equal(first.sales, again.sales)
    assert not first.sales.equals(simulate_chain(replace(SMALL, seed=1)).history().sales)


def test_lines_add_up_to_daily_sales():
    history = simulate_chain(SMALL).history()
    daily = history.sales.filter(pl.col("units") > 0).select("date", "store_id", "item_id", "units")
    assert_frame_equal(history.daily_units(), daily, check_row_order=False)


def test_the_assortment_is_fresh_and_mixed(chain):
    assert chain.items["shelf_life_days"].is_between(2, 10).all()
    assert chain.items["name"].is_unique().all()
    assert (chain.items["unit_cost"] < chain.items["regular_price"] * 0.65).all()
    slow, fast = np.quantile(chain.expected.mean(axis=2), [0.03, 0.97])
    assert slow < 1.5 and fast > 40


def test_about_a_fifth_is_on_promotion_and_sells_more(chain):
    promo = chain.promotions.promo
    assert 0.17 < promo.mean() < 0.23
    relative = chain.demand.sum(axis=3) / chain.shelf[..., None]
    assert 1.8 < relative[promo].mean() / relative[~promo].mean() < 3.5


def test_a_promotions_lift_lasts_and_is_shared_between_stores(chain):
    lift, promo = chain.promotions.log_lift, chain.promotions.promo
    running = promo[..., 1:] & promo[..., :-1]
    assert np.corrcoef(lift[..., 1:][running], lift[..., :-1][running])[0, 1] > 0.95
    both = promo[0] & promo[1]
    assert 0.5 < np.corrcoef(lift[0][both], lift[1][both])[0, 1] < 0.95


def test_closed_days_sell_nothing():
    chain = simulate_chain(replace(SMALL, closed_weekdays=(6,)))
    assert ((chain.demand.sum(axis=(0, 1, 3)) == 0) == (weekday(chain.days) == 6)).all()


def test_a_chain_too_large_for_memory_is_refused():
    with pytest.raises(ShelfcastError, match="store-item-days"):
        simulate_chain(ChainSpec(stores=10_000, items=10_000))
