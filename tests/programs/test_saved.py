"""load_samples reads what Python's torch.save has written."""

import zipfile

import numpy as np
import pytest
import torch
from programs import run


def show(folder, samples, status=0):
    torch.save(samples, folder / "samples.pt")
    return run("probe", "show", folder, 1, status=status)


def test_each_view_takes_only_its_own_bytes(tmp_path):
    x = torch.arange(2000 * 128, dtype=torch.float64).view(128, 2000).T
    *lines, held = show(tmp_path, [(row, 0, 0) for row in x]).json
    assert [line[1] for line in lines] == x.sum(1).tolist()
    assert held == x.nbytes


def test_numbers_of_every_size_and_from_numpy(tmp_path):
    sizes = [0, 255, 65_535, 2**31 - 1, 2**31, 1_766_707_200_000, 2**55, 2**63 - 1]
    integers = [*sizes, *(-n - 1 for n in sizes), np.int8(-3), np.uint16(40_000), np.int64(2**40)]
    reals = [0.1, -1e300, 7, np.float16(0.5), np.float32(0.1), np.float64(-0.1), np.True_]
    pairs = [(n, 0) for n in integers] + [(0, x) for x in reals]
    *lines, _ = show(tmp_path, [(torch.ones(1), *pair) for pair in pairs]).json
    assert [line[2:] for line in lines] == [[int(n), float(x)] for n, x in pairs]


def test_tensors_of_every_type(tmp_path):
    names = {"Bool": "bool", "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32"}
    names |= {"Long": "int64", "UInt16": "uint16", "UInt32": "uint32", "UInt64": "uint64"}
    names |= {"Half": "half", "BFloat16": "bfloat16", "Float": "float", "Double": "double"}
    tensors = [torch.tensor([1, 0, 1, 1]).to(getattr(torch, name))[1:] for name in names.values()]
    *lines, _ = show(tmp_path, [(tensor, 0, 0) for tensor in [*tensors, torch.ones(0)]]).json
    assert [line[:2] for line in lines] == [*([name, 2] for name in names), ["Float", 0]]


def test_a_parameter_is_read_as_its_tensor(tmp_path):
    assert show(tmp_path, [(torch.nn.Parameter(torch.ones(3)), 1, 2)]).json[0] == ["Float", 3, 1, 2]


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        ((torch.ones(1), 2**64, 0), "does not fit"),
        ((torch.ones(1), np.uint64(2**63), 0), "does not fit"),
        ((np.ones(2), 0, 0), "it holds numpy"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, sample, cause):
    [error] = show(tmp_path, [sample], status=1).errors
    assert "samples.pt" in error and cause in error


def test_a_view_beyond_its_storage_is_refused(tmp_path):
    torch.save([(torch.ones(100), 0, 0)], tmp_path / "whole.pt")
    with (
        zipfile.ZipFile(tmp_path / "whole.pt") as whole,
        zipfile.ZipFile(tmp_path / "samples.pt", "w") as short,
    ):
        for name in whole.namelist():
            short.writestr(name, whole.read(name)[: 40 if name.endswith("data/0") else None])
    assert "samples.pt" in run("probe", "show", tmp_path, 1, status=1).errors[0]
