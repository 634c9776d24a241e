"""The verdict on an HTTP request that would use a credential."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product

from msgspec import Struct
from msgspec.structs import replace

from shellguard.policy.model import STRICTNESS, Credential, Decision, RequestRule
from shellguard.policy.rules.hosts import Host, parse_credential_host, spell_host
from shellguard.policy.rules.request_globs import METHODS, RequestGlob, exact_text
from shellguard.policy.rules.request_variants import (
    AmbiguousPathError,
    PathVariants,
    form_methods,
    is_form,
    method_variants,
    path_variants,
)
from shellguard.policy.verdict import Permission, Ruling

_ECHOING_METHODS = {"TRACE", "TRACK"}
_MAX_METHODS = 4
_INSTEAD = {
    "ask": "Ask the user to approve it, or to do it themselves.",
    "deny": "Do without this request, or ask the user to make it.",
}


class HttpRequest(Struct, frozen=True, kw_only=True):
    """As the client sent it, so it holds placeholders and no secret."""

    method: str
    host: Host  # the one that was connected to, whatever a header says
    port: int
    path: str  # not decoded. It begins with a slash
    query: str = ""
    headers: Mapping[str, str] = {}  # by names in lower case. Repeated ones are joined with commas
    body: Callable[[], bytes | None] = bytes  # waits for all of it. None if it is over 1 MiB

    def __str__(self) -> str:
        return f"{self.method} {spell_host(self.host, None if self.port == 443 else self.port)}{self.path}"


class CredentialHosts:
    def __init__(self, hosts: Sequence[str]) -> None:
        self._all = [parse_credential_host(text) for text in hosts]
        self._clear = [parse_credential_host(text) for text in hosts if text.strip().lower().startswith("http://")]

    def serves(self, host: Host, port: int) -> bool:
        return any(rule.matches(host, port, leniently=False) for rule in self._all)

    def serves_in_clear(self, host: Host, port: int) -> bool:
        return any(rule.matches(host, port, leniently=False) for rule in self._clear)


class _Entry(Struct, frozen=True):
    """One text of a rule."""

    decision: Decision
    text: str
    glob: RequestGlob
    rule: RequestRule

    def matches_every_likely(self, paths: PathVariants) -> bool:
        """What it takes to let a request through: an exact match, however a server is likely to read the path."""
        return all(self.glob.matches_path(path, loosely=False) for path in paths.likely)

    def matches_path(self, paths: PathVariants) -> bool:
        if self.decision == "allow":
            return self.matches_every_likely(paths)
        return any(self.glob.matches_path(path, loosely=True) for path in paths.possible)

    def is_exception_to(self, other: "_Entry", paths: PathVariants) -> bool:
        """Of two equal rules the later file's wins, and within one file the stricter."""
        return (
            self.rule.is_trusted
            and not (self.rule.is_grant and other.decision == "deny")
            and not (other.rule.managed and other.decision == "deny" and not self.rule.managed)
            and STRICTNESS[self.decision] < STRICTNESS[other.decision]
            and self.rule.rank >= other.rule.rank
            and other.glob.covers(self.glob)
            and (self.rule.rank > other.rule.rank or not self.glob.covers(other.glob))
            and self.matches_every_likely(paths)
        )


def _strictest(rulings: Iterable[Ruling]) -> Ruling:
    return max(rulings, key=lambda ruling: STRICTNESS[ruling.verdict])


