"""Switches a Hugging Face model to these layers, through its attention interface."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from ._balanced import balanced_attention, balanced_mask
from ._decoding import History, cannot_decode
from ._key_masses import key_masses
from ._mask import SparseMask
from ._tensors import permits
from ._transport import transport_attention

Model = TypeVar("Model", bound=torch.nn.Module)

_NAME = "maskopt"
# In widths. Pretrained heads load a few keys heavily, and tighter caps cost GPT-2 and BERT dearly.
_CAP = 4
# Beside any of these, an encoder's loads are left as `balanced_attention` has them.
_LOAD_OPTIONS = frozenset({"min_load", "max_load", "most_even", "classes", "allowed"})


class _Layer:
    """What a switched module calls. Unpickling one registers the interface in that process too."""

    def __init__(self, function: Callable[..., Tensor], options: dict[str, Any]) -> None:
        from transformers import AttentionInterface, AttentionMaskInterface

        AttentionInterface.register(_NAME, _attend)
        AttentionMaskInterface.register(_NAME, _make_mask)
        self.function, self._options = function, options

    def __reduce__(self) -> tuple[Any, ...]:
        return _Layer, (self.function, self._options)

    def options(self, causal: bool, any_pair: bool = False) -> dict[str, Any]:
        """With the defaults that suit a pretrained model.

        `any_pair` means self-attention in which only padding is masked, where any cap can be met.
        """
        given = self._options
        capped = causal or (any_pair and not any(name in given for name in _LOAD_OPTIONS))
        if self.function is not balanced_attention or not capped:
            return given
        width, window = given["width"], given.get("window")
        widths = [width] if isinstance(width, int) else torch.as_tensor(width).flatten().tolist()
        if not causal:
            return {"max_load": _CAP * max(widths), **given}
        # A decoder's heads rest on its first key, which is exempt if that leaves a key to choose.
        exempt = int(min(widths) > (1 if window is None else window + 2))
        return {"global_keys": exempt, "max_load": _CAP * max(widths), **given}


def use_balanced_attention(model: Model, width: Any, **options: Any) -> Model:
    """Makes every attention layer call `balanced_attention` with these options.

    By default `max_load` is 4 × `width`; None gives an encoder even loads. A decoder follows the
    causal rule, by default with `global_keys=1`.
    `model.set_attn_implementation("sdpa")` switches back.
    """
    return _switch(model, _Layer(balanced_attention, {"width": width, **options}))


def use_transport_attention(model: Model, **options: Any) -> Model:
    """Makes every attention layer of an encoder call `transport_attention` with these options.

    By default `target` is the layer's own `key_masses`; None gives every key the same.
    """
    function = transport_attention if "target" in options else _transport_with_own_masses
    return _switch(model, _Layer(function, options))


def _transport_with_own_masses(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None, **options: Any
) -> Tensor:
    shared = {name: options[name] for name in ("scale", "enable_gqa", "query_mask")}
    target = key_masses(query, key, attn_mask, **shared)
    return transport_attention(query, key, value, attn_mask, target=target, **options)


def _switch(model: Model, layer: _Layer) -> Model:
    config = model.config
    if any(getattr(config, flag, False) for flag in ("is_encoder_decoder", "add_cross_attention")):
        raise ValueError(
            "a decoder with cross-attention cannot be switched: sharing out the encoder's keys "
            "would let each query depend on later ones"
        )
    model.set_attn_implementation(_NAME)
    if config._attn_implementation != _NAME:
        raise ValueError(f"{type(model).__name__} does not use the attention interface")
    for module in model.modules():
        if getattr(module, "is_causal", False) and not hasattr(module, "maskopt_attention"):
            module.register_forward_pre_hook(_pass_cache, with_kwargs=True)
        module.maskopt_attention = layer
    return model


def _make_mask(mask_function: Any, attention_mask: Tensor | None = None, **others: Any) -> Any:
    """Padding stays [batch, 1, 1, keys]. Only a model's own pattern is written out."""
    from transformers import masking_utils

    plain = (masking_utils.causal_mask_function, masking_utils.bidirectional_mask_function)
    if mask_function not in plain:
        return masking_utils.sdpa_mask(
            mask_function=mask_function, attention_mask=attention_mask, **others
        )
    return None if attention_mask is None else attention_mask[:, None, None]


