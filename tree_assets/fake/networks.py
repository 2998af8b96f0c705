"""New network addresses, in ranges that reach no one's machine on the internet."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_interface
from itertools import chain
from typing import Literal, Self

import numpy as np
import pandas as pd

from tree_assets.fake.keys import KeyForm
from tree_assets.fake.words import joined
from tree_assets.frames.columns import sample_of

Family = Literal["ipv4", "ipv6", "mac"]

_GROUP = "[0-9a-fA-F]{1,4}"
_PATTERNS: dict[Family, str] = {
    "ipv4": r"(\d{1,3}\.){3}\d{1,3}(/\d\d?)?",
    "mac": r"[0-9a-fA-F]{2}(([:-][0-9a-fA-F]{2}){5}|([:-][0-9a-fA-F]{2}){7})",
    "ipv6": rf"(({_GROUP}:){{7}}{_GROUP}|({_GROUP}(:{_GROUP})*)?::({_GROUP}([:.]{_GROUP})*)?)(/\d{{1,3}})?",
}
NETWORK_ADDRESS = "|".join(_PATTERNS.values())
_PRIVATE: dict[Family, tuple[str, int]] = {"ipv4": ("10.", 10 << 24), "ipv6": ("fd00:", 0xFD << 120), "mac": ("02", 0)}
_NETWORK_BITS = {"ipv4": 8, "ipv6": 64}  # the host bits of an invented network


def are_network_addresses(texts: pd.Series) -> bool:
    """Whether most of these texts are IP addresses, networks or MAC addresses."""
    return bool(len(texts)) and bool(texts.head(100).str.fullmatch(NETWORK_ADDRESS).mean() > 0.7)


@dataclass(frozen=True)
class IpAddresses:
    """Addresses or networks in 10.0.0.0/8 or fd00::/16, or MAC addresses that are locally administered."""

    hosts: KeyForm
    family: Family = "ipv4"
    suffix: str = ""  # the length of the network's prefix, such as /24
    host_bits: int = 0  # They are zero, as those of a network must be.
    separator: str = ":"  # of a MAC address

    @classmethod
    def fit(cls, texts: pd.Series, others: Iterable[pd.Series] = ()) -> Self:
        """Fit the commonest family, with a series that avoids every address of `texts` and `others`."""
        sample = sample_of(texts)
        family = max(_PATTERNS, key=lambda family: sample.str.fullmatch(_PATTERNS[family]).sum())
        sample = sample[sample.str.fullmatch(_PATTERNS[family])]
        suffix, host_bits = sample.str.replace(r"^[^/]*", "", regex=True).mode()[0], 0
        if family != "mac" and any(map(_is_network, sample.head(100))):
            host_bits = _NETWORK_BITS[family]
            suffix = f"/{(32 if family == 'ipv4' else 128) - host_bits}"
        (start, first), taken = _PRIVATE[family], {0}
        for addresses in chain([texts], others):
            numbers = (_number(text, family) - first for text in addresses[addresses.str.lower().str.startswith(start)])
            taken |= {number >> host_bits for number in numbers if 0 <= number >> host_bits < 1 << 40}
        hosts = KeyForm.avoiding(np.array(sorted(taken)), width=4 if family == "ipv4" and host_bits else 7)
        return cls(hosts, family, suffix, host_bits, "-" if "-" in sample.iloc[0] else ":")

    def keys(self, groups: np.ndarray, seed: int) -> pd.Series:
        """An address for each group number. Distinct groups get distinct addresses."""
        hosts, first = self.hosts.numbers(groups, seed), _PRIVATE[self.family][1]
        if self.family == "ipv4":
            bits = first + (hosts << self.host_bits)
            return joined(bits >> 24, ".", bits >> 16 & 255, ".", bits >> 8 & 255, ".", bits & 255, self.suffix)
        if self.family == "mac":
            return pd.Series([(2 << 40 | host).to_bytes(6).hex(self.separator) for host in hosts.tolist()], dtype="str")
        addresses = (IPv6Address(first + (host << self.host_bits)) for host in hosts.tolist())
        return pd.Series([f"{address}{self.suffix}" for address in addresses], dtype="str")


def _is_network(text: str) -> bool:
    with suppress(ValueError):
        address = ip_interface(text)
        return address.network.num_addresses > 1 and address.ip == address.network.network_address
    return False


def _number(text: str, family: Family) -> int:
    """An address as a number, without the first byte of a MAC address. It is -1 if the text is none."""
    with suppress(ValueError):
        return int(re.sub("[:-]", "", text[2:]), 16) if family == "mac" else int(ip_interface(text).ip)
    return -1
