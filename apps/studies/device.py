"""Where the models run, and in what precision."""

from typing import Any

import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")

# With these instructions bfloat16 products are four times as fast. Emulated, they are slower.
_NATIVE_BFLOAT16: bool = (
    torch.cuda.is_bf16_supported(including_emulation=False)
    if DEVICE.type == "cuda"
    else torch.cpu.get_capabilities().get("avx512_bf16", False)
)


def mixed_precision(wanted: bool = True) -> Any:
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=wanted and _NATIVE_BFLOAT16)
