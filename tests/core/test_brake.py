import pytest

from nudge_core.alerts.brake import BrakeSettings, Firing, find_surges, unaccepted


def surges(history, now, kind="warning", active=1000):
    earlier = [Firing(active, {"r": count}) for count in history[-12:]]
    return find_surges(Firing(active, {"r": now}), earlier, len(history), {"r": kind}, BrakeSettings())


@pytest.mark.parametrize(
    ("history", "now", "kind", "trips"),
    [
        pytest.param([], 300, "warning", False, id="a first month"),
        pytest.param([], 500, "warning", True, id="half the bank, at once"),
        pytest.param([], 500, "praise", False, id="half the bank is praised"),
        pytest.param([0] * 5, 120, "warning", False, id="a rule has its history at last"),
        pytest.param([0] * 11, 120, "warning", True, id="a silent rule wakes"),
        pytest.param([20] * 11, 60, "warning", False, id="a December three times as busy"),
        pytest.param([20] * 11, 100, "warning", True, id="five times as busy"),
        pytest.param([90] + [20] * 11, 100, "warning", False, id="as last December"),
        pytest.param([20] * 5 + [200] * 6, 200, "warning", True, id="a fault that lasts"),
        pytest.param([0] * 5 + [29, 31, 34, 60, 75], 113, "warning", False, id="a gradual rise"),
        pytest.param([0, 0, 3, 3, 40, 140], 210, "tip", False, id="a tip in a young bank"),
        pytest.param([2] * 11, 30, "warning", False, id="a rare rule's bad month"),
    ],
)
def test_what_trips_the_brake(history, now, kind, trips):
    assert bool(surges(history, now, kind)) == trips


def test_a_handful_of_customers_trips_nothing():
    assert not surges([0] * 11, 19, active=20)


def test_an_acceptance_does_not_cover_a_worse_restatement():
    assert not unaccepted(surges([], 520), {"r": 500})
    assert unaccepted(surges([], 700), {"r": 500})


def test_an_accepted_jump_is_usual_from_then_on():
    earlier = [*[Firing(1000, {"r": 20})] * 9, Firing(1000, {"r": 200}, accepted={"r"})]
    assert not find_surges(Firing(1000, {"r": 210}), earlier, 10, {}, BrakeSettings())
