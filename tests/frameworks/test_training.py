"""The examples train for real, on CPUs."""

import re

import pytest

from tests.frameworks import install
from tests.harness import IMAGE
from tests.real_pods import example, output, started


@pytest.mark.parametrize("framework", ["pytorch", "tensorflow"])
def test_two_workers_learn_the_same_weights(own_site, framework):
    site = started(own_site, {"permissions": {"*": {"hostPaths": [str(install.ROOT)]}}})
    # Workers of three GPUs cannot share a node of four. The GPUs are only a number, so one process each.
    params = example(framework) | install.job_params(framework) | {"image": IMAGE, "resourcegpu": 3}
    job = site.submit(**params | {"cmd": "export PET_NPROC_PER_NODE=1\n" + params["cmd"]})
    site.wait(job, "finished", seconds=240)
    outputs = [output(site, job, f"worker{index}") for index in (0, 1)]
    for text in outputs:
        losses = [float(loss) for loss in re.findall(r"step \d+ loss (\S+)", text)]
        assert len(losses) == 4 and losses[-1] < losses[0] / 1000
    first, second = (re.findall("2 workers, weights .*", text) for text in outputs)
    assert first and first == second
