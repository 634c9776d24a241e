"""A merged policy. The sections mirror the file format, and their defaults are the format's defaults."""

# No `from __future__ import annotations`: msgspec would compile each of them again in every process.
from typing import Literal

from msgspec import Struct, field

from shellguard.system.errors import ShellguardError

Decision = Literal["allow", "ask", "deny"]
# Git tracks the file; one of the session's commands has made it; it lies in a repository that a command has made.
Exemption = Literal["tracked", "authored", "cloned"]
STRICTNESS = {"allow": 0, "defer": 0, "ask": 1, "deny": 2}
FORMAT_VERSION = 1


class PolicyError(ShellguardError):
    """A policy that cannot be used. The message names the file, the line and the cause."""


class Pattern(Struct, frozen=True, omit_defaults=True):
    """A rule's text, read by the program's grammar. Every word is a glob. A text with globs may have several."""

    argv: tuple[str, ...]  # the text as it is written
    program: str
    subcommands: list[str] = []
    flags: dict[str, list[str]] = {}
    operands: list[str] = []
    path: str = ""  # if the rule spells one
    admits_more: bool = False  # as an exception, whether it admits further operands
    under: str = ""  # holds only for what this launcher starts
    needs_double_dash: bool = False
    bare_argv: tuple[str, ...] = ()  # the text without its stars, if it has any


class Rule(Struct, frozen=True, omit_defaults=True):
    match: list[str] = []
    id: str = ""
    reason: str = ""
    instead: str = ""
    unless: list[str] = []
    when: str = ""
    contains: str = ""
    spares: list[str] = []
    exact: bool = False  # a command's arguments must be just those of the text
    managed: bool = False  # only another such rule can be an exception to a denial that is, or to a locked `ask`
    undoable: bool = False  # only a pack can give it: undo can take back all the harm that the rule stops
    remote: bool = False  # only a pack can give it: it asks in a container and over SSH too
    # The rest is filled in by loading.
    origin: str = ""
    decision: Decision = "deny"
    patterns: list[Pattern] = []
    exceptions: list[Pattern] = []
    rank: int = 0  # of its file: a later layer or an extension ranks higher
    layer: int = 0
    pack: str = ""
    is_trusted: bool = True


class PathGroup(Struct, frozen=True, omit_defaults=True):
    paths: list[str] = []
    id: str = ""
    reason: str = ""
    instead: str = ""
    unless: list[str] = []
    # Only a pack can give these.
    lifted_by: str = ""  # a key that drops the group if it is true
    only_files: str = ""  # a glob for the file's own name. Nothing else is covered, and no folder is
    exempt: list[Exemption] = []
    git_actions: list[str] = []  # what git may do to any of its paths: mkdir, chmod, attributes
    git_names: list[str] = []  # globs for the names that git may change
    git_checks_out: list[str] = []  # the paths that a checkout may give content which was there before the session
    git_sets_keys: bool = False  # its files are git's config, in which git may change the harmless keys
    # Filled in by loading.
    origin: str = ""
    pack: str = ""


class Test(Struct, frozen=True):
    run: str
    cwd: str = ""
    rule: str = ""
    origin: str = ""


class SecretSource(Struct, frozen=True, omit_defaults=True):
    """Just one of `env`, `file`, `command` and `registries` is given."""

    env: str = ""
    file: str = ""  # absolute, once it is loaded
    key: str = ""  # the file is a .env file, and this is the variable in it
    command: tuple[str, ...] = ()
    registries: Literal["", "npm", "python"] = ""  # only a preset gives it: the user's own settings name the hosts


class RequestRule(Struct, frozen=True, omit_defaults=True):
    match: list[str] = []  # each is METHOD PATH, and perhaps a GraphQL operation
    reason: str = ""
    instead: str = ""
    # Filled in by loading.
    origin: str = ""
    rank: int = 0  # as of a Rule
    is_trusted: bool = True
    is_grant: bool = False
    managed: bool = False  # as of a Rule


class Credential(Struct, frozen=True, omit_defaults=True):
    """With its preset filled in."""

    sources: list[SecretSource] = field(default_factory=list, name="from")  # the first that has a value counts
    hosts: list[str] = []  # as in network.allow. After `http://`, the secret may go there without TLS
    env: list[str] = []
    header: str = ""
    default: Decision | None = None  # for a request that no rule matches. None: deny, unless `allow` is empty
    allow: list[RequestRule] = []
    ask: list[RequestRule] = []
    deny: list[RequestRule] = []
    prefixes: list[str] = []  # only a preset gives them: where a server of one's own has the API, such as /api/v3
    client: Literal["", "gh", "glab"] = ""  # only a preset gives it: a program that needs settings to go with it
    shape: str = ""  # what a token looks like, for a placeholder that is needed before the source has run
    origin: str = ""

    @property
    def unmatched(self) -> Decision:
        return self.default or ("deny" if self.allow else "allow")


class HostMount(Struct, frozen=True):
    path: str
    mode: Literal["ro", "rw"] = "ro"


class Commands(Struct, frozen=True):
    default: Decision = "allow"
    unknown: Literal["defer", "ask", "deny"] = "defer"
    use_defaults: bool = True
    disable: list[str] = []
    deny: list[Rule] = []
    ask: list[Rule] = []
    allow: list[Rule] = []


