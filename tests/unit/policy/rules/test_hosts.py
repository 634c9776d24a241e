"""Host rules, as pure functions. Nothing here connects."""

from ipaddress import ip_address

import pytest

from shellguard.policy.rules.hosts import HostJudge, split_host_port

RULES = """network:
  allow: [example.com, "*.wild.test", "ssh.test:22", 192.0.2.0/24, "[2001:db8::1]:443", bücher.test, 169.254.1.1]
  ask: [maybe.wild.test]
  deny: [bad.wild.test, 192.0.2.66, "example.com:25"]
"""


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("EXAMPLE.com.:443", "allow"), ("example.com:25", "deny"), ("www.example.com:443", "ask"), ("notexample.com:443", "ask"),
        ("a.b.wild.test:1", "allow"), ("wild.test:1", "ask"), ("BAD.wild.test.:1", "deny"), ("maybe.wild.test:1", "ask"),
        ("ssh.test:22", "allow"), ("ssh.test:23", "ask"), ("ssh.test", "allow"), ("xn--bcher-kva.test:1", "allow"),
        ("192.0.2.1:1", "allow"), ("0xc0.0.2.0102:1", "deny"), ("3221226050:1", "deny"), ("192.0.578:1", "deny"),
        ("[::ffff:192.0.2.66]:1", "deny"), ("[2001:DB8:0::1]:443", "allow"), ("localhost:80", "deny"), ("127.1:80", "deny"),
        ("169.254.169.254:80", "deny"), ("169.254.1.1:80", "allow"),
    ],
)  # fmt: skip
def test_rules(machine, host, expected):
    assert HostJudge(machine(RULES).policy).host(*split_host_port(host)).verdict == expected


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "0.0.0.0",
        "::1",
        "169.254.169.254",
        "fe80::1",
        "fd00:ec2::254",
        "100.100.100.200",
        "64:ff9b::a9fe:a9fe",
    ],
)
def test_an_allowed_name_may_not_lead_to_a_sensitive_address_unless_that_is_allowed(machine, address):
    def verdict(rule):
        return (
            HostJudge(machine(f"network: {{default: allow, allow: ['{rule}']}}").policy)
            .address("a.test", ip_address(address), 80)
            .verdict
        )

    assert [verdict("a.test"), verdict("*"), verdict(address)] == ["deny", "deny", "allow"]


def test_a_denied_range_holds_for_what_a_name_resolves_to(machine):
    judge = HostJudge(machine(RULES).policy)
    assert [judge.address("example.com", ip_address(each), 80).verdict for each in ("192.0.2.66", "198.51.100.1")] == [
        "deny",
        "allow",
    ]


@pytest.mark.parametrize("text", ["", "a b", "a..b", "a:0", "a:x", "a\0b", "1.2.3.256", "a" * 300, "a/b", "*.a"])
def test_what_is_no_host(text):
    with pytest.raises(ValueError):
        split_host_port(text)
