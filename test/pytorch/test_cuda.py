"""The CUDA path of torch.compile, on a stand-in for the driver that runs each launch in the interpreter."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F

from support.eager import assert_as_eager, differences
from support.lent_gpu import LentGpu
from symfuse.errors import SymfuseError
from symfuse.toolkit import assemble

pytestmark = [pytest.mark.cuda_toolkit, pytest.mark.filterwarnings("error:symfuse")]
slow = pytest.mark.slow
A100 = {
    **{"name": "NVIDIA A100-SXM4-80GB", "COMPUTE_CAPABILITY_MAJOR": 8, "MULTIPROCESSOR_COUNT": 108},
    **{"MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 163 << 10, "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 164 << 10},
}


@pytest.fixture
def gpu(monkeypatch, request):
    made = LentGpu(monkeypatch, **getattr(request, "param", {}))
    yield made
    assert not made.errors


def block(x, up, down):
    """Kernels of ours and of IREE's, with temporaries between them, a copy and a fill."""
    hidden = (x @ up.T).tanh()
    return hidden.cumsum(0).atan() @ down.T, hidden, x.clone(), torch.full((3,), 7, dtype=torch.int16)


def operands():
    return torch.randn(2, 64), torch.randn(96, 64) / 8, torch.randn(48, 96) / 8


def compiled_block():
    return torch.compile(block, backend="symfuse", options={"strict": True})


def test_a_graph_is_replayed_on_the_current_stream_with_each_calls_tensors(gpu):
    (_, up, down), kept = operands(), []
    compiled = assert_as_eager(block, (torch.randn(2, 64), up, down))
    launches = len(gpu.ran)
    assert gpu.calls.count("synchronize") == 1 and gpu.calls.count("replay") == 1
    for stream in (0, 0, 0, 0, 7):
        gpu.stream, x = stream, torch.randn(2, 64)
        gpu.calls.clear(), gpu.ran.clear()
        kept.append((x, results := compiled(x, up, down)))
        assert gpu.calls.count("replay") == 1 and "synchronize" not in gpu.calls
        assert [own for own, _ in gpu.ran] == [stream] * launches
        pointers = {value for _, launch in gpu.ran for value in launch.values}
        assert {tensor.data_ptr() for tensor in (x, up, down, *results)} <= pointers
    assert "set_node" in gpu.calls and "instantiate" not in gpu.calls
    for x, results in kept:
        assert not differences(results, block(x, up, down))
        assert len({result.untyped_storage().data_ptr() for result in (x, *results)}) == 5


def test_tensors_at_offsets_and_from_other_threads(gpu):
    compiled, (_, up, down), flat = compiled_block(), operands(), torch.randn(200)

    @torch.no_grad()
    def agrees(offset):
        x = flat[offset : offset + 128].view(2, 64)
        assert not differences(compiled(x, up, down), block(x, up, down))
        return any(x.data_ptr() in launch.values for _, launch in gpu.ran)

    assert agrees(0) and agrees(16)
    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(agrees, 3).result(), "a tensor that starts off a cache line is copied"


def test_a_call_can_be_captured(gpu):
    compiled, (x, up, down), gpu.stream = compiled_block(), operands(), 5
    with gpu.capturing():
        assert not differences(compiled(x, up, down), block(x, up, down))
    assert "load" not in gpu.calls, "kernels that have not been checked stay out of a capture"
    compiled(x, up, down)
    gpu.ran.clear()
    with gpu.capturing() as replay:
        results = compiled(x, up, down)
    assert not gpu.ran
    compiled(*operands())
    x.normal_()
    replay()
    assert not differences(results, block(x, up, down))


def test_on_hopper_each_kernel_fetches_its_weights_before_it_waits(gpu):
    x, up, down = operands()
    assert_as_eager(block, (x, up, down))
    assert [launch.is_dependent for _, launch in gpu.ran] == [False] + [True] * (len(gpu.ran) - 1)
    fetched = {}
    for _, launch in gpu.ran:
        *pointers, share, piece, _, _, _, _, blocks, _ = launch.values[-11:]
        if piece:
            assert (blocks - 1) * share + 8 * piece <= gpu.room(pointers[0]) and not (share | piece) % 16
            fetched[pointers[0]] = blocks * 8 * piece
    assert fetched[up.data_ptr()] > up.nbytes / 2 and fetched[down.data_ptr()] > down.nbytes / 2
    for text in gpu.texts:
        assert text.count("griddepcontrol.wait") == text.count(".entry")
        assert not assemble(text, "sm_90").complaints


def refuse(text):
    raise ValueError("ptxas fatal: no such instruction")


