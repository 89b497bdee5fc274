"""The `tpx` command."""

import sys

from tpx.cli import process


def main() -> None:
    try:
        process.prepare(sys.argv[1:])
        from tpx.cli import app

        process.leave(app.main(sys.argv[1:]))
    except KeyboardInterrupt:
        process.leave(process.INTERRUPTED)


if __name__ == "__main__":
    main()
