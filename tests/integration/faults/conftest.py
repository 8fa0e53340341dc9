import contextlib

import pytest

from tests.integration.faults.proxies import Gate, mysql_wire


@pytest.fixture
def closing():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def gate_for(closing):
    return lambda site: closing.enter_context(contextlib.closing(Gate(site)))


@pytest.fixture
def start(own_site, gate_for):
    """Starts a daemon of the test's own behind a gate."""

    def make(**manager):
        site = own_site(nodes=1, manager=manager)
        gate = gate_for(site)
        site.start(env=gate.env)
        return site, gate

    return make


@pytest.fixture
def wire_for(closing):
    def make(site):
        wire, arguments = mysql_wire(site)
        closing.callback(wire.close)
        return wire, arguments

    return make


@pytest.fixture(scope="module")
def gated(new_site):
    """One daemon behind a gate, for all of a module's tests."""
    recovery = {"pullFailureSeconds": 1, "unschedulableSeconds": 1, "badNodeJobs": 1000}
    site = new_site(nodes=2, gpus=8, manager={"recovery": recovery})
    with contextlib.closing(Gate(site)) as gate:
        site.start(env=gate.env)
        yield site, gate


@pytest.fixture
def gate(gated):
    yield gated[1]
    gated[1].mend()


@pytest.fixture
def site(gated):
    yield gated[0]
    gated[0].nodes.hold = False
