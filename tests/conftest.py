import contextlib
import os

import pytest


@pytest.fixture(scope="module")
def new_site(tmp_path_factory):
    """Makes sites that last for the module. No daemon is started."""
    with _sites(tmp_path_factory) as make:
        yield make


@pytest.fixture
def own_site(tmp_path_factory):
    """Makes sites that last for one test. No daemon is started."""
    with _sites(tmp_path_factory) as make:
        yield make


@contextlib.contextmanager
def _sites(tmp_path_factory):
    # Imported late: the pure tier needs no lab.
    import lab
    from tests.harness import Site

    sites = []

    def make(nodes=None, **options):
        if nodes is None and lab.current().mode != "real":
            reason = "no container runs in this lab: real nodes need root on Linux"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        sites.append(stack.enter_context(Site(tmp_path_factory.mktemp("site"), nodes, **options)))
        return sites[-1]

    with contextlib.ExitStack() as stack:
        yield make
    for site in sites:
        assert "Traceback" not in site.log, site.log[-5000:]