@pytest.mark.parametrize(
    ("edit", "warning"),
    [
        (lambda text: text.replace("fma.rn.f32", "fma.rn.sat.f32"), r"result of the kernel \w+.* differs"),
        (refuse, r"cannot load .*sgraph_\w+.*CUDA_ERROR_INVALID_PTX ptxas fatal"),
    ],
)
def test_a_first_call_that_fails_gives_pytorchs_result_and_names_the_kernel(gpu, edit, warning):
    gpu.edit, compiled = edit, compiled_block()
    with pytest.warns(UserWarning, match=rf"test_cuda.py:\d+ in PyTorch: .*{warning}"):
        assert not differences(compiled(*(given := operands())), block(*given))
    gpu.ran.clear()
    assert not differences(compiled(*(given := operands())), block(*given))
    assert not gpu.ran


def test_a_fault_on_the_device_is_an_error_that_names_the_kernels(gpu):
    gpu.edit = lambda text: text.replace("griddepcontrol.wait;", "griddepcontrol.wait; trap;")
    with pytest.raises(SymfuseError, match=r"the GPU failed in or before .*sgraph_.*ILLEGAL_ADDRESS"):
        compiled_block()(*operands())


def test_the_check_repeats_no_side_effect(gpu):
    def step(cache, count, x):
        cache[1:3] += x * torch.rand(8)
        count += 1
        return cache.sum(0), torch.rand(2)

    assert_as_eager(step, (torch.randn(4, 8), torch.tensor(3), torch.randn(2, 8)))
    assert "synchronize" in gpu.calls


@pytest.mark.parametrize("gpu", [{"name": "Tesla T4", "COMPUTE_CAPABILITY_MAJOR": 7}], indirect=True)
def test_an_old_gpu_is_left_to_pytorch(gpu):
    with pytest.warns(UserWarning, match="Tesla T4 is sm_70, and symfuse needs sm_80"):
        assert not differences(torch.compile(block, backend="symfuse")(*(given := operands())), block(*given))


@slow
@pytest.mark.parametrize(
    ("gpu", "target"),
    [
        (A100, "sm_80"),
        (A100 | {"name": "NVIDIA L4", "COMPUTE_CAPABILITY_MINOR": 9, "MULTIPROCESSOR_COUNT": 58}, "sm_89"),
        ({}, "sm_90a"),
        ({"name": "NVIDIA H100 PCIe", "MULTIPROCESSOR_COUNT": 114, "version": 12040}, "sm_90"),
        ({"name": "NVIDIA B200", "COMPUTE_CAPABILITY_MAJOR": 10, "MULTIPROCESSOR_COUNT": 148}, "sm_90"),
    ],
    indirect=["gpu"],
)
def test_the_target_comes_from_the_device(gpu, target):
    x, up, down = (tensor.bfloat16() for tensor in (torch.randn(128, 64), *operands()[1:]))
    assert_as_eager(lambda x, up, down: (F.linear(x, up).relu().cumsum(0) / 64) @ down.T, (x, up, down))
    assert re.search(r"\.target (\w+)", gpu.texts[0])[1] == target
    assert any(launch.is_dependent for _, launch in gpu.ran) == target.startswith("sm_90")
    assert not assemble(gpu.texts[0], target.removesuffix("a")).complaints


@slow
def test_run_time_sizes_and_indices(gpu):
    def program(table, ids, weight):
        return (F.embedding(ids, table) @ weight.T).softmax(-1).mean(0), torch.full((2,), ids.shape[0])

    table, weight = torch.randn(20, 16), torch.randn(8, 16)
    calls = [(table, torch.randint(20, (length,)), weight) for length in (3, 5, 5, 300, 3)]
    compiled = assert_as_eager(program, *calls, dynamic=True)
    gpu.calls.clear()
    with pytest.raises(RuntimeError, match="an index is out of range"):
        compiled(table, torch.tensor([1, 20, 2]), weight)
    assert "synchronize" not in gpu.calls


@slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_decoder_generates_eagers_tokens(gpu, dtype):
    transformers = pytest.importorskip("transformers", reason="needs `pip install symfuse[models]`")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    configuration = transformers.LlamaConfig(
        vocab_size=96, num_hidden_layers=2, initializer_range=0.2, **sizes
    )
    model = transformers.AutoModelForCausalLM.from_config(configuration, dtype=dtype).eval()
    options = {"max_new_tokens": 6, "do_sample": False, "cache_implementation": "static"}
    expected = model.generate(prompt := torch.randint(3, 96, (1, 5)), **options)
    model.forward = torch.compile(model.forward, backend="symfuse", options={"strict": True})
    with warnings.catch_warnings(action="error", category=UserWarning):
        tokens = model.generate(prompt, **options)
    assert "replay" in gpu.calls
    assert torch.equal(tokens, expected) if dtype == torch.float32 else tokens.shape == expected.shape
