"""The flags that choose a run's settings."""

from pathlib import Path
from typing import Annotated

import typer

PresetOption = Annotated[str, typer.Option(metavar="NAME", help="tiny, small, base, large or reference.")]
ConfigOption = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="TOML changes to the preset.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One change, as in `pretrain.epochs=3`. Repeatable."),
]
