"""The names and files that the manual's examples take for granted."""

import gzip

import numpy as np
import pytest
import scipy
import scipy.io

import maskopt

# Examples name widths of 64, and tiles of 128 with a short last one.
TOKENS = 1000
SIDE = 128


def write_files(folder):
    chance = np.random.default_rng(0)
    scores = chance.standard_normal((SIDE, SIDE))
    q, k, values = chance.standard_normal((3, SIDE, 8))
    a, b = chance.dirichlet(np.ones(SIDE), 2)
    arrays = {"scores": scores, "head": scores, "cost": scores**2, "values": values}
    for name, array in {**arrays, "q": q, "k": k, "a": a, "b": b}.items():
        np.save(folder / f"{name}.npy", array)
    for name in ("first", "second"):
        np.savetxt(folder / f"{name}.csv", chance.random((8, 8)), delimiter=",")
    bids = [(paper, reviewer, scores[paper, reviewer]) for paper, reviewer in np.ndindex(50, 10)]
    np.savetxt(folder / "bids.csv", bids, "%d,%d,%g")
    scipy.io.mmwrite(folder / "scores.mtx", scores)
    (folder / "scores.mtx.gz").write_bytes(gzip.compress((folder / "scores.mtx").read_bytes()))
    solved = maskopt.balance(scores, width=64)
    scipy.sparse.save_npz(folder / "mask.npz", solved.mask)
    np.savez(folder / "mask.npz", **np.load(folder / "mask.npz"), key_prices=solved.key_prices)


def python_names():
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    from torch.nn.attention.flex_attention import flex_attention

    torch.manual_seed(0)
    chance = np.random.default_rng(0)
    q, k, v, q2, k2 = torch.rand(5, 1, 2, TOKENS, 8)
    scores = chance.standard_normal((TOKENS, TOKENS))
    cost = torch.rand(40, 40, dtype=torch.float64)
    a, b = torch.from_numpy(chance.dirichlet(np.ones(40), 2))
    x, y = torch.rand(2, 40, 3)
    sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.AutoConfig.for_model("llama", num_attention_heads=2, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    modules = {"np": np, "numpy": np, "scipy": scipy, "torch": torch, "maskopt": maskopt}
    tokens = {"q": q, "k": k, "v": v, "q2": q2, "k2": k2, "real": torch.arange(TOKENS)[None] < 900}
    masses = {"cost": cost, "a": a, "b": b, "x": x, "y": y, "upstream": scores}
    solve = {"scores": scores, "width": 64, "load": 64, "result": maskopt.balance(scores, width=64)}
    masks = {"mask": np.tri(TOKENS, dtype=bool), "tiles": np.tri(8, dtype=bool), "values": v}
    others = {"flex_attention": flex_attention, "model": model}
    return modules | tokens | masses | solve | masks | others
