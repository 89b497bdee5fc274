"""Gathers the commands, and gives every way of ending its message and status."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

import tpx
from tpx.cli.commands import bench, cache, devices, explain, import_, ops, run, tune
from tpx.cli.commands.map import map_
from tpx.cli.process import INTERRUPTED
from tpx.cli.render.terminal import show_error

OVERVIEW = """Run NumPy-like tensor programs on any GPU, through Vulkan.

\b
Examples:
  tpx run -e 'output(sum(arange(101)))'
  tpx run train.tp images=x.npy labels=y.csv -o model.safetensors
  tpx run train.tp --help
  tpx ops conv2d

\b
Exit status:
  0    done
  1    a fault in the program or its data
  2    wrong usage
  3    the device failed or is too small
  4    --check or --expect found a difference
  130  interrupted
"""


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tpx {tpx.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**options: Any) -> None:
        try:
            command(**options)
            sys.stdout.flush()
        except BrokenPipeError:
            pass
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except typer.Exit:
            raise
        except Exception as exception:
            raise typer.Exit(_reported(exception)) from None

    return guarded


def _reported(exception: Exception) -> int:
    error = _as_error(exception)
    with contextlib.suppress(OSError):
        show_error(error)
    return error.status


def _as_error(exception: Exception) -> tpx.Error:
    if isinstance(exception, tpx.Error):
        return exception
    if isinstance(exception, MemoryError):
        return tpx.DeviceError(f"out of memory: {exception}" if str(exception) else "out of memory")
    if isinstance(exception, OSError):
        return tpx.DataError(f"{exception.filename or 'cannot write'}: {exception.strerror or exception}")
    if sys.flags.dev_mode:
        raise exception
    hint = "this is a bug in tpx; PYTHONDEVMODE=1 shows where it happened"
    return tpx.Error(f"internal error: {type(exception).__name__}: {exception}", hint=hint)


def main(arguments: Sequence[str]) -> int:
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(help=OVERVIEW)(_root)
    app.command(add_help_option=False)(_guarded(run.run))
    app.command("map")(_guarded(map_))
    app.command("import")(_guarded(import_.import_))
    for command in (bench.bench, explain.explain, tune.tune, devices.devices, ops.ops, cache.cache):
        app.command()(_guarded(command))
    try:
        typer.main.get_command(app).main(arguments, prog_name="tpx")
    except SystemExit as end:
        return int(end.code or 0)
    except OSError as error:  # in printing help
        return _reported(error)
    return 0
