"""Decoding and writing on other threads, so that the model never waits for them. Backlogs are bounded."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, repeat, takewhile
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
BACKLOG = 4


def in_background(work: Callable[[T], R], items: Iterable[T], threads: int = 1) -> Iterator[R]:
    """Like `map`, a few items ahead. With one thread, items are also worked on in order."""
    with ThreadPoolExecutor(threads) as pool:
        backlog: deque[Future[R]] = deque()
        for item in items:
            backlog.append(pool.submit(work, item))
            if len(backlog) > BACKLOG:
                yield backlog.popleft().result()
        while backlog:
            yield backlog.popleft().result()


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items, made on another thread."""
    source = iter(items)
    return chain.from_iterable(takewhile(bool, in_background(lambda count: list(islice(source, count)), repeat(1))))
