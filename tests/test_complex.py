"""Complex tensors get the checks that floating ones get, and none of the excuses of integers."""

import numpy as np
import pytest
import torch
from mimic import checked, judged
from torch import nn

x, w = torch.randn(2, 4, 8, generator=torch.Generator().manual_seed(0))
z = torch.complex(x, w)


def spectrum(x):
    return torch.fft.rfft(x.float())


def first_rows_again(z):
    return z.detach()[torch.arange(len(z)) % 4]


def product(a, b):
    return torch.complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def rotated(x, factors, times=torch.mul):
    pairs = torch.complex(x.float()[..., 0::2], x.float()[..., 1::2])
    return torch.view_as_real(times(pairs, factors)).flatten(-2).type_as(x)


@pytest.mark.parametrize(
    ("kind", "python", "port", "given", "variation"),
    [
        ("dtype", spectrum, lambda x: spectrum(x) * (1 + (x.itemsize == 2)), x, "float16"),
        ("dtype", torch.exp, lambda z: z.cfloat().exp().to(z.dtype), z, "complex128"),
        ("values", torch.expm1, lambda z: z.exp() - 1, z, "times 0.001"),
        ("values", np.expm1, lambda z: np.exp(z) - 1, z.numpy(), "times 0.001"),
        ("values", torch.sgn, lambda z: z / z.abs(), z, "zeros in"),
        ("size", lambda z: z.detach() * 2, lambda z: first_rows_again(z) * 2, z, "size 4 changed"),
    ],
)
def test_a_variation_shows_a_fault(kind, python, port, given, variation):
    assert checked(python, port, given, vary=False).status == "agree"
    [found, *_] = checked(python, port, given, vary=kind).differences
    assert variation in found.variation
    assert checked(python, port, *eval(found.case), vary=False).status == "differ"


@pytest.mark.parametrize(
    ("python", "port", "arguments"),
    [
        (spectrum, lambda x: torch.fft.fft(x.float())[..., : x.shape[-1] // 2 + 1].clone(), (x,)),
        (torch.mul, product, (z, z.flip(0))),
        (torch.mul, lambda z, x: torch.complex(z.real * x, z.imag * x), (z, x)),
        (rotated, lambda x, f: rotated(x, f, product), (x, z[:, :4].sgn())),
        (torch.div, lambda a, b: a * b.reciprocal(), (z, z.flip(0))),
        (lambda z: z.sum(1), lambda z: z.flip(1).sum(1), (z,)),
        (lambda z: z.abs(), lambda z: torch.view_as_real(z).norm(dim=-1), (z,)),
        (lambda z: z @ z.mH, lambda z: torch.einsum("...ik,...jk->...ij", z, z.conj()), (z,)),
        (lambda z: z * 2, lambda z: z + z, (z.numpy(),)),
    ],
)
def test_right_code_passes_every_variation(python, port, arguments):
    result = checked(python, port, *arguments, vary=True)
    assert result.status == "agree", result.differences
    assert result.variations["agree"] > 40


@pytest.mark.parametrize(("slope", "status"), [(0, "agree"), (1, "differ")])
def test_results_that_rounding_parts_keep_their_gradients_under_normalize(slope, status):
    def port(z):
        return z.cdouble().exp().cfloat() + slope * (z - z.detach())

    assert checked(torch.exp, port, z, normalize=torch.clone).status == status


class Filter(nn.Module):
    def __init__(self, apply=torch.mul):
        super().__init__()
        self.gain, self._combine = nn.Parameter(torch.ones(8, dtype=torch.complex64)), apply

    def forward(self, z):
        return self._combine(z, self.gain)


@pytest.mark.parametrize(
    ("apply", "status"), [(product, "agree"), (lambda z, gain: z * gain.conj(), "differ")]
)
def test_a_constant_weight_hides_no_conjugate(apply, status):
    def frozen(*arguments):
        return Filter(*arguments).requires_grad_(False)

    assert judged("module", frozen, lambda: frozen(apply), inputs=[(z,)]).status == status
