"""`tpx run PROGRAM --help`."""

import sys

from tpx.cli.render.terminal import say
from tpx.lang.module import Declaration, Module

SECTIONS = {"tensor": "Inputs", "weights": "Weights", "parameter": "Parameters"}
PLACEHOLDERS = {"tensor": "{}=DATA", "weights": "-i {}=FILE", "parameter": "{}=VALUE"}


def show_program_help(module: Module, called: str) -> None:
    declarations = module.declarations.values()
    required = [PLACEHOLDERS[d.kind].format(d.name) for d in declarations if not d.has_default]
    say(sys.stdout, " ".join(["Usage: tpx run", called, *required, "[NAME=VALUE]... [OPTIONS]"]))
    if module.docstring:
        for line in ["", *module.docstring.split("\n")]:
            say(sys.stdout, f"  {line}".rstrip())
    column = max((len(d.text) for d in declarations if _comment(d)), default=0)
    for kind, title in SECTIONS.items():
        if members := [d for d in declarations if d.kind == kind]:
            say(sys.stdout)
            say(sys.stdout, (f"{title}:", "bold"))
            for member in members:
                comment = _comment(member)
                say(sys.stdout, f"  {member.text:<{column if comment else 0}}", (comment, "dim"))
    say(sys.stdout)
    say(sys.stdout, "`tpx run --help` lists the options.")


def _comment(declaration: Declaration) -> str:
    """What follows a declaration of one line."""
    _, found, rest = declaration.span.text.partition(declaration.text)
    return f"  {rest.strip()[1:].strip()}" if found and rest.strip().startswith("#") else ""
