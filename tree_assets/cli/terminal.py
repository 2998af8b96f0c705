"""Printing. Users' text stays text: it is never markup, and never a control code."""

import click


def printable(text: object) -> str:
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(text))


def say_error(error: object) -> None:
    click.secho(printable(error), fg="red", err=True)


def say_warning(warning: object) -> None:
    click.secho(printable(warning), fg="yellow")
