"""Who goes first when requests must wait for the store."""

from harness import aeventually
from wakeline_broker.shell.writing import line as lines
from wakeline_broker.shell.writing.line import RequestLine, Stage


async def test_callers_that_never_rest_are_served_in_turn_however_often_they_are_turned_away():
    line, served = RequestLine(serves=1, keeps=8), []
    places = [line.join(caller, 1) for caller in range(50)]
    for _ in range(150):
        [first] = (place for place in places if place.stage is Stage.SERVED)
        served.append(first.key)
        for place in [first, *(place for place in places if place.stage is Stage.EXPECTED)]:
            line.leave(place)
            places[place.key] = line.join(place.key, 1)
        assert line.bytes[Stage.KEPT] <= 8
    assert served == [*range(50)] * 3


async def test_a_request_that_ran_out_of_time_keeps_its_place():
    line = RequestLine(serves=1, keeps=2)
    first, second, third, _ = (line.join(key, 1) for key in "abcd")
    line.turn_away(second)
    line.leave(second)
    second = line.join("b", 1)
    line.leave(first)
    assert (second.stage, third.stage) == (Stage.SERVED, Stage.KEPT)


async def test_callers_that_never_come_back_hold_nobody_up(monkeypatch):
    monkeypatch.setattr(lines, "_AWAY_SECONDS", 0.01)
    line = RequestLine(serves=1, keeps=4)
    places = [line.join(key, 1) for key in range(20)]
    for place in places[:5]:
        line.leave(place)
    assert [line.join(key, 1).stage for key in "ab"] == [Stage.SERVED, Stage.KEPT]
    await aeventually(lambda: not line.bytes[Stage.OUTSIDE] and not line.bytes[Stage.EXPECTED])
