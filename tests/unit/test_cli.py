"""The parts of the command line that need no server."""

import base64
import csv
import io
import random
import socket
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from jobmanager.cli import COMMANDS, main, output
from jobmanager.cli.check_cluster import check_nodes
from jobmanager.cli.logs import for_terminal, portal_sections, unseen
from jobmanager.cli.submit import NO_CONFIG, exit_code
from jobmanager.model.cluster import Node, Taint
from jobmanager.model.job import Job, Status
from jobmanager.model.logs import GAP, Line, Tail
from jobmanager.model.resources import Resources
from jobmanager.model.vc import Vc

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))


def jobmanager(*arguments):
    return CliRunner().invoke(
        main, list(map(str, arguments)), env={"JOBMANAGER_CONFIG": None}, catch_exceptions=False
    )


@pytest.fixture
def render(tmp_path):
    def render(text, *options):
        (tmp_path / "job.yaml").write_text(text)
        return jobmanager("render", tmp_path / "job.yaml", *options)

    return render


def test_help_lists_every_command():
    listed = jobmanager("--help").stdout.partition("Commands:")[2]
    assert [line.split()[0] for line in listed.strip().splitlines()] == list(COMMANDS)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_every_example_renders_with_no_config(example):
    result = jobmanager("render", example)
    assert result.exit_code == 0, result.output
    assert "has no parameter" not in result.stderr
    kinds = {document["kind"] for document in yaml.safe_load_all(result.stdout)}
    assert "Pod" in kinds and "Secret" not in kinds


def test_values_reach_the_pod_as_written_and_options_win(render):
    text = "IMAGE: a\nResourceGPU: '2'\nenvs: {A: 010, B: no, C: 1.10, D: ''}\nuserName: bob\n"
    result = render(text, "--set", "image=b", "--set", "jobId=j", "--user", "alice@example.com")
    pod = yaml.safe_load(result.stdout)
    [container] = pod["spec"]["containers"]
    env = {each["name"]: each.get("value") for each in container["env"]}
    assert [env[name] for name in "ABCD"] == ["010", "no", "1.10", ""]
    assert (pod["metadata"]["name"], container["image"], env["DLTS_USER_NAME"]) == ("j", "b", "alice")
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "2"}


def test_a_misspelt_parameter_gets_a_suggestion(render):
    assert (
        "no parameter resourcegpus; did you mean resourcegpu?" in render("image: a\nresourcegpus: 2").stderr
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must be a mapping"),
        ("cmd: x", "image: is required"),
        ("image: a\nImage: b", "image: is given twice"),
        ("image: a\njobId: First-job", "jobId: "),
        ("image: a\nresourcegpu: -1", "resourcegpu: "),
        ("image: a\nmaxTimeSec: 1h", "maxTimeSec: "),
        ("image: a\njobPath: ../b", "jobPath: "),
        ("image: a\njobtrainingtype: Spark", "invalid jobtrainingtype: Spark"),
        ("image: a\nx: " + "[" * 40 + "]" * 40, "nested more than"),
        pytest.param("image: a\nx: " + "y" * 2**20, "jobParams: is larger than", id="too large"),
    ],
)
def test_a_bad_job_file_gets_one_line(render, text, cause):
    result = render(text)
    assert result.exit_code == 1
    assert cause in result.stderr.splitlines()[-1]


def test_a_database_that_is_down_gets_one_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mysql = {"hostname": "127.0.0.1", "port": closed.getsockname()[1], "username": "me"}
        (tmp_path / "c").write_text(yaml.dump({"clusterId": "c", "storage-mount-path": "/", "mysql": mysql}))
        result = jobmanager("list", "--config", tmp_path / "c")
    [line] = result.stderr.splitlines()
    assert result.exit_code == 1 and line.startswith("Error: MySQL is unavailable")


