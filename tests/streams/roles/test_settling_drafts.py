import json

from shelfcast.streams.roles import topic_watcher, updater
from shelfcast.streams.roles.health import Health
from tests.streams.roles.test_final_orders import ITEMS, TOPICS, Service
from tests.support.events import at, event, ms, parsed, sale


def test_drafts_are_fitted_to_their_suppliers_limits_once_events_pause(kafka, monkeypatch):
    monkeypatch.setattr(topic_watcher.TopicWatcher, "_watch", lambda self: None)
    service, now = Service(kafka), at(0, 13.5)
    worker = updater.Updater(service.cluster, Health("test", 60))
    worker.take(0)

    def cases_after(seconds, *events):
        if events:
            service.tick(ms(0, 13.5), parsed(events))
        for delivery in service.deliveries()[worker.next_offsets()[0] :]:
            worker.handle(delivery)
        kafka.wait(seconds)
        worker.work({0: len(service.deliveries())})
        worker._host.writer.confirm()
        drafts = (json.loads(each.value()) for each in kafka.messages(TOPICS.recommendations))
        return {draft["item_id"]: draft["cases"] for draft in drafts}

    items = (event("item", now, item_id=name, supplier_id="v") for name in ITEMS)
    cases_after(0, event("supplier", now, supplier_id="v", max_cases=1), *items)
    cases_after(0, *(sale(now, **{name: 10}) for name in ITEMS))
    cases_after(10)
    first = cases_after(10)
    assert sum(first.values()) == 1
    ordered = max(first, key=first.get)
    # More stock frees the one case that the supplier allows. No limit is broken, so it can wait.
    restocked = {"store_id": "s", "item_id": ordered, "kind": "delivery", "quantity": 500}
    assert sum(cases_after(1, event("inventory", at(0, 13.501), **restocked)).values()) == 0
    assert sum(cases_after(0.5).values()) == 0
    assert sum(cases_after(1).values()) == 1
