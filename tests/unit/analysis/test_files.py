"""Looking at real files."""

from itertools import product

from shellguard.analysis.files import RealFiles


def test_a_resolver_agrees_with_resolve(tmp_path):
    (tmp_path / "d/d").mkdir(parents=True)
    for name, target in (("up", ".."), ("root", "/"), ("loop", "loop"), ("d/up", "../d/d"), ("d/root", "gone/x")):
        (tmp_path / name).symlink_to(target)
    paths = [
        "/",
        "/d" * 2000,
        *("/" + "/".join(names) for names in product(["d", "up", "root", "x"], repeat=4)),
        "/loop",
    ]
    files = RealFiles(str(tmp_path))
    assert list(map(files.resolver(), paths)) == list(map(files.resolve, paths))
