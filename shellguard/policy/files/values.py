"""Readers for the scalars that have a form of their own. Each raises ValueError with what it expects."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from shellguard.policy.files import globs
from shellguard.policy.rules import expressions
from shellguard.policy.rules.hosts import normalize_host, parse_credential_host, parse_host_rule, split_host_port
from shellguard.policy.rules.request_globs import RequestGlob

_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}


def duration(text: str) -> float:
    pieces = re.findall(r"(\d{1,9}(?:\.\d+)?) ?([a-z]*)", text.lower(), re.ASCII)
    joined = "".join(number + unit for number, unit in pieces)
    if not pieces or joined != text.lower().replace(" ", "") or any(unit not in _SECONDS for _, unit in pieces):
        raise ValueError("write a time such as 90s, 10m, 1h or 14d")
    return sum(float(number) * _SECONDS[unit] for number, unit in pieces)


def size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?(b?)", text.lower(), re.ASCII)
    if not match:
        raise ValueError("write a size such as 512MiB or 2GiB")
    base = 1000 if match[4] and not match[3] else 1024
    return min(int(float(match[1]) * base ** (" kmgt".index(match[2] or " "))), 2**62)


def _with_unit(read: Callable[[str], float], example: str) -> Callable[[str], float]:
    """For a limit past which data is given up. Whoever writes a bare 14 there means neither seconds nor bytes."""

    def checked(text: str) -> float:
        if re.fullmatch(r"[1-9][0-9]{0,3}(?:\.[0-9]+)?", text):
            raise ValueError(f"give it a unit, as in {text}{example}")
        return read(text)

    return checked


def _retention(text: str) -> float:
    if re.search(r"[0-9] ?M\b", text):
        raise ValueError("M could be months or minutes. Write days, as in 90d, or min")
    return duration(text)


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError("write a whole number")
    return int(text)


def port(text: str) -> int:
    text = text.removesuffix(".0")
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise ValueError("a port is a number from 1 to 65535")
    return int(text)


def _host_rule(text: str) -> str:
    parse_host_rule(text)
    return text


def _credential_host(text: str) -> str:
    parse_credential_host(text)
    return text


def _request_glob(text: str) -> str:
    RequestGlob(globs.check_size(text))
    return " ".join(text.split())


def _placeholder_variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.-]*", text, re.ASCII):
        raise ValueError("write a variable's name, without a $")
    return text


def _shape(text: str) -> str:
    if not re.fullmatch(r"[!-~]{0,1024}", text):
        raise ValueError("write a made-up token, without spaces")
    return text


def _proxy(text: str) -> str:
    url = urlsplit(text)
    if text and (url.scheme not in ("http", "https", "socks5", "socks5h") or not url.hostname or url.port == 0):
        raise ValueError("write http://HOST:PORT or socks5://HOST:PORT")
    return text


def _collector(text: str) -> str:
    expected = "write the collector's URL, such as https://otel.example.com:4318"
    try:
        url = urlsplit(text)
        is_url = url.scheme in ("http", "https") and normalize_host(url.hostname or "") and url.port != 0
    except ValueError:
        raise ValueError(expected) from None
    if text and not (is_url and re.fullmatch(r"[!-~]+", text)):
        raise ValueError(expected)
    if "@" in url.netloc or "?" in text or "#" in text:
        raise ValueError("write it without a login, a query or a fragment. A token goes in OTEL_EXPORTER_OTLP_HEADERS")
    return text


def _address(text: str) -> str:
    if text:
        split_host_port(text)
    return text


def _variable(text: str) -> str:
    if not re.fullmatch(r"[^=*\s]+\*?|\*", text):
        raise ValueError("write a variable's name, or a prefix and *")
    return text


def _device(text: str) -> str:
    names = text.removesuffix("/").split("/")
    if names[:2] != ["", "dev"] or len(names) < 3 or {"", ".", ".."} & set(names[2:]) or not text.isprintable():
        raise ValueError("write a device's path in /dev, such as /dev/kvm or /dev/nvidia*")
    if re.search(r"[ ,]/dev/|:/|:[rwm]+$", text):
        raise ValueError("write one path in each entry, with no second path or mode after it")
    return globs.check_size("/".join(names))


def _ssh_host(text: str) -> str:
    if re.search(r"[/@\s]", text):
        raise ValueError("write only the host, such as *.example.com")
    return globs.check_size(text)


_RULE_LISTS = ("command.deny", "command.ask", "command.allow", "ssh.denied_commands", "ssh.allowed_commands")
_GLOB_LISTS = (
    "filesystem.allow_read", "filesystem.allow_write", "filesystem.deny_read.paths", "filesystem.deny_read.unless",
    "filesystem.deny_write.paths", "filesystem.deny_write.unless", "review.exclude", "tools.deny", "tools.ask",
    "undo.exclude",
)  # fmt: skip

_READERS: dict[str, Callable[[str], object]] = {
    "limits.timeout": duration,
    "approvals.wait": duration,
    "undo.keep": _with_unit(_retention, "d"),
    "undo.max_size": _with_unit(size, "GiB"),
    "undo.max_copy": _with_unit(size, "MiB"),
    "limits.memory": size,
    "limits.file_size": size,
    "limits.processes": count,
    "network.forward_ports": port,
    "network.expose_ports": port,
    "network.allow": _host_rule,
    "network.ask": _host_rule,
    "network.deny": _host_rule,
    "network.proxy_url": _proxy,
    "network.http_proxy_url": _proxy,
    "network.dns_addr": _address,
    "audit.otlp_endpoint": _collector,
    "env.passthrough": _variable,
    "sandbox.devices": _device,
    "ssh.allowed_hosts": _ssh_host,
    "ssh.denied_hosts": _ssh_host,
    **{f"{key}.contains": expressions.check for key in _RULE_LISTS},
    **dict.fromkeys(_GLOB_LISTS, globs.check_size),
    "credentials.hosts": _credential_host,
    "credentials.env": _placeholder_variable,
    "credentials.shape": _shape,
    **{f"credentials.{name}.match": _request_glob for name in ("allow", "ask", "deny")},
}


def caution(key: str, text: str, value: object) -> str | None:
    """Why a valid value probably does not do what its author meant."""
    if key in ("undo.keep", "undo.max_size", "undo.max_copy") and value == 0:
        return f"{key} is ignored, because 0 counts as not set. Write a limit, or set undo.enabled to false"
    if key in ("limits.timeout", "approvals.wait", "undo.keep") and re.search(r"(?i)[hdw][a-z]* ?[0-9.]+$", text):
        return f"{key}: the last number of {text} is read as seconds. Give each number a unit, as in 1h30m"
    if key in _GLOB_LISTS and (user := re.match(r"(~[a-z_][\w-]*)/", str(value))):
        return f"{key}: {user[1]} is read as a name in the project, not as a home directory. Write ~/ or the full path"
    return None


def reader_of(key: str) -> Callable[[str], object]:
    return _READERS.get(re.sub(r"^credentials\.[^.]+", "credentials", key), str)
