from shelfcast.models.core.shard.playback import Playback
from tests.support.events import Shop, at, sale
from tests.support.ordering import Grocer, day, day_number, fixed_shard, item, stock

OPENING = [sale(at(0, 8), A=1), stock("count", at(0, 9), 12)]
TERMS = {"case_size": 2, "service_level": 0.8}


class Watching(Shop):
    def __init__(self, *events, **terms):
        self.shard, self.outputs = fixed_shard(), {}
        self.playback = Playback(self.shard, "replay")
        self.playback.pacer.shadow = True
        self.feed(item(at(0), **TERMS | terms), *OPENING, *events)


def test_a_shadow_order_is_the_final_that_would_have_gone_out_without_the_old_systems():
    [final] = Grocer(*OPENING, **TERMS).advance(0, 15).finals()
    shop = Watching(stock("order", at(0, 10), 40, delivery_date=day(1))).advance(0, 15)
    [shadow] = shop.table("shadow_orders")
    assert shadow["cases"] == final["cases"] > 0
    assert (shadow["order_by"], day_number(shadow["delivery_date"])) == (final["order_by"], 1)
    assert (shadow["sold_today"], shadow["expected"]) == (1, [9, 8])
    assert shop.table("recommendations") == []
    # Only the old system's order counts as placed.
    assert shop.draft("A")["on_order"] == 40


def test_the_old_systems_earlier_deliveries_still_count():
    def cases(*events):
        return Watching(*events, lead_time_days=2).advance(0, 15).table("shadow_orders")[0]["cases"]

    assert cases(stock("order", at(0, 10), 40, delivery_date=day(1))) == 0
    assert cases(stock("order", at(0, 10), 40, delivery_date=day(2))) == cases() > 0


def test_after_shadow_mode_the_next_cutoff_is_the_first_with_a_final():
    shop = Watching().advance(0, 15)
    shop.playback.pacer.shadow = False
    shop.feed(sale(at(1, 9), A=1)).advance(1, 15)
    assert [day_number(o["delivery_date"]) for o in shop.table("shadow_orders")] == [1]
    assert [day_number(o["delivery_date"]) for o in shop.table("recommendations")] == [2]
    assert "missed_cutoffs" not in shop.alerts()
