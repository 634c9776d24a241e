"""shellguard: judge a bash command line, then run it in a sandbox."""

__version__ = "0.2.0"
__all__ = ["PolicyError", "Verdict", "check", "run"]

# The shim imports this package before every command, so even `typing` is too slow to load here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from shellguard.api import PolicyError, Verdict, check, run
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'shellguard' has no attribute {name!r}")
        from shellguard import api

        return getattr(api, name)