class Filesystem(Struct, frozen=True):
    allow_write: list[str] = []
    deny_write: list[PathGroup] = []
    deny_read: list[PathGroup] = []
    default_deny_read: bool = False
    allow_read: list[str] = []
    disable: list[str] = []
    allow_git_config: bool = False
    allow_git_settings: list[str] = []
    project_root_only: bool = True
    allow_cwd: list[str] = []
    plan_writable: list[str] = []


class Network(Struct, frozen=True):
    mode: Literal["filtered", "open", "off"] = "filtered"
    default: Decision = "ask"
    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []
    registries: Literal["configured", "none"] = "configured"
    proxy_url: str = ""
    http_proxy_url: str = ""
    dns_addr: str = ""
    forward_ports: list[int] = []
    expose_ports: list[int] = []
    allow_local_binding: bool = False
    allow_local_outbound: bool = False
    allow_unix_sockets: list[str] = []


class Environment(Struct, frozen=True):
    passthrough: list[str] = []
    passthrough_all: bool = False
    set: dict[str, str] = {}


class Sandbox(Struct, frozen=True):
    backend: Literal["auto", "bwrap", "seatbelt", "landlock", "container", "none"] = "auto"
    unavailable: Literal["refuse", "warn", "silent"] = "refuse"
    mode: Literal["build", "plan"] = "build"
    tmp: Literal["session", "host"] = "session"
    host_mounts: list[HostMount] = []
    bind_host_cache: bool = False
    docker: bool = False
    confine_agent: bool = False
    devices: list[str] = []
    gate: Literal["full", "programs"] = "full"


class Container(Struct, frozen=True):
    engine: Literal["auto", "docker", "podman"] = "auto"
    image: str = ""
    env_file: str = ""
    cache_dir: str = ""
    read_only_root: bool = True
    setup: list[str] = []


class Review(Struct, frozen=True):
    runs_dir: str = ""
    exclude: list[str] = []


class Limits(Struct, frozen=True):
    timeout: float = 0
    memory: int = 0
    processes: int = 0
    file_size: int = 0


class Audit(Struct, frozen=True):
    files: Literal["changes", "all", "off"] = "changes"
    otlp_endpoint: str = ""


class Approvals(Struct, frozen=True):
    wait: float = 60
    undoable: Literal["ask", "allow"] = "ask"
    agent_prompts: Literal["keep", "skip"] = "keep"


class Undo(Struct, frozen=True):
    enabled: bool = True
    keep: float = 14 * 86400
    max_size: int = 5 * 2**30
    max_copy: int = 256 * 2**20
    exclude: list[str] = []


class Tools(Struct, frozen=True):
    deny: list[str] = []
    ask: list[str] = []


class Ssh(Struct, frozen=True):
    allowed_hosts: list[str] = []
    denied_hosts: list[str] = []
    allowed_commands: list[Rule] = []
    denied_commands: list[Rule] = []
    allow_all_commands: bool = False
    inherit_deny: bool = False


class Git(Struct, frozen=True):
    login: Decision = "ask"
    signing: Decision = "ask"


class Tests(Struct, frozen=True):
    deny: list[Test] = []
    ask: list[Test] = []
    allow: list[Test] = []


class Sections(Struct, frozen=True):
    command: Commands = field(default_factory=Commands)
    filesystem: Filesystem = field(default_factory=Filesystem)
    network: Network = field(default_factory=Network)
    env: Environment = field(default_factory=Environment)
    sandbox: Sandbox = field(default_factory=Sandbox)
    container: Container = field(default_factory=Container)
    review: Review = field(default_factory=Review)
    limits: Limits = field(default_factory=Limits)
    audit: Audit = field(default_factory=Audit)
    approvals: Approvals = field(default_factory=Approvals)
    undo: Undo = field(default_factory=Undo)
    tools: Tools = field(default_factory=Tools)
    ssh: Ssh = field(default_factory=Ssh)
    git: Git = field(default_factory=Git)
    tests: Tests = field(default_factory=Tests)


class Policy(Sections, frozen=True):
    credentials: dict[str, Credential] = {}
    builtin_rules: list[Rule] = []
    builtin_hidden: list[PathGroup] = []
    builtin_protected: list[PathGroup] = []
    origins: dict[str, str] = {}  # by "section.key", or "section.key item" for what a list holds
    notices: list[str] = []
    files: list[str] = []  # that it was read from, bundled ones aside
    # Only under a managed policy.
    managed_files: list[str] = []
    locks: dict[str, str] = {}  # the keys that hold, with the place that makes each do so
    managed_hosts: list[str] = []  # of its own credentials
    # Only in the policy of a confined agent's own process: its name, and the paths of its own files.
    confined_agent: str = ""
    confined_state: list[str] = []

    def value(self, key: str) -> object:
        """By "section.key"."""
        section, _, name = key.partition(".")
        return getattr(getattr(self, section), name)

    def lock_on(self, key: str) -> str | None:
        """Where the managed policy keeps a key from being loosened, if it does."""
        return self.locks.get(key) or self.locks.get(key.partition(".")[0])

    def hosts_of_credentials(self) -> dict[str, list[str]]:
        """Those that are allowed by being named there."""
        is_locked = "network.allow" in self.locks or "network.ask" in self.locks
        return {
            name: [host for host in each.hosts if not is_locked or host in self.managed_hosts]
            for name, each in self.credentials.items()
        }

    def origin(self, key: str, item: object = None) -> str:
        return self.origins.get(key if item is None else f"{key} {item}", "the defaults")
