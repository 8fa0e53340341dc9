import json

import pytest
import yaml

from jobmanager.model.schema import Invalid
from jobmanager.settings import MAX_FILE_BYTES, PASSWORD_VARIABLE, load_config, read_document

LEAST = "clusterId: c\nstorage-mount-path: /data\nmysql:\n  hostname: db\n  username: me\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)

    def write(content, name="config.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


SAME = {
    "Windows line ends": LEAST.replace("\n", "\r\n"),
    "a byte order mark": LEAST.encode("utf-8-sig"),
    "UTF-16": LEAST.encode("utf-16"),
    "other letter case": LEAST.replace("clusterId", "CLUSTERID").replace("hostname", "HostName"),
    "a number as text": LEAST + '  port: "3306"\n',
    "unset values": LEAST + "  port: None\nmaster_token:\ncluster_nfs: None\n",
    "the portal's own keys": LEAST + "webportal: {port: 80}\njob-manager: {launcher: python}\n",
    "a merge key": "db: &db {hostname: db}\n" + LEAST.replace("hostname: db", "<<: *db"),
}


@pytest.mark.parametrize("case", SAME)
def test_reads_a_file_as_people_write_it(write, case):
    assert load_config(write(SAME[case])) == (load_config(write(LEAST))[0], [])


def test_reads_json_that_is_not_yaml(write):
    text = json.dumps(yaml.safe_load(LEAST) | {"master_token": "\U0001f600"}, indent="\t")
    assert load_config(write(text.encode("utf-8-sig"), "c.json"))[0].master_token == "\U0001f600"


@pytest.mark.parametrize("password", ["010", "no", "1e3", "1:30", "1.10", "2025-01-01"])
def test_a_password_stays_as_written(write, password):
    assert load_config(write(f"{LEAST}  password: {password}\n"))[0].mysql.password == password


def test_the_password_file_beats_the_variable_which_beats_the_key(write, monkeypatch):
    text = LEAST + "  password: key\n"
    monkeypatch.setenv(PASSWORD_VARIABLE, "variable")
    assert load_config(write(text))[0].mysql.password == "variable"
    config, _ = load_config(write(text + f"  passwordFile: {write(b'in file' + bytes([13, 10]), 'p')}\n"))
    assert config.mysql.password == "in file"
    assert "in file" not in repr(config)


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        ("  pasword: x", "mysql.pasword is not known; did you mean password?"),
        ("job-manager: {pods: {gracePeriod: 3}}", "did you mean gracePeriodSeconds?"),
        ("job-manager: {permissions: {a: {priviledged: true}}}", "a.priviledged is not known; did you mean"),
        ("job-manager: {xyzzy: 1}", "job-manager.xyzzy is not known"),
    ],
)
def test_warns_of_a_misspelt_key(write, extra, warning):
    [given] = load_config(write(LEAST + extra))[1]
    assert warning in given


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
REFUSED = {
    "empty": ("", "clusterId: is required"),
    "a missing key": (LEAST.replace("  hostname: db\n", ""), "mysql.hostname: is required"),
    "out of range": (LEAST + "  port: 70000", "mysql.port: must be from 1 to 65535"),
    "given twice": (LEAST + "clusterId: d", "line 6: clusterId is given twice"),
    "a relative path": (LEAST.replace("/data", "data"), "storage-mount-path: 'data' must be an absolute"),
    "no password file": (LEAST + "  passwordFile: /no/such/file", "passwordFile: cannot be read"),
    "not text": (b"\x80\x81", "is not UTF-8"),
    "too large": (b"#" * (MAX_FILE_BYTES + 1), "is larger than"),
    "too deep": ("[" * 5000, "nested too deeply"),
    "an alias of itself": ("a: &a [*a]", "nested too deeply"),
    "aliases that multiply": (BOMB, "more than 200,000 values"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refuses_with_the_cause(write, case):
    content, cause = REFUSED[case]
    with pytest.raises(Invalid, match=cause):
        load_config(write(content))


@pytest.mark.parametrize(
    ("text", "cause"), [('{"a": 1,\n}', r"line \d: is not JSON"), ('{"a": 1, "a": 2}', "a is given twice")]
)
def test_refuses_bad_json(write, text, cause):
    with pytest.raises(Invalid, match=cause):
        read_document(write(text, "job.json"))


def test_a_syntax_error_does_not_show_the_password(write):
    with pytest.raises(Invalid, match="line") as refusal:
        load_config(write(LEAST + '  password: "hunter2\n'))
    assert "hunter2" not in str(refusal.value)