def _pass_cache(module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The interface is not shown the cache, but it is handed the layer's spare keywords."""
    from transformers import Cache

    switched = getattr(getattr(module, "config", None), "_attn_implementation", None) == _NAME
    for given in (*arguments, *keywords.values()):
        if switched and isinstance(given, Cache):
            return arguments, {**keywords, "maskopt_cache": given}
    return None


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    position_bias: Tensor | None = None,
    maskopt_cache: Any = None,
    **others: Any,
) -> tuple[Tensor, None]:
    for name in ("softcap", "s_aux"):
        if others.get(name) is not None:
            raise ValueError(f"this model's attention uses {name}, which these layers lack")
    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    real_queries = _real_queries(module, query, attention_mask)
    unmasked = attention_mask is None and query.shape[2] == key.shape[2]
    any_pair = unmasked or real_queries is not None
    if position_bias is not None:
        attention_mask = _with_bias(attention_mask, position_bias)
    layer = module.maskopt_attention
    form: dict[str, Any] = {"scale": scaling, "enable_gqa": True}
    mask = None
    if causal and query.shape[2] != key.shape[2]:
        mask = _continue(module, maskopt_cache, query, key, attention_mask, scaling)
    else:
        if causal and attention_mask is not None and attention_mask.shape[2] > 1:
            _refuse_looking_ahead(attention_mask)
        options = {"query_mask": real_queries, **layer.options(causal, any_pair), **form}
        if causal and maskopt_cache is not None and layer.function is balanced_attention:
            mask = _begin(module, maskopt_cache, query, key, attention_mask, options)
    if mask is None:
        options["dropout_p"] = dropout
        out = layer.function(query, key, value, attention_mask, is_causal=causal, **options)
    else:
        out = balanced_attention(query, key, value, dropout_p=dropout, mask=mask, **form)
    return out.transpose(1, 2).contiguous(), None


def _real_queries(module: Any, query: Tensor, mask: Tensor | None) -> Tensor | None:
    """In self-attention, the padded keys are the padded queries."""
    crosses = getattr(module, "is_cross_attention", False) or "Cross" in type(module).__name__
    if crosses or mask is None or mask.shape[1:] != (1, 1, query.shape[2]):
        return None
    return permits(mask[:, 0, 0])


def _histories(cache: Any) -> dict[int, History]:
    """They are kept on the cache, and so are freed and copied with it."""
    histories: dict[int, History] = vars(cache).setdefault("maskopt_histories", {})
    return histories


def _real_tokens(mask: Tensor | None, key: Tensor) -> Tensor:
    batch, _, tokens, _ = key.shape
    if mask is None:
        return key.new_ones(batch, tokens, dtype=torch.bool)
    seen = mask[:, 0, 0] if mask.shape[2] == 1 else mask[:, 0].diagonal(dim1=1, dim2=2)
    return seen.expand(batch, -1)


def _begin(
    module: Any, cache: Any, query: Tensor, key: Tensor, mask: Tensor | None, options: Any
) -> SparseMask | None:
    """The prompt's mask, if decoding could go on from it."""
    _histories(cache).pop(module.layer_idx, None)
    real = _real_tokens(mask, key)
    if mask is not None and not (mask.dtype == torch.bool and _only_pads(mask, real)):
        return None
    chosen = balanced_mask(query, key, mask, is_causal=True, **options)
    _histories(cache)[module.layer_idx] = History(query, key, real, chosen)
    return chosen


def _only_pads(mask: Tensor, real: Tensor) -> bool:
    """Whether a mask that never looks ahead shows each real token all real ones up to it."""
    if mask.shape[2] == 1:
        return True
    return bool(((mask.sum(3) == real.cumsum(1)[:, None]) | ~real[:, None]).all())


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _continue(
    module: Any, cache: Any, query: Tensor, key: Tensor, mask: Tensor | None, scale: float | None
) -> Any:
    history = None if cache is None else _histories(cache).get(module.layer_idx)
    if history is None:
        raise cannot_decode(
            "it is static, or was not filled by this layer under a plain causal mask"
        )
    if mask is not None and (mask.dtype != torch.bool or mask.shape[1:3] != (1, 1)):
        raise cannot_decode("the mask does more than mark padding")
    options = module.maskopt_attention.options(causal=True)
    return history.extend(query, key, _real_tokens(mask, key), scale, options)


def _refuse_looking_ahead(mask: Tensor) -> None:
    if permits(mask).triu(1).any():
        raise ValueError("this decoder's mask lets tokens see later ones, unlike the causal rule")


def _with_bias(mask: Tensor | None, bias: Tensor) -> Tensor:
    if mask is None:
        return bias
    return bias.where(mask, -torch.inf) if mask.dtype == torch.bool else bias + mask
