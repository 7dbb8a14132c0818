"""How readers refuse a file. They check a header against the file's size before they allocate for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

# Two bits can stand for a run of 258 bytes, and nothing in the format does better.
MOST_DEFLATE_RATIO = 1032


class FileError(ValueError):
    """A refusal that already names its cause."""


@contextmanager
def naming(path: str | PathLike) -> Iterator[None]:
    """Put the file's name before the message of any `ValueError` or `MemoryError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except MemoryError as error:
        raise MemoryError(f"{path}: there is not enough memory. {error}".rstrip()) from error


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Around a library's reader, whose errors on damaged data are of every type."""
    try:
        yield
    except (FileError, ImportError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        detail = str(error)[:200] or type(error).__name__
        raise FileError(f"the file is cut short or is not valid {kind} ({detail})") from error


def check_count(found: int, declared: int, what: str = "points") -> None:
    if found != declared:
        raise FileError(f"the header declares {declared} {what}, but the file holds {found}")


def check_room(most: int, declared: int, what: str) -> None:
    """For compressed or ragged data, whose size gives only a bound."""
    if declared > most:
        raise FileError(f"the header declares {declared} {what}, but the file has room for at most {most}")


def check_only_padding(rest: bytes) -> None:
    if rest.strip(b"\0\r\n "):
        raise FileError(f"the file holds {len(rest)} bytes more than its header declares")
