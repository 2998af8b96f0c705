"""YAML read as it was typed.

YAML would take `NO` for false and `00501` for 321. Here a value stays text, and the option that it belongs to says
what it means.
"""

import re
from itertools import count

import yaml

from tree_assets.core.errors import TreeAssetsError

MAX_VALUES = 200_000  # aliases can make a small file stand for billions

_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_PASSED_ON = ("xgboost_params", "lightgbm_params")  # we do not know their types, so YAML's own guess stands


def parse_yaml(text: bytes) -> object:
    """The document as lists, dicts, strings and None."""
    try:
        reader = _Reader(text)
        root = reader.get_single_node()
        return {} if root is None else reader.plain(root)
    except yaml.MarkedYAMLError as error:
        # Not the whole message, which quotes the line: that may hold a secret.
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        remedy = "Correct the YAML: text needs quotes if it holds : or starts with * or [."
        raise TreeAssetsError(f"{line}{error.problem}. {remedy}") from None
    except yaml.YAMLError:
        raise TreeAssetsError("this is not YAML text. Save it as UTF-8.") from None
    except RecursionError:
        raise TreeAssetsError("it is nested too deeply, or an alias holds itself.") from None


class _Reader(yaml.SafeLoader):
    """Turns YAML nodes into lists, dicts and strings, with no implicit typing."""

    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self._values = count()

    def plain(self, node: yaml.Node, path: tuple[str, ...] = ()) -> object:
        if next(self._values) > MAX_VALUES:
            raise TreeAssetsError(f"it holds more than {MAX_VALUES:,} values, the limit. Split it into several files.")
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(item, (*path, "-")) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if any(key in _PASSED_ON for key in path[3:4]):
            return self.construct_object(node)
        is_category = path[-1:] == ("-",) or path[2:-1] == ("synthesize", "given")
        return None if node.tag == _NULL and not (is_category and node.value) else node.value

    def _mapping(self, node: yaml.MappingNode, path: tuple[str, ...]) -> dict[str, object]:
        merged: dict[str, object] = {}
        written: dict[str, object] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if key.tag == _MERGE:
                others = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for other in (self.plain(other, path) for other in others):
                    if not isinstance(other, dict):
                        raise TreeAssetsError(f"line {line}: << takes a mapping.")
                    merged = other | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise TreeAssetsError(f"line {line}: a key must be text. Put it in quotes.")
            elif key.value in written:
                raise TreeAssetsError(f"line {line}: {key.value!r} is given twice. Remove one.")
            else:
                written[key.value] = self.plain(value, (*path, key.value))
        return merged | written


# YAML 1.1 takes 1e-3 for text.
_Reader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), "+-0123456789.")
