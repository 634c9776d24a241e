"""bashlex's LALR tables. The only importer of bashlex.

Importing bashlex rebuilds the tables, which takes longer than a whole `shellguard check` may, so they are cached.
"""

from shellguard.system import cache

Production = tuple[str, int]
Tables = tuple[list[dict[str, int]], list[dict[str, int]], list[Production]]


def _build() -> Tables:
    from bashlex.parser import yaccparser

    states = range(len(yaccparser.action))
    return (
        [dict(yaccparser.action[state]) for state in states],
        [dict(yaccparser.goto.get(state, {})) for state in states],
        [(production.name, production.len) for production in yaccparser.productions],
    )


def load() -> Tables:
    """For each state its actions (shift to n, or reduce by -n) and its gotos, and each production's name and length."""
    return cache.cached("bashlex tables", cache.stamp([__file__]), _build)
