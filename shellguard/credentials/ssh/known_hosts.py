"""Whether the user's known_hosts files vouch for a server's key."""

from __future__ import annotations

import base64
import codecs
import hmac
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from cryptography.hazmat.primitives.serialization import SSHCertificate, SSHCertificateType
from msgspec import Struct

from shellguard.credentials.ssh import keys

_AUTHORITY, _REVOKED = b"@cert-authority", b"@revoked"
_DEFAULT_PORT = 22


class _Entry(Struct, frozen=True):
    marker: bytes
    hosts: bytes
    key: bytes


def _entries(content: bytes) -> Iterator[_Entry]:
    for line in content.removeprefix(codecs.BOM_UTF8).splitlines():
        fields = line.split()
        marker = fields.pop(0) if fields and fields[0].startswith(b"@") else b""
        if fields and not fields[0].startswith(b"#") and (key := keys.blob_in(b" ".join(fields[1:3]))):
            yield _Entry(marker, fields[0], key)


def _glob_matches(pattern: bytes, name: bytes) -> bool:
    return fnmatchcase(name, pattern.lower().replace(b"[", b"[[]"))


def _lists(hosts: bytes, name: bytes) -> bool:
    """`hosts` is a hashed name, or patterns separated by commas."""
    if hosts.startswith(b"|1|"):
        with suppress(ValueError):
            salt, digest = map(base64.b64decode, hosts[3:].split(b"|"))
            return hmac.digest(salt, name, "sha1") == digest
        return False
    matching = [each for each in hosts.split(b",") if _glob_matches(each.removeprefix(b"!"), name)]
    return bool(matching) and not any(each.startswith(b"!") for each in matching)


class KnownHost:
    """What the files say of one server."""

    def __init__(self, contents: Iterable[bytes], host: str, port: int | None) -> None:
        """`host` is the HostKeyAlias if there is one, and then there is no port."""
        self._host = host.lower().encode()
        self.name = host.lower() if port in (None, _DEFAULT_PORT) else f"[{host.lower()}]:{port}"
        entries = [entry for content in contents for entry in _entries(content)]
        exact = bare = [each for each in entries if _lists(each.hosts, self._host)]
        if (with_port := self.name.encode()) != self._host:
            exact = [each for each in entries if _lists(each.hosts, with_port)]
        self._revoked = {each.key for each in (*exact, *bare) if each.marker == _REVOKED}

        def marked(marker: bytes) -> list[bytes]:
            """Like ssh, it tries the name without its port if nothing is listed with it."""
            return [e.key for e in exact if e.marker == marker] or [e.key for e in bare if e.marker == marker]

        self._keys, self._authorities = marked(b""), marked(_AUTHORITY)

    @property
    def is_listed(self) -> bool:
        return bool(self._keys or self._authorities)

    def has_revoked(self, blob: bytes) -> bool:
        certificate = keys.certificate_in(blob)
        authority = keys.blob_of(certificate.signature_key()) if certificate else blob
        return not self._revoked.isdisjoint((blob, keys.plain_key(blob), authority))

    def vouches_for(self, blob: bytes) -> bool:
        if self.has_revoked(blob):
            return False
        certificate = keys.certificate_in(blob)
        return keys.plain_key(blob) in self._keys or (certificate is not None and self._accepts(certificate))

    def _accepts(self, certificate: SSHCertificate) -> bool:
        principals = certificate.valid_principals
        return (
            keys.blob_of(certificate.signature_key()) in self._authorities
            and certificate.type is SSHCertificateType.HOST
            and certificate.valid_after <= time.time() < certificate.valid_before
            and (not principals or any(_glob_matches(each, self._host) for each in principals))
            and not certificate.critical_options
            and keys.is_signed_by_its_authority(certificate)
        )

    def as_file(self) -> bytes:
        """For an ssh that connects to this server alone."""
        listed = {b"": self._keys, _AUTHORITY: self._authorities, _REVOKED: sorted(self._revoked)}
        lines = [b"%b * %b\n" % (marker, keys.line_of(blob)) for marker, blobs in listed.items() for blob in blobs]
        return b"".join(line.lstrip() for line in lines)
