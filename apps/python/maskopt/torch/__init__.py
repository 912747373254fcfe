"""Attention layers for PyTorch. Importing this package needs PyTorch."""

from ._balanced import balanced_attention, balanced_mask
from ._block_mask import block_mask
from ._huggingface import use_balanced_attention, use_transport_attention
from ._key_masses import key_masses
from ._mask import SparseMask
from ._modules import BalancedAttention, TransportAttention, TransportCost
from ._plan_modules import MaskedLinearAttention, MessagePassing
from ._plans import masked_linear_attention, message_passing
from ._transport import TransportWeights, transport_attention, transport_weights
from ._transport_cost import transport_cost

__all__ = [
    "BalancedAttention",
    "MaskedLinearAttention",
    "MessagePassing",
    "SparseMask",
    "TransportAttention",
    "TransportCost",
    "TransportWeights",
    "balanced_attention",
    "balanced_mask",
    "block_mask",
    "key_masses",
    "masked_linear_attention",
    "message_passing",
    "transport_attention",
    "transport_cost",
    "transport_weights",
    "use_balanced_attention",
    "use_transport_attention",
]
