"""Writes `files/scaled.safetensors`: seeded weights, and what torchao and bitsandbytes make of them."""

from pathlib import Path

import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from safetensors.torch import save_file
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.quantization import quant_primitives as primitives

torch.manual_seed(0)
X = torch.randn(24, 128) * torch.randn(24, 1).mul(3).exp()


def mx(elements: torch.dtype, rule: ScaleCalculationMode) -> torch.Tensor:
    return MXTensor.to_mx(X, elements, 32, rule).dequantize(torch.float32)


def tiles(sides: list[int]) -> torch.Tensor:
    scale = primitives._choose_scale_float8(X, sides, torch.float8_e4m3fn)
    codes = primitives._quantize_affine_float8(X, scale, torch.float8_e4m3fn)
    return primitives._dequantize_affine_float8(codes, scale, torch.float32)


# Each is under the name of its format.
RESULTS = {
    "mxfp4": mx(torch.float4_e2m1fn_x2, ScaleCalculationMode.FLOOR),
    "mxfp4 scales_up": mx(torch.float4_e2m1fn_x2, ScaleCalculationMode.RCEIL),
    "mxfp8_e4m3 scales_up": mx(torch.float8_e4m3fn, ScaleCalculationMode.RCEIL),
    "nf4": dequantize_4bit(*quantize_4bit(X, blocksize=64, quant_type="nf4")),
    "absmax(e4m3) tile(8, 32)": tiles([8, 32]),
}
save_file({"x": X, **RESULTS}, Path(__file__).parent / "files" / "scaled.safetensors")
