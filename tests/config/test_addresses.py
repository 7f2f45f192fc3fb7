from ipaddress import IPv4Address

from hypothesis import given
from hypothesis import strategies as st

from pai_management.config.addresses import expand_hosts


@given(st.integers(0, 2**32 - 600), st.integers(0, 599), st.sampled_from(["-", " - ", "\u2013"]))
def test_a_range_holds_both_ends_and_all_between(start, more, dash):
    addresses = [str(IPv4Address(start + offset)) for offset in range(more + 1)]
    assert list(expand_hosts(addresses[0] + dash + addresses[-1])) == addresses
    if start % 256 + more < 256:
        assert list(expand_hosts(f"{addresses[0]}{dash}{start % 256 + more}")) == addresses
