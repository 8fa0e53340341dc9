"""What a command finds in its pod, and how it ends."""

import random
import shlex

import pytest

from tests.harness import IMAGE, decode
from tests.real_pods import ALICE, BUSYBOX, directory, output, started

either_image = pytest.mark.parametrize("image", [IMAGE, BUSYBOX])


@pytest.fixture(scope="module")
def site(new_site):
    return started(new_site)


@either_image
def test_the_account_directories_and_environment(site, image):
    job = site.submit(
        image=image,
        envs={"PATH": "/opt/mine:/usr/bin:/bin", "DLTS_UID": "0", "line": "kept", "port": "kept"},
        job_token="token-1",
        cmd="""set -e
        echo "$(id -un) $(id -u) $PWD $HOME $PATH"
        echo "$DLTS_UID $DLWS_ROLE_NAME $DLTS_ATTEMPT $DLTS_JOB_TOKEN $line $port"
        cat /job/hostfile
        touch /job/made ~/jobs/made /work/made /dev/shm/made; test -d /data
        echo to-stderr >/dev/stderr
        sleep 1000 &
        exit 3""",
    )
    assert "exited with code 3" in site.wait(job, "failed")["errorMsg"]
    assert output(site, job).splitlines() == [
        f"alice {ALICE} /home/alice /home/alice /opt/mine:/usr/bin:/bin",
        f"{ALICE} master 1 token-1 kept kept",
        "master slots=1",
        "to-stderr",
    ]
    for path in ("made", "logs/joblog.txt", f"logs/log-pod-{job}.txt", "..", "../../.ssh"):
        assert (directory(site, job) / path).stat().st_uid == ALICE


def test_sudo_signals_and_a_command_that_kills_its_own_group(site):
    job = site.submit(cmd="sudo id -u\r\ngrep SigIgn /proc/self/status\r\ntrap '' TERM; kill 0; sleep 1\r\n")
    site.wait(job, "finished")
    uid, _, ignored = output(site, job).split()
    # Signals from 32 up are the C library's own, and come ignored from whatever make has started.
    assert (uid, int(ignored, 16) % 2**31) == ("0", 0)


@either_image
def test_text_arrives_byte_for_byte(site, image):
    pieces = [
        *"'\"\\\n\r\t $#`*!=%",
        "$(POD_IP)",
        "$$",
        "{{ 1 }}",
        "yes",
        "010",
        "🚀",
        "\x85",
        "\u2028",
        "- a: b",
    ]
    seeded = random.Random(2)
    texts = ["".join(seeded.choices(pieces, k=seeded.randrange(12))) for _ in range(60)]
    envs = {f"V{number}": text for number, text in enumerate(texts)}
    words = [f'"${name}"' for name in envs] + [shlex.quote(text) for text in texts] + ['"$DLTS_LAUNCH_CMD"']
    command = f"printf '%s\\0' {' '.join(words)} >/job/seen\n"
    if image == IMAGE:
        envs["with.dot-and-dash"] = texts[1]
        command += "printenv -0 with.dot-and-dash >/job/odd\n"
    job = site.submit(image=image, jobName=f"name {texts[0]}".replace("🚀", ""), envs=envs, cmd=command)
    site.wait(job, "finished")
    assert (directory(site, job) / "seen").read_bytes().decode().split("\0") == [*texts, *texts, command, ""]
    if image == IMAGE:
        assert (directory(site, job) / "odd").read_bytes().decode() == texts[1] + "\0"


@either_image
def test_a_paused_job_saves_its_state_and_finds_it_again(site, image):
    job = site.submit(
        image=image,
        cmd="""
        if [ -e /job/checkpoint ]; then echo "attempt $DLTS_ATTEMPT from $(cat /job/checkpoint)"; exit; fi
        sh -c 'trap "sleep 2; echo step-7 >/job/checkpoint; echo saved; exit 0" TERM
               echo training; sleep 1000 & wait'
        echo not reached""",
    )
    site.until(lambda: "training" in output(site, job))
    site.wait(job, "running")
    site.set_status(job, "pausing")
    site.wait(job, "paused")
    site.set_status(job, "unapproved")
    site.wait(job, "finished")
    assert output(site, job).splitlines() == ["training", "saved", "attempt 2 from step-7"]


def test_a_large_log_is_whole_in_its_file(site):
    # The kubelet rotates a large log within 10 s. On the job's end, that would cut the row's log.
    job = site.submit(cmd=r"seq -f %0999g 30000; sleep 13; printf '\377\376\r50%%\rlast'")
    row = site.wait(job, "finished")
    numbers = b"".join(b"%0999d\n" % number for number in range(1, 30001))
    assert (directory(site, job) / "logs/joblog.txt").read_bytes() == numbers + b"\xff\xfe\r50%\rlast"
    assert "last" in decode(row["jobLog"])


@either_image
def test_a_full_disk_does_not_hurt_the_job(site, image):
    job = site.submit(image=image, cmd="ln -sf /dev/full /job/logs/joblog.txt")
    site.wait(job, "finished")
    again = site.submit(image=image, jobPath=f"alice/jobs/{job}", cmd="seq 20000; echo the end")
    assert "20000\nthe end" in decode(site.wait(again, "finished")["jobLog"])


def test_a_link_out_of_the_users_directory_is_not_mounted(site):
    job = site.submit(image=BUSYBOX, cmd="ln -s ../bob ~/elsewhere")
    site.wait(job, "finished")
    (site.storage / "work/bob").mkdir(exist_ok=True)
    linked = site.submit(image=BUSYBOX, jobPath="alice/elsewhere", cmd="touch /job/reached")
    site.until(lambda: "subPath" in site.detail(linked) + (site.row(linked)["errorMsg"] or ""))
    assert not (site.storage / "work/bob/reached").exists()
