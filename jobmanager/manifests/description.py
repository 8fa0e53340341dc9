"""Manifests as YAML text.

`yaml.dump_all` works out anew, in Python, how to write each scalar, which costs more than rendering the pod.
Most scalars are the same in every pod, so here libyaml is handed events that are remembered.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import yaml

from jobmanager.manifests.objects import Manifest

MAPPING = yaml.MappingStartEvent(None, None, implicit=True), yaml.MappingEndEvent()
SEQUENCE = yaml.SequenceStartEvent(None, None, implicit=True), yaml.SequenceEndEvent()
LONGEST_REMEMBERED = 200


def describe(manifests: Iterable[Manifest]) -> str:
    events: list[yaml.Event] = [yaml.StreamStartEvent()]
    for manifest in manifests:
        events.append(yaml.DocumentStartEvent())
        _add(events, manifest)
        events.append(yaml.DocumentEndEvent())
    text: str = yaml.emit([*events, yaml.StreamEndEvent()], Dumper=yaml.CSafeDumper)
    return text


def _add(events: list[yaml.Event], node: Any) -> None:
    if isinstance(node, dict):
        events.append(MAPPING[0])
        for name, value in node.items():
            _add(events, name)
            _add(events, value)
        events.append(MAPPING[1])
    elif isinstance(node, list):
        events.append(SEQUENCE[0])
        for item in node:
            _add(events, item)
        events.append(SEQUENCE[1])
    else:
        long = isinstance(node, str) and len(node) > LONGEST_REMEMBERED
        events.append(_scalar(node) if long else _remembered_scalar(node))


def _scalar(value: Any) -> yaml.ScalarEvent:
    node = yaml.representer.SafeRepresenter().represent_data(value)
    # Text that would be read back as something else, such as `yes` or `010`, gets quotes.
    read_as = yaml.resolver.Resolver().resolve(yaml.ScalarNode, node.value, (True, False))  # type: ignore[no-untyped-call]
    return yaml.ScalarEvent(None, node.tag, (read_as == node.tag, isinstance(value, str)), node.value)


_remembered_scalar = lru_cache(maxsize=1024, typed=True)(_scalar)
