"""Writing values for a config that has comments, which a YAML library would not keep."""

import json
import re

import yaml


def as_yaml(value: object) -> str:
    """Write a value on one line, with quotes only where they are needed. JSON is YAML too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_yaml(key)}: {as_yaml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    if isinstance(value, str) and re.fullmatch(r"[\w./][\w ./<>=+*-]*", value) and yaml.safe_load(value) == value:
        return value
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=not str(value).isprintable(), default=str)


def bare_if_single(names: list[str]) -> object:
    """A list of names as the config takes it, without brackets around a single one."""
    return names[0] if len(names) == 1 else names
