"""Real GraphScope engines on two nodes."""

import pytest

from tests.frameworks import install
from tests.harness import IMAGE
from tests.real_pods import example, output, started

PROGRAM = """
printf '%s\\n' from,to,length 1,2,7 1,3,9 2,3,10 3,4,11 >/job/roads.csv
printf '%s\\n' id,size 1,0.5 2,1.5 3,2.5 4,3.5 >/job/towns.csv
python3 -u - <<'END'
import os
import graphscope

session = graphscope.session(addr=os.environ["GRAPHSCOPE_ADDRESS"])
graph = session.g().add_vertices("/job/towns.csv", "town").add_edges("/job/roads.csv", "road")
{}
session.close()
os._exit(0)  # The learning engine's client can corrupt the heap while Python exits.
END
"""
GREMLIN = """
query = session.interactive(graph)
print("counts", *(query.execute(f"g.{kind}().count()").all().result() for kind in "VE"))
"""
SAMPLING = """
import numpy
learner = session.graphlearn(graph, nodes=[("town", ["size"])], edges=[("town", "road", "town")])
print("sizes", learner.get_nodes("town", numpy.array([1, 2, 3, 4])).float_attrs.flatten().tolist())
"""


@pytest.fixture
def site(own_site):
    return started(own_site, {"permissions": {"*": {"hostPaths": [str(install.ROOT)]}}})


def submit(site, **changes):
    return site.submit(
        **example("graphscope") | install.job_params("graphscope") | {"image": IMAGE} | changes
    )


def test_two_engines_find_the_shortest_paths(site):
    job = submit(site)
    site.wait(job, "running", seconds=300)
    assert {site.pod(f"{job}-engine{index}")["spec"]["nodeName"] for index in (0, 1)} == set(site.lab.nodes)
    site.wait(job, "finished", seconds=300)
    assert "engines engine-0,engine-1 distances [0, 7, 9, 20, 20, 11]" in output(site, job)
    site.wait_until_cleared(job)


def test_the_interactive_and_learning_engines_see_the_whole_graph(site):
    job = submit(site, enabledEngines="gae,gie,gle", cmd=PROGRAM.format(GREMLIN + SAMPLING))
    site.wait(job, "finished", seconds=400)
    assert "counts [4] [4]" in output(site, job)
    assert "sizes [0.5, 1.5, 2.5, 3.5]" in output(site, job)


def test_a_dead_coordinator_ends_the_job_and_leaves_nothing(site):
    job = submit(
        site, numWorkers=1, cmd="kill -KILL $(ss -Hltnp sport 63800 | grep -oP 'pid=\\K\\d+'); sleep 600"
    )
    assert "the coordinator ended with status 137" in site.wait(job, "failed", seconds=300)["errorMsg"]
    site.wait_until_cleared(job)
