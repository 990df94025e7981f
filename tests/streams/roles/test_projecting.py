"""The projection is made in the time that sales leave."""

from shelfcast.models.core.shard import projector
from shelfcast.streams.roles import topic_watcher, updater
from shelfcast.streams.roles.health import Health
from tests.streams.roles.test_final_orders import Service
from tests.support.events import at, ms, parsed, sale

SLICE_SECONDS = 0.1


def test_it_rests_between_slices_while_events_arrive_and_not_once_they_pause(kafka, monkeypatch):
    monkeypatch.setattr(topic_watcher.TopicWatcher, "_watch", lambda self: None)
    monkeypatch.setattr(projector, "_ROWS_AT_ONCE", 1)
    slices, project = [], projector.project

    def slowly(*given):
        kafka.wait(SLICE_SECONDS)
        slices.append(project(*given))
        return slices[-1]

    monkeypatch.setattr(projector, "project", slowly)
    service = Service(kafka).tick(ms(0, 13.5), parsed([sale(at(0, 13.5), D=1, E=1)]))
    worker = updater.Updater(service.cluster, Health("test", 60))
    worker.take(0)

    def slices_after(seconds):
        kafka.wait(seconds)
        worker.work({0: len(service.deliveries())})
        return len(slices)

    first, second = service.deliveries()
    worker.handle(first)
    assert slices_after(0) == 0, "the log is not replayed yet"
    worker.handle(second)
    assert [slices_after(seconds) for seconds in (0, 0.2, 0.1, 0.2, 0)] == [1, 1, 1, 2, 2]
    assert [slices_after(seconds) for seconds in (2, 0, 0, 0)] == [3, 4, 5, 5]
    assert sorted(each["item_id"].item() for each in slices) == list("ABCDE")
