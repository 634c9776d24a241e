"""`shellguard completions`: scripts made from the parsers themselves."""

from argparse import ArgumentParser, Namespace
from importlib import import_module

from shellguard.cli import SUBCOMMANDS, common


def completions_parser() -> ArgumentParser:
    parser = common.new_parser("completions", 'eval "$(shellguard completions bash)"')
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])
    return parser


def _words(parser: ArgumentParser) -> list[str]:
    words: list[str] = []
    for action in parser._actions:  # argparse has no public way to list them
        words += action.option_strings or action.choices or ()
        for inner in action.choices.values() if isinstance(action.choices, dict) else ():
            words += _words(inner)
    return list(dict.fromkeys(words))


def completions(options: Namespace) -> int:
    parsers = {
        name: getattr(import_module(f"shellguard.cli.{module}"), f"{name}_parser")()
        for name, (module, _) in SUBCOMMANDS.items()
    }
    words = {name: " ".join(_words(parser)) for name, parser in parsers.items()}
    if options.shell == "fish":
        print(f"complete -c shellguard -n __fish_use_subcommand -f -a '{' '.join(words)}'")
        print(
            *(
                f"complete -c shellguard -n '__fish_seen_subcommand_from {name}' -a '{each}'"
                for name, each in words.items()
            ),
            sep="\n",
        )
        return 0
    cases = "".join(f"    *:{name}) offered='{each}' ;;\n" for name, each in words.items())
    if options.shell == "zsh":
        print("autoload -U +X compinit bashcompinit && compinit -i && bashcompinit")
    print(
        f"""_shellguard() {{
  local offered
  case $COMP_CWORD:${{COMP_WORDS[1]}} in
    1:*) offered='{" ".join(words)}' ;;
{cases}  esac
  COMPREPLY=($(compgen -W "$offered" -- "${{COMP_WORDS[COMP_CWORD]}}"))
}}
complete -o default -F _shellguard shellguard"""
    )
    return 0
