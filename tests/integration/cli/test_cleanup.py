"""`orphans` and `hand-back`."""

import json


def test_orphans_are_deleted_only_on_request_and_hand_back_frees_the_rest(own_site):
    site = own_site(nodes=1)
    daemon = site.start()
    for job_id in ("kept", "lost"):
        site.wait(site.submit(job_id), "running")
    assert "stop every replica" in site.cli("hand-back").stderr
    daemon.stop()
    site.sql("DELETE FROM jobs WHERE jobId = 'lost'")
    listed = json.loads(site.cli("orphans", "--json").stdout)
    assert {(each["job"], each["kind"]) for each in listed} == {("lost", "Pod"), ("lost", "Secret")}
    assert "deletionTimestamp" not in site.pod("lost")["metadata"]

    assert site.cli("orphans", "--delete").returncode == 0
    site.wait_until_cleared("lost")
    assert site.pod("kept")["metadata"]["finalizers"]
    assert "Released 1 pods" in site.cli("hand-back").stdout
    assert not {"finalizers", "deletionTimestamp"} & site.pod("kept")["metadata"].keys()
