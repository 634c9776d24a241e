"""Finding the paths beneath a folder."""

import random

from shellguard.system.paths import ancestors, is_within
from shellguard.undo.path_index import PathIndex


def test_it_finds_what_a_search_of_every_path_would():
    rng = random.Random(1)
    paths = ["/" + "/".join(rng.choices(["a", "a.b", "ab", "c"], k=rng.randint(1, 5))) for _ in range(200)]
    index, known = PathIndex(paths), {each for path in paths for each in ancestors(path)} - {"/"}
    for folder in known:
        assert index.within(folder) == sorted(path for path in known if is_within(path, folder))


def test_a_folder_that_holds_nothing_has_only_itself():
    assert PathIndex(["/a/b"]).within("/c") == ["/c"]
