"""Real Paddle training, on CPUs."""

import re

import pytest

from tests.frameworks import install
from tests.harness import IMAGE
from tests.real_pods import example, output, started

ALL_REDUCE = """
import paddle, paddle.distributed as dist
dist.init_parallel_env()
total = paddle.to_tensor([dist.get_rank() + 1.0])
dist.all_reduce(total)
print("rank", dist.get_rank(), "of", dist.get_world_size(), "sum", float(total), flush=True)
"""


@pytest.fixture
def site(own_site):
    return started(own_site, {"permissions": {"*": {"hostPaths": [str(install.ROOT)]}}})


def params(**changes):
    return example("paddle") | install.job_params("paddle") | {"image": IMAGE} | changes


def losses(site, job, index):
    text = output(site, job, f"trainer{index}")
    return [float(loss) for loss in re.findall(rf"trainer {index} pass \d+ loss (\S+)", text)]


def test_the_loss_falls_through_parameter_servers(site):
    # Trainers of three GPUs cannot share a node of four.
    job = site.submit(**params(resourcegpu=3, pservers=2))
    site.wait(job, "finished", seconds=240)
    first, second = losses(site, job, 0), losses(site, job, 1)
    assert len(first) == len(second) == 15
    assert max(first[-1], second[-1]) < max(first[0], second[0]) / 20
    site.wait_until_cleared(job)


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_trainer_is_replaced_and_trains_on(site, lost):
    job = site.submit(**params(faultTolerant=True))
    site.until(lambda: len(losses(site, job, lost)) >= 2, "some passes", 180)
    site.api.request("DELETE", site.path("pods", f"{job}-trainer{lost}"))
    assert site.wait(job, "finished", seconds=240)["attempt"] == 1
    assert output(site, job, f"trainer{lost}").count("pass 0 loss") == 2
    assert losses(site, job, lost)[-1] < 1  # from about 30


@pytest.mark.parametrize("launcher", ["", "-m paddle.distributed.launch"])
def test_a_collective_runs_from_its_package(site, launcher):
    package = site.storage / "work/alice/package"
    package.mkdir(parents=True)
    package.chmod(0o777)
    (package / "reduce.py").write_text(ALL_REDUCE)
    job = site.submit(**params(mode="collective", package="package", cmd=f"python3 {launcher} reduce.py"))
    site.wait(job, "finished", seconds=120)
    for index in (0, 1):
        assert re.findall(r"rank (\d) of 2 sum 3.0", output(site, job, f"trainer{index}")) == [str(index)]
