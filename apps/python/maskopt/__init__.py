"""Exact sparse attention masks by graph optimisation."""

from . import _core
from ._balance import BalanceResult, balance
from ._outcome import Infeasible, Progress

__version__: str = _core.version
__all__ = ["BalanceResult", "Infeasible", "Progress", "balance"]
