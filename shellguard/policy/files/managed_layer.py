"""The managed files as one layer: what lies beneath the user's files, and what holds over them."""

from msgspec.structs import replace

from shellguard.policy.files import fence, locks, overruled
from shellguard.policy.files.credentials import with_credentials
from shellguard.policy.files.merge import Settings, merge
from shellguard.policy.files.reader import Given
from shellguard.policy.files.shipped import template_settings
from shellguard.policy.model import Policy
from shellguard.policy.sources import Request


class ManagedLayer:
    """The denials of the templates that it names count as its own. Raises PolicyError."""

    def __init__(self, settings: Settings, templates: list[str], lock: list[Given], request: Request) -> None:
        self._request = request
        self._templates = templates
        self._beneath = template_settings(templates, request.home)
        self._settings = {key: given for key, given in settings.items() if not key.startswith("tests.")}
        if closing := locks.closing_of_network(self._settings, lock):
            self._settings["network.default"] = closing
        self._whole = merge(self._beneath, self._settings, as_layer=True)
        self._locks = locks.locks_of(self._whole, lock)
        uses_defaults = self._whole.get("command.use_defaults", Given(True, "")).value
        for rule in locks.rules_in(self._whole):
            if uses_defaults or rule.get("id") != fence.DEFAULT_RULE:
                rule["managed"] = True
        locks.follow_real_home(self._whole, request.home)
        self._credentials = with_credentials(Policy(), self._whole, request).credentials

    def over_templates(self, named: list[str]) -> Settings:
        """Its settings, over its own templates and those that later layers have `named`."""
        names = named or ([] if self._templates else ["code"])
        later = template_settings(names, self._request.home, but=self._templates)
        return merge(merge(self._beneath, later, as_layer=False), self._settings, as_layer=True)

    def floor(self) -> locks.Floor:
        default = {} if self._templates else template_settings(["code"], self._request.home)
        return locks.Floor(merge(default, self._whole, as_layer=True), self._locks)

    def applied_to(self, policy: Policy, files: list[str]) -> Policy:
        """With its locks, its denials of requests, and a notice for each entry that it leaves without effect."""
        policy = replace(
            policy,
            credentials=locks.with_denials_of(self._credentials, policy.credentials),
            managed_files=files,
            locks=self._locks,
            managed_hosts=[host for each in self._credentials.values() for host in each.hosts],
        )
        return replace(policy, notices=[*policy.notices, *overruled.notices(policy, self._request)])
