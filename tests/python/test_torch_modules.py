"""The modules' state, and the layers under torch.compile and DistributedDataParallel."""

import copy
import io
import pickle

import pytest

import maskopt
from block_masks import noise
from torch_oracles import (
    assert_operators_follow_the_rules,
    assert_same_with_gradients,
    real_tokens,
    recorded_operators,
    tokens,
    torch,
    with_gradients,
)

layers = pytest.importorskip("maskopt.torch")


def test_by_default_a_module_is_its_function():
    for module, function in (
        (layers.BalancedAttention(3), lambda *x: layers.balanced_attention(*x, width=3)),
        (layers.TransportAttention(0.5), lambda *x: layers.transport_attention(*x, density=0.5)),
    ):
        for seed in range(2):
            assert torch.equal(module(*tokens(seed=seed)), function(*tokens(seed=seed)))
        assert not module.state_dict()
        module.dropout_p = 0.5
        assert not torch.equal(module(*tokens()), function(*tokens()))
        assert torch.equal(module.eval()(*tokens()), function(*tokens()))


@pytest.mark.parametrize("causal", [False, True])
def test_a_kept_mask_serves_until_it_is_due(causal):
    module = layers.BalancedAttention(3, refresh_every=3, causal=causal)
    for step in range(5):
        mask = layers.balanced_mask(*tokens(seed=step // 3 * 3)[:2], width=3, causal=causal)
        inputs = tokens(seed=step)
        assert torch.equal(module(*inputs), layers.balanced_attention(*inputs, mask=mask))
        # A saved and loaded module goes on from the same step.
        file = io.BytesIO()
        torch.save(module.state_dict(), file)
        module = layers.BalancedAttention(3, refresh_every=3, causal=causal)
        module.load_state_dict(torch.load(io.BytesIO(file.getvalue())))


def test_a_kept_mask_serves_only_calls_like_its_own():
    padding = real_tokens(12)[:2, None, None]
    for inputs, arguments, training in (
        (tokens(queries=10), {}, True),
        (tokens(), {"attn_mask": padding}, True),
        (tokens(), {"is_causal": True}, True),
        (tokens(), {}, False),
    ):
        module = layers.BalancedAttention(3, refresh_every=9)
        module(*tokens(seed=1))
        out = module.train(training)(*inputs, **arguments)
        assert torch.equal(out, layers.balanced_attention(*inputs, **arguments, width=3))


def test_checkpointing_repeats_a_step_with_its_own_mask():
    from torch.utils.checkpoint import checkpoint

    plain, repeated = (layers.BalancedAttention(3, refresh_every=2) for _ in range(2))
    for seed in range(4):
        inputs = tokens(seed=seed)
        out = checkpoint(repeated, *inputs, use_reentrant=False)
        assert_same_with_gradients(out, plain(*inputs), inputs)


def compiled_cases():
    padding = real_tokens(12)[2:, None, None]
    mask = layers.balanced_mask(*tokens(seed=1)[:2], width=5)
    transport = layers.TransportAttention(0.5, target=torch.ones(12).requires_grad_())
    plan = maskopt.decompose(noise(12, 12, 0.5))
    linear, passing = (
        layers.MaskedLinearAttention(plan, torch.exp),
        layers.MessagePassing(plan, "mean"),
    )
    return {
        "solved": lambda *x: layers.balanced_attention(*x, padding, width=3, classes=2),
        "given": lambda *x: layers.balanced_attention(
            *x, padding.float().log(), 0, True, mask=mask
        ),
        "transport": lambda *x: transport(*x, padding),
        "cost": lambda q, k, v: (
            layers.transport_cost(q, k) + layers.transport_cost(v.exp(), entropy=9)
        ),
        "plan": lambda *x: passing(linear(*x)),
    }


@pytest.mark.parametrize("name", ["solved", "given", "transport", "cost", "plan"])
def test_compiles_as_one_graph(name):
    layer, inputs = compiled_cases()[name], tokens()
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    assert_same_with_gradients(compiled(*inputs), layer(*inputs), inputs)


@pytest.mark.parametrize("layer", [layers.BalancedAttention(3), layers.TransportAttention(0.5)])
def test_one_graph_serves_every_batch_and_length(layer):
    torch.compiler.reset()
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    for batch, length in ((2, 12), (3, 17), (4, 40)):
        inputs, padding = tokens(batch, 5, length, dim=6), real_tokens(length)[:batch, None, None]
        padding = padding.clone()
        with torch.compiler.set_stance("default" if batch == 2 else "fail_on_recompile"):
            out = compiled(*inputs, padding)
        assert_same_with_gradients(out, layer(*inputs, padding), inputs)


def test_a_compiled_function_tells_plans_apart():
    compiled = torch.compile(layers.message_passing, backend="aot_eager", fullgraph=True)
    values = tokens()[0]
    plans = [maskopt.decompose(noise(12, 12, density)) for density in (0.3, 0.6)]
    for plan in plans * 2:
        assert torch.equal(compiled(values, plan), layers.message_passing(values, plan))


def test_operators_follow_the_rules():
    with recorded_operators() as calls:
        for layer in compiled_cases().values():
            layer(*tokens()).sum().backward()
    assert len(calls) == 14
    assert_operators_follow_the_rules(calls)


def stateful_modules():
    return [
        layers.BalancedAttention(3, refresh_every=3),
        layers.TransportAttention(0.5, warm_start=True),
        layers.MaskedLinearAttention(maskopt.decompose(noise(12, 12, 0.5)), torch.exp),
    ]


@pytest.mark.parametrize("which", range(3))
def test_a_module_goes_on_after_inference_mode_and_so_do_its_copies(which):
    module, twin = stateful_modules()[which], stateful_modules()[which]
    with torch.inference_mode():
        assert torch.equal(module(*tokens(seed=1)), twin(*tokens(seed=1)))
    inputs = tokens()
    expected = with_gradients(twin(*inputs), inputs)
    for each in (copy.deepcopy(module), pickle.loads(pickle.dumps(module)), module):
        torch.testing.assert_close(with_gradients(each(*inputs), inputs), expected)


class Attended(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, _):
        inputs = [each.detach() for each in tokens(1, 2, 256, dim=32, real=torch.float32)]
        plan = maskopt.decompose(torch.ones(256, 256).tril())
        return (
            layers.balanced_attention(*inputs, width=32, threads=2),
            layers.transport_attention(*inputs),
            layers.message_passing(inputs[2], plan),
        )


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_data_loader_worker_forked_after_the_layers_ran():
    expected = Attended()[0]
    loader = torch.utils.data.DataLoader(
        Attended(), None, num_workers=1, multiprocessing_context="fork", timeout=120
    )
    torch.testing.assert_close(list(loader), [list(expected)])


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(4, 4)
        self.balanced = layers.BalancedAttention(3, refresh_every=2)
        self.transport = layers.TransportAttention(0.5, warm_start=True)
        self.passing = layers.MessagePassing(maskopt.decompose(noise(4, 4, 0.7)))

    def forward(self, x):
        x = self.project(x)
        x = self.balanced(x, x, x)
        return self.passing(self.transport(x, x, x).mT).square().mean()


def train_one_of_two(rank, folder):
    from torch import distributed

    distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(Model())
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    states = []
    for step in range(4):
        # The two differ in their tokens, and once in their lengths.
        length = 12 + rank * (step == 2)
        model(tokens(queries=length, seed=2 * step + rank, real=torch.float32)[0]).backward()
        optimiser.step()
        states.append({name: each.clone() for name, each in model.module.state_dict().items()})
    torch.save(states, folder / f"{rank}.pt")
    distributed.destroy_process_group()


def test_two_processes_keep_one_state(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_one_of_two, (tmp_path,), nprocs=2)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert [int(state["balanced.steps"]) for state in first] == [1, 2, 3, 4]
    for name in ("balanced.columns", "transport.potentials", "project.weight"):
        assert not torch.equal(first[0][name], first[3][name])
