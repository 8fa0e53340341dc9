import base64
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobmanager.model.config import Config
from jobmanager.model.names import dns_label, user_namespace
from jobmanager.model.params import Params
from jobmanager.model.schema import Invalid, load, schema_of
from jobmanager.model.sweep import Sweep
from jobmanager.store.rows import decode_params, storable
from jobmanager.workloads import forbidden
from tests.unit.core.builders import CONFIG, GANG, SMALLEST, USER, a_spec

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)

SAME = [
    ({"resourcegpu": 2}, {"resourcegpu": " 2 "}),
    ({"resourcegpu": 2}, {"ResourceGPU": 2.0}),
    ({"cpurequest": "500m"}, {"cpurequest": 0.5}),
    ({"preemptionAllowed": True}, {"preemptionAllowed": "True"}),
    ({}, {"envs": None, "plugins": None, "cpurequest": "", "mountpoints": [None], "unheard-of": [1]}),
    ({}, {"jobtrainingtype": " regularjob"}),
    (
        {"envs": [{"name": "A", "value": "1"}]},
        {"env": [{"Name": "A", "Value": 1}, {"name": "", "value": ""}]},
    ),
    ({"nodeSelector": {"a": "1", "b": "2"}}, {"nodeSelector": "a=1;\r\nb = 2,"}),
    ({"jobPath": "alice/x"}, {"jobPath": "alice\\x\\"}),
    ({"interactivePort": [80, 81]}, {"interactivePort": "80; 81"}),
]

BAD = [
    ({"image": None}, "image: is required"),
    ({"image": ["a"]}, "image: must be text"),
    ({"jobtrainingtype": "Spark"}, "invalid jobtrainingtype: Spark"),
    ({"resourcegpu": -1}, "resourcegpu: must be from 0"),
    ({"resourcegpu": 1.5}, "resourcegpu: 1.5 is not a whole number"),
    ({"resourcegpu": "1_0"}, "resourcegpu"),
    ({"resourcegpu": True}, "resourcegpu"),
    ({"resourcegpu": 1000}, "resourcegpu: must be at most 256"),
    ({"resourcegpu": 1, "RESOURCEGPU": 2}, "resourcegpu: is given twice"),
    ({"memoryrequest": "lots"}, "memoryrequest: 'lots' is not an amount"),
    ({"cpurequest": "NaN"}, "cpurequest"),
    ({"cpurequest": 2, "cpulimit": 1}, "cpurequest: is more than cpulimit"),
    ({"workPath": "alice/../bob"}, "workPath: .* must not contain '..'"),
    ({"dataPath": "/etc"}, "dataPath: .* must be a relative path"),
    ({"cmd": "a\0b"}, "cmd: holds a NUL"),
    ({"cmd": "x" * 100_001}, "cmd: is longer than"),
    ({"envs": [{"name": "A B", "value": 1}]}, "envs: 'A B' is not a valid name"),
    ({"envs": [{"name": "A", "value": {}}]}, "envs: the value of A must be text"),
    ({"nodeSelector": "gpu"}, "nodeSelector: 'gpu' is not name=value"),
    ({"volumes": "data(s3):/mnt"}, "volumes: .* is not SOURCE"),
    ({"mountpoints": [{"mountPath": "/a/../b"}]}, r"mountpoints\[0\].mountPath"),
    (GANG | {"numpsworker": 0}, "numpsworker: must be from 1 to 4096"),
    (GANG | {"numpsworker": 10**6}, "numpsworker"),
    (GANG | {"numps": 0}, "numps"),
    ({"job_id": "First-job"}, "jobId"),
    ({"job_id": "first job"}, "jobId"),
    ({"job_id": "job\n"}, "jobId"),
    ({"user": "../root@example.com"}, "userName"),
]

