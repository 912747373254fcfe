"""Exact sparse attention masks by graph optimisation."""

from . import _core
from ._balance import BalanceResult, balance
from ._decompose import decompose
from ._gamma2 import Gamma2Result, gamma2
from ._outcome import Infeasible, Progress
from ._plan import BlockPlan
from ._transport import TransportGradient, TransportResult, transport

__version__: str = _core.version
__all__ = [
    "BalanceResult",
    "BlockPlan",
    "Gamma2Result",
    "Infeasible",
    "Progress",
    "TransportGradient",
    "TransportResult",
    "balance",
    "decompose",
    "gamma2",
    "transport",
]
