"""The `baitless` program: its commands, and how errors end it."""

import atexit
import gc
import io
import sys
import traceback
from typing import Annotated

import typer

from baitless import __version__
from baitless.cli import bench, corpus, evaluate, export, inspect, learn, scan, serve, smoke, train
from baitless.cli.console import print_error
from baitless.errors import BaitlessError

EXIT_ERROR = 2
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")
app.command()(scan.scan)
app.command()(inspect.inspect)
app.command()(serve.serve)
app.command()(smoke.smoke)
app.command()(train.train)
app.command()(export.export)
app.command()(evaluate.evaluate)
app.command(cls=learn.PathListsCommand)(learn.learn)
app.command()(bench.bench)
app.add_typer(corpus.app, name="corpus")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"baitless {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """A self-hosted phishing detector. Start with `baitless scan message.eml`."""


def main() -> None:
    """Run the command line. Every failure exits with 2, since 1 means that phishing was found."""
    # Start-up makes many objects and no garbage, so collecting as often as usual only slows it.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Mail holds letters that a terminal's encoding may lack.
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="baitless")
    except BaitlessError as error:
        print_error(str(error))
        sys.exit(EXIT_ERROR)
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(EXIT_ERROR)
    except Exception:
        traceback.print_exc()
        sys.exit(EXIT_ERROR)
