"""Nothing above `sandbox` asks which back end it has."""

import ast

from world import REPOSITORY

ABOVE = ("agents", "client", "gate", "network", "supervisor")
OF_A_BACK_END = {"has_mounts", "has_network_namespace", "confines"}


def test_no_run_time_package_asks_what_its_back_end_is():
    nodes = [
        (path.name, node)
        for package in ABOVE
        for path in (REPOSITORY / "shellguard" / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
    ]
    assert nodes
    assert [name for name, node in nodes if isinstance(node, ast.Attribute) and node.attr in OF_A_BACK_END] == []
    assert [
        name for name, node in nodes if isinstance(node, ast.Attribute) and "backend.name" in ast.unparse(node)
    ] == []
    names = ("bwrap", "landlock", "seatbelt")
    assert [name for name, node in nodes if isinstance(node, ast.Constant) and node.value in names] == []
