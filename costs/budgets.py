"""What `make costs` allows."""

from typing import NamedTuple, Optional


class Budget(NamedTuple):
    launches: Optional[int] = None
    gigabytes: Optional[float] = None  # outside products
    over_least: Optional[float] = None  # those bytes over the least that an op must move
    waits: int = 0
    alone: int = 0  # launches in which one work-group moves over a megabyte


STEPS: dict[str, Budget] = {}
LEAST_SECTORS = 0.7
MOST_BANK_CYCLES = 1.3
SECTORS: dict[str, float] = {}
