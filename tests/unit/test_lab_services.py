import subprocess

import pytest

from lab import LabError
from lab.services import Service


def test_a_service_can_be_stopped_and_started_again(tmp_path):
    service = Service("sleeper", tmp_path)
    service.launch("sleep", "60")
    first = service.pid
    service.stop()
    assert not service.running
    service.start()
    assert service.pid != first
    service.stop()


def test_a_recycled_pid_is_left_alone(tmp_path):
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as stranger:
        (tmp_path / "crashed.pid").write_text(str(stranger.pid))
        Service("crashed", tmp_path).stop()
        stranger.terminate()
    assert stranger.returncode == -15


def test_a_service_that_dies_while_starting_shows_its_log(tmp_path):
    service = Service("broken", tmp_path)
    service.launch("sh", "-c", "echo no such flag")
    with pytest.raises(LabError, match="no such flag"):
        service.wait_until(lambda: False)
