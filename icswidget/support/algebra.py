"""Products in float64 of matrices too wide to convert whole."""

import torch

_BLOCK = 2**20


def _blocks(matrix: torch.Tensor) -> list[slice]:
    width = max(256, _BLOCK // len(matrix))
    return [slice(start, start + width) for start in range(0, matrix.shape[1], width)]


def times_transposed(x: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    """x (m, d) @ matrix (n, d).T"""
    total = x.new_zeros(len(x), len(matrix), dtype=torch.float64)
    for block in _blocks(matrix):
        total.addmm_(x[:, block].double(), matrix[:, block].double().T)
    return total


def times(x: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    """x (m, n) @ matrix (n, d)"""
    return torch.cat([x.double() @ matrix[:, block].double() for block in _blocks(matrix)], 1)


def gram(matrix: torch.Tensor) -> torch.Tensor:
    """matrix (n, d) @ its own transpose"""
    total = matrix.new_zeros(len(matrix), len(matrix), dtype=torch.float64)
    for block in _blocks(matrix):
        part = matrix[:, block].double()
        total.addmm_(part, part.T)
    return total
