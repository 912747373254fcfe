"""Exact sparse attention masks by graph optimisation."""

from . import _core
from ._balance import BalanceResult, balance
from ._outcome import Infeasible, Progress
from ._transport import TransportGradient, TransportResult, transport

__version__: str = _core.version
__all__ = ["BalanceResult", "Infeasible", "Progress", "balance"]
__all__ += ["TransportGradient", "TransportResult", "transport"]
