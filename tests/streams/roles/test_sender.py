import threading

import pytest

from shelfcast.streams.roles.sender import Sender


def test_jobs_wait_their_turn_without_holding_up_the_worker():
    sender, gate, done = Sender(), threading.Event(), []
    sender.send(gate.wait)
    for number in range(3):
        sender.send(lambda number=number: done.append(number))
    assert (sender.waiting(), done) == (4, [])
    gate.set()
    for number in range(3, 50):
        sender.send(lambda number=number: done.append(number))
        assert sender.waiting() <= 8
    sender.finish()
    assert done == list(range(50))


def test_nothing_goes_out_after_what_has_failed():
    sender, gate, done = Sender(), threading.Event(), []

    def fail():
        gate.wait()
        raise OSError("the final orders were lost")

    sender.send(fail)
    later = [sender.send(lambda: done.append("draft")) for _ in range(2)]
    gate.set()
    for call in (later[-1].result, sender.finish, lambda: sender.send(done.clear)):
        with pytest.raises(OSError, match="were lost"):
            call()
    assert done == []
