import base64
import subprocess

import pytest

from jobmanager.manifests.templates import BUILT_IN
from jobmanager.model.schema import Invalid

HOSTILE = 'a: "b" #c\n- $(D) {{ e }}'


def with_blocks(sample, blocks, **params):
    return sample(manager={"templates": {"blocks": blocks}}, **params)


@pytest.mark.parametrize(
    "written", ["{{ params.command }}", '"{{ params.command }}"', "'{{ params.command }}'"]
)
def test_a_value_is_safe_however_a_block_quotes_it(sample, written):
    job = with_blocks(sample, {"env": f"- name: COPY\n  value: {written}"}, cmd=HOSTILE)
    assert job.env["COPY"] == HOSTILE.replace("$", "$$")


def test_a_block_can_join_values_and_refer_to_variables(sample):
    job = with_blocks(sample, {"env": "- name: WHO\n  value: $(HOME)/{{ job.id }}-{{ index }}"})
    assert job.env["WHO"] == "$(HOME)/j1-0"


def test_a_block_can_keep_what_the_job_type_put_there(sample):
    blocks = {"env": "{{ super() }}\n- {name: SITE, value: north}", "pod_spec": "hostname: h"}
    job = with_blocks(sample, blocks, jobtrainingtype="PSDistJob", numpsworker=2)
    assert (job.env["SITE"], job.env["DLWS_WORKER_NUM"], job.pod["spec"]["hostname"]) == ("north", "2", "h")


def test_a_value_in_a_shell_block_is_one_word(sample):
    job = with_blocks(sample, {"prelude": "printf %s {{ params.command }}"}, cmd=HOSTILE + "'")
    script = base64.b64decode(job.render().secrets[0]["data"]["role-master.sh"]).decode()
    assert subprocess.check_output(["sh", "-c", script + "jm_prelude"], text=True) == HOSTILE + "'"


def test_a_file_can_extend_the_built_in_of_its_name(sample, tmp_path):
    text = '\ufeff{% extends "builtin/base.yaml.j2" %}\r\n{% block labels %}\r\nsite: 10\r\n{% endblock %}'
    (tmp_path / "base.yaml.j2").write_bytes(text.encode())
    assert (
        sample(manager={"templates": {"directory": str(tmp_path)}}).pod["metadata"]["labels"]["site"] == "10"
    )


FAULTS = {
    "{% if %}": r"regular\.yaml\.j2, line 3: Expected an expression",
    "{{ jbo.id }}": r"regular\.yaml\.j2, line 3: UndefinedError: 'jbo'",
    "- {name: A, value: {{ params.imgae }}}": r"regular\.yaml\.j2, line 3: .*imgae",
    "- [": r"regular\.yaml\.j2 gives bad YAML",
    "- value: no name": r"regular\.yaml\.j2 gives a malformed object",
}


@pytest.mark.parametrize("text", FAULTS)
def test_a_fault_names_its_place(sample, tmp_path, text):
    source = '{% extends "base.yaml.j2" %}\n{% block env %}\n' + text + "\n{% endblock %}"
    (tmp_path / "regular.yaml.j2").write_text(source)
    with pytest.raises(Invalid, match=FAULTS[text]):
        sample(manager={"templates": {"directory": str(tmp_path)}}).render()


@pytest.mark.parametrize(
    ("templates", "message"),
    [
        ({"blocks": {"envs": "x"}}, "no block 'envs'; there are .* env,"),
        ({"blocks": {"env": "\n{% if %}"}}, r"templates\.blocks\.env .*line 2"),
        ({"directory": "/no/such"}, "not a directory"),
    ],
)
def test_a_bad_setting_is_named(sample, templates, message):
    with pytest.raises(Invalid, match=message):
        sample(manager={"templates": templates}).render()


@pytest.mark.parametrize("script", sorted(BUILT_IN.glob("pod/*.sh")), ids=lambda path: path.name)
def test_scripts_parse(script):
    assert subprocess.run(["sh", "-n", script], check=False).returncode == 0
