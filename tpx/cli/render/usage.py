"""`tpx run PROGRAM --help`."""

import sys
import textwrap

from tpx.cli.render.terminal import say, width
from tpx.lang.module import Declaration, Module

SECTIONS = {"tensor": "Inputs", "weights": "Weights", "parameter": "Parameters"}
PLACEHOLDERS = {"tensor": "{}=DATA", "weights": "-i {}=FILE", "parameter": "{}=VALUE"}


def show_program_help(module: Module, called: str) -> None:
    declarations = module.declarations.values()
    required = [PLACEHOLDERS[d.kind].format(d.name) for d in declarations if not d.has_default]
    _say_wrapped(" ".join(["Usage: tpx run", called, *required, "[NAME=VALUE]... [OPTIONS]"]))
    if module.docstring:
        for line in ["", *module.docstring.split("\n")]:
            _say_wrapped(f"  {line}")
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


def _say_wrapped(line: str) -> None:
    """A terminal would break it in the middle of a word."""
    columns = width(sys.stdout) if sys.stdout.isatty() else len(line) + 1
    for part in textwrap.wrap(line, columns, subsequent_indent="    ", break_on_hyphens=False) or [""]:
        say(sys.stdout, part)


def _comment(declaration: Declaration) -> str:
    """What follows a declaration of one line."""
    _, found, rest = declaration.span.text.partition(declaration.text)
    return f"  {rest.strip()[1:].strip()}" if found and rest.strip().startswith("#") else ""
