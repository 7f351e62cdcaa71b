import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from primogpt.models import cpu_kernels
from primogpt.models.attention import AttentionLayer, attend_causally

widths, sizes = st.integers(1, 150), st.sampled_from([0.01, 1.0, 300.0])


def numbers(*shape, size=1.0):
    return (
        size * torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))
    ).bfloat16()


def assert_rounded(got, exact):
    torch.testing.assert_close(got.float(), exact, rtol=2**-7, atol=1e-12)


@given(widths, sizes, st.sampled_from([-500, 0, 500]))
def test_softmax(keys, size, shift):
    scores, visible = numbers(2, 3, 4, keys, size=size) + shift, numbers(2, 4, keys) > 0
    visible[..., -1] = True
    exact = (0.125 * scores.float()).masked_fill(~visible[:, None], -torch.inf).softmax(-1)
    assert_rounded(cpu_kernels.masked_softmax_(scores, visible, 0.125), exact)


@given(widths, sizes)
def test_norm(width, size):
    hidden, weight = numbers(2, 3, width, size=size).float(), numbers(width).float()
    exact = torch.nn.functional.rms_norm(hidden, [width], weight, 1e-5)
    assert_rounded(cpu_kernels.rms_norm(hidden, weight, 1e-5), exact)


@given(widths, sizes)
def test_gated_silu(width, size):
    gate, up = numbers(2, 3, width, size=size), numbers(2, 3, width).flip(0)
    exact = torch.nn.functional.silu(gate.float()) * up.float()
    assert_rounded(cpu_kernels.gated_silu_(gate, up), exact)


@given(widths)
def test_rotation_is_that_of_complex_numbers(half):
    heads, angles = numbers(2, 3, 4, 2 * half), numbers(2, 3, half).float()
    turned = torch.complex(*heads.float().chunk(2, -1)) * (1j * angles[:, :, None]).exp()
    both = angles.repeat(1, 1, 2)
    got = cpu_kernels.rotate_(heads, both.cos(), both.sin()).float()
    torch.testing.assert_close(
        got, torch.cat([turned.real, turned.imag], -1), rtol=2**-7, atol=1e-6
    )


@given(widths, sizes)
def test_accumulation(width, size):
    total, addend = numbers(2, 3, width).float() / 3, numbers(2, 3, width, size=size)
    assert torch.equal(total + addend, cpu_kernels.accumulate_(total, addend))


@pytest.mark.parametrize("window", [None, 50])
def test_attention_in_blocks_is_torchs(window):
    query, key, value = numbers(1, 4, 250, 8), numbers(1, 2, 300, 8), numbers(1, 2, 300, 9)
    back = torch.arange(50, 300)[:, None] - torch.arange(300)
    exact = torch.nn.functional.scaled_dot_product_attention(
        *(part.float() for part in (query, key, value)),
        (back >= 0) & (back < (window or 999)),
        scale=0.3,
        enable_gqa=True,
    )
    with torch.no_grad():
        got = attend_causally(AttentionLayer(0, 0.3, window), query, key, value)
    torch.testing.assert_close(got.float(), exact, atol=0.02, rtol=0.02)
