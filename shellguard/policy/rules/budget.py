"""The time that one command line may spend on the rules whose cost a policy file decides."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import thread_time

from shellguard.policy.model import Rule
from shellguard.policy.verdict import Ruling

SECONDS = 1.0  # of the processor's time, so that a busy machine changes no verdict


class TooSlowError(Exception):
    """The budget is spent. Some rule has not been tried, so the only safe ruling is to deny."""

    def __init__(self, rule: Rule) -> None:
        reason = f"Rule {rule.id} ({rule.origin}) took too long to match, so this command could not be judged."
        instead = "Put long text in a file, and tell the user that this rule's pattern is too slow."
        super().__init__(reason)
        self.ruling = Ruling("deny", rule.id, rule.origin, reason, instead)


class Budget:
    def __init__(self) -> None:
        self._left = SECONDS
        self._spent: dict[int, tuple[float, Rule]] = {}

    @contextmanager
    def charging(self, rule: Rule) -> Iterator[float]:
        """Gives the seconds that are left. Raises TooSlowError, for the rule that has taken the most of them."""
        if self._left <= 0:
            raise TooSlowError(self._slowest())
        start = thread_time()
        try:
            yield self._left
        except TimeoutError:
            self._charge(rule, self._left)
            raise TooSlowError(self._slowest()) from None
        self._charge(rule, thread_time() - start)

    def _charge(self, rule: Rule, seconds: float) -> None:
        self._left -= seconds
        before, _ = self._spent.get(id(rule), (0.0, rule))
        self._spent[id(rule)] = before + seconds, rule

    def _slowest(self) -> Rule:
        return max(self._spent.values(), key=lambda spent: spent[0])[1]
