"""Lends the logins of the user's package registries to the requests that install from them."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from shellguard.credentials.bindings import BASIC_LOGIN, Binding, Secret, SourceError
from shellguard.credentials.registry_logins import RegistryLogin, Settings, npm_logins, python_logins
from shellguard.credentials.scrubbing import SHORT
from shellguard.policy.files.document import decode
from shellguard.policy.model import Credential, PolicyError
from shellguard.policy.rules.hosts import Host
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.rules.reach import AgentReach
from shellguard.policy.rules.registry_files import URL_LOGIN, settings_files
from shellguard.policy.rules.request_variants import AmbiguousPathError, decoded, path_variants
from shellguard.policy.rules.requests import HttpRequest, RequestJudge
from shellguard.policy.sources import read_file
from shellguard.policy.verdict import Ruling
from shellguard.system import cache
from shellguard.system.paths import is_within

BLANK_TOKEN = "kept-outside-the-sandbox"
# A registry may keep its packages under another path than its index. npm and pip send the login there too.
_PACKAGE_FILE = re.compile(r".*/[^/]{1,255}-\d[^/]{0,255}\.(?:tgz|whl|tar\.gz|zip)(?:\.metadata)?")
_URL_VARIABLES = {
    "npm": re.compile(r"(?i)npm_config_(?:@.+:)?registry|YARN_(?:NPM_)?REGISTRY(?:_SERVER)?"),
    "python": re.compile(r"(?:PIP|UV)_(?:EXTRA_)?INDEX_URL|UV_(?:DEFAULT_)?INDEX"),
}
_LOGIN_VARIABLES = {
    "npm": re.compile(r"(?i)npm_config_(?:.+:)?_(?:auth|authToken|password)|YARN_NPM_AUTH_(?:TOKEN|IDENT)"),
    "python": re.compile(r"UV_INDEX_\w+_(?:USERNAME|PASSWORD)"),
}


class _Found(Struct, frozen=True):
    stamp: object
    environ: Mapping[str, str]
    logins: list[RegistryLogin]


class RegistryBinding(Binding):
    """For all the registries of one kind. It follows the user's files, in which a token may be renewed."""

    placeholder = ""

    def __init__(
        self, name: str, credential: Credential, kind: str, host_paths: PathPolicy, environ: Mapping[str, str]
    ) -> None:
        self.name = name
        self._kind = kind
        self._environ = environ  # of the latest command's caller
        self._judge = RequestJudge(name, credential)
        self._reach = AgentReach(host_paths, environ)
        self._files = settings_files(kind, environ)
        self._found = _Found(None, {}, [])

    def _logins(self) -> list[RegistryLogin]:
        stamp, environ, found = cache.stamp(file.path for file in self._files), self._environ, self._found
        if found.stamp != stamp or found.environ != environ:
            files = []
            for file in self._files:
                with suppress(PolicyError):  # the tool itself would have no use for it
                    if not self._reach.can_write(file.path) and (content := read_file(file.path)):
                        files.append(Settings(file.path, file.format, _text(content, file.path)))
            logins = (npm_logins if self._kind == "npm" else python_logins)(files, environ)
            found = self._found = _Found(stamp, environ, logins)
            self.hosts = list(dict.fromkeys(str(login.location) for login in logins))
        return found.logins

    def _at(self, host: Host, port: int) -> list[RegistryLogin]:
        return [login for login in self._logins() if (login.location.host, login.location.port) == (host, port)]

    def _login_for(self, request: HttpRequest) -> RegistryLogin | None:
        """The one with the longest path that holds the request's, however a server reads that."""
        logins = self._at(request.host, request.port)
        try:
            paths = path_variants(request.path, request.headers).possible
        except AmbiguousPathError:
            return None
        fitting = [login for login in logins if all(_is_under(path, login) for path in paths)]
        if not fitting and request.method in ("GET", "HEAD") and all(map(_PACKAGE_FILE.fullmatch, paths)):
            return next((login for login in logins if all(_is_in_scope(path, login) for path in paths)), None)
        return max(fitting, key=lambda login: len(_prefix(login)), default=None)

    def serves(self, host: Host, port: int) -> bool:
        return bool(self._at(host, port))

    def serves_in_clear(self, host: Host, port: int) -> bool:
        logins = self._at(host, port)
        return bool(logins) and not any(login.location.is_tls for login in logins)

    def header(self, request: HttpRequest) -> str:
        login = self._login_for(request)
        if login is None:
            return ""
        return BASIC_LOGIN if login.is_basic else "Authorization: Bearer {}"

    def is_blank(self, value: str) -> bool:
        """A project's .npmrc often names a variable that commands do not get."""
        scheme, _, given = value.partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                given = base64.b64decode(given).decode().partition(":")[2]
        return given.strip() in ("", BLANK_TOKEN) or given.startswith("${")

    def judge(self, request: HttpRequest) -> Ruling:
        return self._judge.request(request)

    def secret(self, request: HttpRequest) -> Secret:
        login = self._login_for(request)
        if login is None:
            raise SourceError("the user's settings have just lost the login for it", "Ask the user to log in again.")
        if isinstance(login.secret, SourceError):
            raise SourceError(str(login.secret), login.secret.instead)
        return login.secret

    def applied_to(self, environment: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
        """A command's environment, with the registries that its caller has named, and without their logins."""
        self._environ = environ
        logins, is_url, is_login = self._logins(), _URL_VARIABLES[self._kind], _LOGIN_VARIABLES[self._kind]
        values = [each.secret.value for each in logins if isinstance(each.secret, Secret)]
        secrets = [value for value in values if len(value) >= SHORT]
        # Yarn does not start if a project's settings name a variable that is not set.
        restored = {name: value for name, value in environ.items() if value in secrets or is_url.fullmatch(name)}
        applied = {}
        for name, value in (restored | dict(environment)).items():
            value = URL_LOGIN.sub("", value) if is_url.fullmatch(name) else value
            for secret in secrets:
                value = value.replace(secret, BLANK_TOKEN)
            if not is_login.fullmatch(name):
                applied[name] = value
        # With no token at all, `npm publish` would tell the agent to log in, and not why it cannot publish.
        return applied | {f"npm_config_{each.npm_key}:_authToken": BLANK_TOKEN for each in logins if each.npm_key}


def _text(content: bytes, path: str) -> str:
    try:
        return decode(content, path)
    except PolicyError:  # as for a comment in a legacy encoding, which npm passes over
        return decode(content.decode(errors="replace").encode(), path)


def _prefix(login: RegistryLogin) -> str:
    return decoded(login.location.path).rstrip("/") + (f"/@{login.scope}" if login.scope else "")


def _is_under(path: str, login: RegistryLogin) -> bool:
    return is_within(path.replace("%2F", "/"), _prefix(login).replace("%2F", "/"))


def _is_in_scope(path: str, login: RegistryLogin) -> bool:
    return not login.scope or f"/@{login.scope}/" in path.replace("%2F", "/")
