"""Text for the terminal."""

import sys
from collections.abc import Sequence


def describe(error: Exception) -> str:
    """An error as one line."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(line.strip() for line in str(error).splitlines()) or type(error).__name__


def report(level: str, message: str) -> None:
    print(f"flemme-pc: {level}: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    """With escapes for the control characters and stray bytes that a file name may hold."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def table(rows: Sequence[Sequence[str | float]]) -> str:
    """Aligned columns: text on the left, and numbers, with their headings, on the right."""
    columns = []
    for column in zip(*rows, strict=True):
        cells = [printable(cell) if isinstance(cell, str) else f"{cell:.6g}" for cell in column]
        align = str.ljust if all(isinstance(cell, str) for cell in column) else str.rjust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
