"""Writes the small files under `files/` with NumPy and safetensors, and NumPy's values of the complex functions.

python make_files.py            # writes them
python make_files.py FOLDER     # checks that those libraries read what the tests saved there
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

FILES = Path(__file__).parent / "files"
COUNTS = np.arange(6).reshape(2, 3)
NUMPY_TYPES = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]
TORCH_TYPES = "uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64".split()
FP8_TYPES = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]


def counts(code: str) -> np.ndarray:
    """0 to 5, with the opposite for the imaginary part."""
    return (COUNTS * (1 - 1j) if "c" in code else COUNTS).astype(code)


def write_numpy() -> None:
    orders = {"little": "<", "big": ">"}
    every = {f"{name}_{code}": counts(order + code) for code in NUMPY_TYPES for name, order in orders.items()}
    np.savez(FILES / "types.npz", allow_pickle=False, **every)
    np.savez_compressed(FILES / "compressed.npz", counts=counts("f4"), zeros=np.zeros(100_000))
    np.savez(FILES / "limits.npz", u2=np.uint16(65535), u4=np.uint32(2**32 - 1), u8=np.uint64(2**63 - 1))
    arrays = {
        "plain": counts("<f4"),
        "fortran": np.asfortranarray(np.arange(24.0).reshape(2, 3, 4)),
        "big_endian": counts(">i4"),
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 3), "f4"),
        "bool": COUNTS % 2 == 1,
        "huge_u64": np.array([2**63], "u8"),
        "objects": np.array([{}, None]),
        "strings": np.array(["one", "two"]),
        "records": np.zeros(2, [("x", "f4"), ("y", "i4")]),
        "dates": np.array(["2020-01-01"], "datetime64[D]"),
    }
    for name, array in arrays.items():
        np.save(FILES / f"{name}.npy", array)
    with open(FILES / "version_2.npy", "wb") as file:
        np.lib.format.write_array(file, counts("f8"), version=(2, 0))


def write_safetensors() -> None:
    tensors = {
        name: torch.from_numpy(counts("c8" if "complex" in name else "i8")).to(getattr(torch, name))
        for name in TORCH_TYPES
    }
    safetensors.torch.save_file(tensors, FILES / "types.safetensors")
    corners = {"bool": torch.tensor([True, False]), "scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3)}
    for name in FP8_TYPES:
        codes = torch.arange(256, dtype=torch.uint8).view(getattr(torch, name))
        corners |= {name: codes, f"{name}_widened": codes.float()}
    safetensors.torch.save_file(corners, FILES / "corners.safetensors", {"format": "pt"})


def write_references() -> None:
    parts = [0.0, 1e-310, 1e-200, 1e-9, 0.3, 1.0, 2.5, 25.0, 709.9, 1e20, 1e200, 1.5e308]
    parts += [-part for part in parts]
    grid = np.array([complex(x, y) for x in parts for y in parts])
    functions: dict[str, Callable[[np.ndarray], np.ndarray]] = {"abs": np.abs, "arg": np.angle, "ln": np.log}
    functions |= {name: getattr(np, name) for name in "sqrt exp log2 log10 sin cos tan sinh cosh tanh".split()}
    functions |= {f"a{name}": getattr(np, f"arc{name}") for name in "sin cos tan sinh cosh tanh".split()}
    with np.errstate(all="ignore"):
        values = {name: function(grid) for name, function in functions.items()}
    np.savez_compressed(FILES / "complex_functions.npz", allow_pickle=False, grid=grid, **values)
    windows: dict[str, np.ndarray] = {
        "bartlett": np.bartlett(8),
        "blackman": np.blackman(8),
        "hamming": np.hamming(7),
        "hann": np.hanning(8),
    }
    windows |= {"kaiser": np.kaiser(9, 12.0), "fftfreq": np.fft.fftfreq(7, 0.1), "rfftfreq": np.fft.rfftfreq(8, 0.1)}
    np.savez_compressed(FILES / "windows.npz", allow_pickle=False, **windows)


def check(folder: Path) -> None:
    arrays = dict(np.load(folder / "all.npz")) | {path.name: np.load(path) for path in folder.glob("*.npy")}
    tensors = safetensors.torch.load_file(folder / "all.safetensors")
    arrays |= {
        f"{name}.safetensors": (t.float() if t.dtype == torch.bfloat16 else t).numpy() for name, t in tensors.items()
    }
    for name, array in arrays.items():
        assert np.array_equal(array, COUNTS.T.astype(array.dtype)), name
    print(f"read {len(arrays)} arrays")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        check(Path(sys.argv[1]))
    else:
        write_numpy()
        write_safetensors()
        write_references()