FORBIDDEN = [
    ({"isPrivileged": True}, "privileged", True),
    ({"hostNetwork": True}, "hostNetwork", True),
    ({"hostIPC": True}, "hostIPC", True),
    ({"workPath": "alice2"}, "othersStorage", True),
    ({"imagePullPolicy": "Never"}, "pullPolicy", True),
    ({"volumes": "/data/sets(hostpath):/mnt"}, "hostPaths", ["/data"]),
    ({"volumes": "team(pvc):/mnt"}, "claims", ["team"]),
    ({"volumes": "team(configmap):/mnt"}, "configMaps", ["team"]),
    (
        {"mountpoints": {"mountType": "nfs", "server": "s", "path": "/a/b", "mountPath": "/m"}},
        "nfsPaths",
        ["s:/a"],
    ),
]


@pytest.mark.parametrize(("clean", "loose"), SAME)
def test_loose_parameters_mean_the_same(clean, loose):
    assert a_spec(**loose) == a_spec(**clean)


@pytest.mark.parametrize(("params", "message"), BAD)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(Invalid, match=message):
        a_spec(**params)


@pytest.mark.parametrize(("params", "permission", "value"), FORBIDDEN)
def test_a_permission_is_named_and_is_enough(params, permission, value):
    spec = a_spec(**params)
    assert f"job-manager.permissions.vc.{permission}" in forbidden(spec, USER, "vc", CONFIG)
    config = load(Config, SMALLEST | {"job-manager": {"permissions": {"VC": {permission: value}}}})
    assert forbidden(spec, USER, "vc", config) is None
    assert forbidden(spec, USER, "other", config)


def test_an_allowed_root_does_not_cover_its_namesakes():
    config = load(Config, SMALLEST | {"job-manager": {"permissions": {"*": {"hostPaths": ["/data"]}}}})
    assert forbidden(a_spec(volumes="/database(hostpath):/mnt"), USER, "vc", config)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (b"{", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[1]", "must be a JSON object"),
        (b'{"a":' + b"[" * 40 + b"]" * 40 + b"}", "nested"),
        (b"[" * 100_000, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_document_is_named(document, message):
    with pytest.raises(Invalid, match=f"jobParams: .*{message}"):
        decode_params(base64.b64encode(document).decode())


def test_a_byte_order_mark_and_wrapped_base64_are_read():
    assert decode_params(base64.encodebytes(b'\xef\xbb\xbf{"cmd": "' + b"x" * 99 + b'"}').decode()) == {
        "cmd": "x" * 99
    }


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "value", "mountPath", "blobfuse", "x"]), inner, max_size=3)
    ),
    max_leaves=6,
)
names = [field.data_key for record in (Params, Sweep) for field in schema_of(record).fields.values()]


@quick
@given(st.dictionaries(st.sampled_from(names), json_values, max_size=3))
def test_any_parameters_are_read_or_refused(params):
    try:
        spec = a_spec(**json.loads(json.dumps(params)))
    except Invalid as error:
        assert any(name in str(error) for name in [*params, "hyperparameter"])
    else:
        assert spec.roles[0].requests.cpu >= 0


@quick
@given(st.text(min_size=1, max_size=90), st.text(min_size=1, max_size=90))
def test_names_are_valid_and_distinct(first, second):
    for name in (dns_label(first), user_namespace("user-", first)):
        assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name)
    assert first == second or dns_label(first) != dns_label(second)


def test_like_addresses_get_their_own_namespaces():
    assert user_namespace("u-", "a.b@x") != user_namespace("u-", "a_b@x") == user_namespace("u-", "A_B@X")


def test_what_three_byte_columns_refuse_is_escaped():
    assert storable("größe 🚀") == r"größe \U0001f680"


@pytest.mark.parametrize(
    ("given_values", "values"),
    [
        ({"startvalue": "1", "endvalue": "6", "step": "2"}, ("1", "3", "5")),
        ({"startvalue": 0.1, "endvalue": 0.4, "step": 0.1}, ("0.1", "0.2", "0.3")),
        ({"startvalue": 20, "endvalue": 0, "step": -10}, ("20", "10")),
        ({"values": "adam, sgd"}, ("adam", "sgd")),
        ({"values": [0.01, "a,b"]}, ("0.01", "a,b")),
        ({"startvalue": 1, "endvalue": 6}, ()),
    ],
)
def test_a_sweep_has_these_values(given_values, values):
    params = {f"hyperparameter{name}": value for name, value in (given_values | {"name": "X"}).items()}
    assert load(Sweep, params).values() == values