@pytest.mark.parametrize(
    ("status", "error", "code"),
    [
        (Status.FINISHED, "", 0),
        (Status.FAILED, "pod a-worker1 exited with code 137, from SIGKILL", 137),
        (Status.FAILED, "pod a exited with code 256", 1),
        (Status.FAILED, "the image cannot be pulled", 1),
        (Status.KILLED, "pod a exited with code 3", 1),
    ],
)
def test_exit_code(status, error, code):
    assert exit_code(Job(row_id=1, id="a", user="u", vc="v", status=status, error=error)) == code


@pytest.mark.parametrize("seed", range(5))
def test_following_a_tail_prints_each_line_once(seed):
    chance = random.Random(seed)
    lines = [Line(f"{n:09}", b"step %d\n" % n if n % 3 else b"\n") for n in range(7000)]
    tail, before, printed, read = Tail(), [], [], 0
    while read < len(lines):
        more = chance.choice([0, 1, 2, 700, 1500])
        tail, read = tail.extended(lines[max(read - 1, 0) : read + more]), read + more
        now = tail.text.splitlines(keepends=True)
        printed, before = printed + unseen(before, now), now
    assert printed == [line.text for line in lines]


@pytest.mark.parametrize(
    ("before", "now", "news"),
    [
        ([b"a", b"10%"], [b"a", b"90%", b"b"], [b"90%", b"b"]),
        ([b"a", b"a"], [b"a", b"a", b"a"], [b"a"]),
        ([b"a", b"b"], [GAP, b"y", b"z"], [GAP, b"y", b"z"]),
        ([b"a"], [b"a", GAP], [GAP]),
    ],
)
def test_unseen(before, now, news):
    assert unseen(before, now) == news


def test_a_log_may_colour_the_terminal_but_not_command_it():
    shown = for_terminal(b"\x1b[31mred\x1b]0;title\x07\xff\n")
    assert shown == "\x1b[31mred\\x1b]0;title\\x07\ufffd\n\x1b[0m"


def test_a_log_of_the_old_manager_is_split_by_pod():
    rule = "=" * 57 + "\n"
    text = "".join(
        f"{rule * 3}        logs from pod: {pod}\n{rule * 3}{pod} says\n"
        f"{rule}   end of logs from pod: {pod}\n{rule}"
        for pod in ("j-ps0", "j-worker0")
    )
    sections = portal_sections(base64.b64encode(text.encode()).decode(), "j")
    assert sections == {"j-ps0": b"j-ps0 says\n", "j-worker0": b"j-worker0 says\n"}


def test_a_table_shows_markup_and_control_codes_as_text(capsys):
    output.show(output.table(("NAME",), [("[red]:smile:\x1b[2J\x9b\u202e",)]))
    assert capsys.readouterr().out == "NAME\n[red]:smile:\\x1b[2J\\x9b\\u202e\n"


def test_csv_holds_no_formula(capsys):
    output.print_csv(("a", "b"), [("=1+1", 1.5), (" @x", 2), ("a;=b", 3)])
    text = capsys.readouterr().out
    assert [row[0] for row in csv.reader(io.StringIO(text))] == ["a", "'=1+1", "' @x", "a;=b"]
    assert '"a;=b",3' in text


def a_node(**traits):
    return Node(**{"name": "n", "labels": {"worker": "active"}, "allocatable": Resources(4)} | traits)


@pytest.mark.parametrize(
    ("node", "status", "words"),
    [
        (a_node(taints=(Taint("nvidia.com/gpu", "present", "NoSchedule"),)), "ok", "1 of 1"),
        (a_node(taints=(Taint("spot", "", "NoSchedule"),)), "failed", "1 with the taint spot"),
        (a_node(labels={}), "failed", "1 without the label worker=active"),
        (a_node(cordoned=True), "failed", "1 cordoned"),
        (a_node(allocatable=Resources()), "warning", "0 GPUs"),
        (a_node(labels={"worker": "active", "sku": "a100"}), "warning", "VC team has quota for SKUs"),
    ],
)
def test_check_says_what_keeps_jobs_off_a_node(node, status, words):
    *_, finding = check_nodes(NO_CONFIG, [node], [Vc("team", {"": Resources(4)})])
    assert finding.status == status and words in finding.message