class RequestJudge:
    """Judges by one credential's rules. Any thread may use it."""

    def __init__(self, name: str, credential: Credential) -> None:
        self._name = name
        self._credential = credential
        lists: dict[Decision, list[RequestRule]] = {
            "deny": credential.deny,
            "ask": credential.ask,
            "allow": credential.allow,
        }
        self._entries = [
            _Entry(decision, text, RequestGlob(text, credential.prefixes), rule)
            for decision, rules in lists.items()
            for rule in rules
            for text in rule.match
        ]

    def request(self, request: HttpRequest) -> Ruling:
        """Waits for the body only if the verdict may depend on it."""
        methods = method_variants(request.method, request.query, request.headers)
        if methods & _ECHOING_METHODS:
            return self._ruling("deny", "trace", "A server answers TRACE with the request, the secret included.")
        if not self._entries:
            return self._unmatched(f"{request.method} {request.path}")
        try:
            paths = path_variants(request.path, request.headers)
        except AmbiguousPathError as error:
            reason = f"The path has {error}, so servers differ in where it leads."
            return replace(self._ruling("deny", "path", reason), instead="Write the path plainly.")
        entries = [entry for entry in self._entries if entry.matches_path(paths)]
        rulings = []
        if request.method.upper() == "POST" and is_form(request.headers) and _tells_methods_apart(entries):
            if (body := request.body()) is None:
                rulings += self._of_long_form(entries, paths)
            else:
                methods |= form_methods(body)
        if len(methods) > _MAX_METHODS:
            return self._ruling("deny", "method", "The request names several methods.")
        operations = [""]
        if any(entry.glob.operation and any(map(entry.glob.matches_method, methods)) for entry in entries):
            from shellguard.policy.rules import operations as graphql

            try:
                operations = sorted(graphql.operations(request.query, request.headers, request.body())) or [""]
            except graphql.UnreadableError as error:
                rulings += self._of_unreadable(entries, str(error))
        rulings += [
            self._judge(request, entries, paths, method, operation)
            for method, operation in product(sorted(methods), operations)
        ]
        return _combined(rulings)

    def _judge(
        self, request: HttpRequest, entries: list[_Entry], paths: PathVariants, method: str, operation: str
    ) -> Ruling:
        subject = f"{method} {request.path} {operation}".rstrip()
        matching = [
            entry for entry in entries if entry.glob.matches_method(method) and entry.glob.matches_operation(operation)
        ]
        ruling = self._decide(matching, paths, subject)
        if ruling.verdict != "ask" or (not operation and any(entry.glob.operation for entry in entries)):
            return ruling  # a grant for the path would be one for every operation
        if not method.isalpha():
            return ruling  # a grant would read it as a glob
        text = exact_text(method, request.path, operation)
        try:
            rank = 1 + max(entry.rule.rank for entry in self._entries)
            grant = _Entry("allow", text, RequestGlob(text, self._credential.prefixes), RequestRule(rank=rank))
        except ValueError:
            return ruling
        if grant.matches_path(paths) and self._decide([*matching, grant], paths, subject).verdict == "allow":
            return replace(ruling, permissions=(Permission(f"credentials.{self._name}.allow", text),))
        return ruling

    def _decide(self, matching: list[_Entry], paths: PathVariants, subject: str) -> Ruling:
        trusted = [entry for entry in matching if entry.rule.is_trusted]
        rulings = [
            self._listed(entry, subject)
            for entry in matching
            if not any(other.is_exception_to(entry, paths) for other in trusted)
        ]
        # A rule that only some server's reading matches, or an untrusted one, does not open what is otherwise refused.
        is_listed = any(entry.matches_every_likely(paths) for entry in trusted)
        return _strictest(rulings if is_listed else [*rulings, self._unmatched(subject)])

    def _of_long_form(self, entries: list[_Entry], paths: PathVariants) -> list[Ruling]:
        """Its `_method` cannot be read. Large uploads are common, so only a rule about this path stops it."""
        for method in METHODS:
            matching = [entry for entry in entries if entry.glob.matches_method(method) and not entry.glob.operation]
            if any(entry.decision != "allow" for entry in matching) and (
                self._decide(matching, paths, method).verdict != "allow"
            ):
                reason = f"The form is over 1 MiB, so a _method field in it could make this a {method}."
                return [self._ruling("ask", "method", reason)]
        return []

    def _of_unreadable(self, entries: list[_Entry], why: str) -> list[Ruling]:
        """It may hold any operation."""
        reason = f"The GraphQL request cannot be judged: {why}."
        decisions = {entry.decision for entry in entries if entry.glob.operation} - {"allow"}
        instead = 'Send it as JSON, {"query": ..., "variables": ...}, in smaller parts if it is long.'
        return [replace(self._ruling(decision, "graphql", reason), instead=instead) for decision in decisions]

    def _listed(self, entry: _Entry, subject: str) -> Ruling:
        reason = f'{subject} matches "{entry.text}" in credentials.{self._name}.{entry.decision}. {entry.rule.reason}'
        ruling = self._ruling(entry.decision, entry.decision, reason.rstrip())
        return replace(ruling, origin=entry.rule.origin or ruling.origin, instead=entry.rule.instead or ruling.instead)

    def _unmatched(self, subject: str) -> Ruling:
        key = "default" if self._credential.default else "allow"
        return self._ruling(self._credential.unmatched, key, f"No rule of the credential {self._name} lists {subject}.")

    def _ruling(self, decision: Decision, key: str, reason: str) -> Ruling:
        rule = f"credentials.{self._name}.{key}"
        return Ruling(decision, rule, self._credential.origin, reason, _INSTEAD.get(decision))


def _tells_methods_apart(entries: Iterable[_Entry]) -> bool:
    return any(entry.glob.method != "*" for entry in entries)


def _combined(rulings: Sequence[Ruling]) -> Ruling:
    """An approval lets the whole request through, so an `ask` gives every reason, and needs every grant."""
    ruling = _strictest(rulings)
    if ruling.verdict != "ask":
        return ruling
    asks = [each for each in rulings if each.verdict == "ask"]
    is_storable = all(each.permissions for each in asks)
    permissions = tuple(permission for each in asks for permission in each.permissions) if is_storable else ()
    others = tuple(replace(each, permissions=()) for each in asks if each is not ruling)
    return replace(ruling, permissions=permissions, others=others)
