"""`plait graph`: plan a graph's arena, and run a graph over a folder of images."""

import typer

app = typer.Typer(no_args_is_help=True, help="Plan and run graphs of image operators.")
