"""Eigen's types, and one of the user's own. Each name starts with the status that it should get."""

import torch

import parity

IMAGE = """
template <>
struct parity::Crossing<own::Image> {
  static own::Image from(parity::Array<float> a) { return own::Image(a.sizes[0], a.sizes[1], a.values); }
  static parity::Array<float> to(const own::Image& i) { return {{i.height, i.width}, i.pixels}; }
};
"""
suite = parity.Suite("types.h", IMAGE, include_dirs="/usr/include/eigen3", libtorch=False)
torch.manual_seed(0)
a, b, cube, out = torch.randn(3, 4), torch.randn(4, 5), torch.randn(2, 3, 4), torch.zeros(3, 4)


def function(name, python, cpp, *arguments, **keywords):
    suite.function(name, python=python, cpp=cpp, inputs=[arguments], **keywords)


function("agree_product", lambda a, b: a @ b, "own::product", a, b, vary=["layout", "size"])
function("agree_arrays", lambda a, b: a @ b, "own::product", a.numpy(), b.numpy())
function("agree_ref", lambda a: a.sum(1), "own::row_sums", a)
function("differ_ref", lambda a: a.sum(0), "own::row_sums", a[:, :3])
function("differ_order", lambda a: a.reshape(4, 3), "own::reshaped", a)
function("agree_order", lambda a: a.t().reshape(4, 3), "own::reshaped", a)
function("agree_filled", lambda out, a: 2 * a, "own::doubled", out, a)
function("agree_filled_array", lambda out, a: 2 * a, "own::doubled", out.numpy(), a.numpy())
function(
    "agree_trailing", lambda a: 2 * a, "[](Eigen::MatrixXf a, Eigen::MatrixXf& b) { b = 2 * a; }", a
)
function("agree_added", lambda out, a: out + a, "own::added", a.cos(), a)
function("differ_added", lambda out, a: a.clone(), "own::added", out, a)
function("agree_fixed", lambda v: v.norm().item(), "own::length", a[0, :3].double())
function("absent_fixed", lambda v: v.norm().item(), "own::length", a[0].double())
function("absent_dtype", lambda a: a.sum(1), "own::row_sums", a.double())
function("absent_rank", lambda a: a.sum(1), "own::row_sums", cube)
for layout in ("ColMajor", "RowMajor"):
    cpp = f"own::middle_sums<Eigen::{layout}>"
    function(f"agree_{layout}", lambda t: t.sum(1), cpp, cube)
function("agree_hook", lambda image: image[:1].clone(), "own::top_row", a)
function("differ_hook", lambda image: image[1:2].clone(), "own::top_row", a)
function("agree_hook_in_place", lambda image: image.div_(2), "own::darken", a)
function("differ_hook_in_place", lambda image: image.div_(3), "own::darken", a)
