"""PyTorch and JAX."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from sklearn.metrics import r2_score
from torch import distributed

import rsquared as rs

pytestmark = pytest.mark.filterwarnings("ignore")
TRUE = np.random.default_rng(0).normal(size=1001).astype(np.float32)
PRED = TRUE + np.random.default_rng(1).normal(size=1001).astype(np.float32)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_tensors_and_jax_arrays(dtype):
    tensor = torch.tensor(PRED, requires_grad=True).to(getattr(torch, dtype))
    expected = r2_score(TRUE.astype(float), tensor.detach().double().numpy())
    assert rs.r2_score(torch.tensor(TRUE), tensor) == pytest.approx(expected, rel=1e-12)
    assert rs.r2_score(jnp.array(TRUE), jnp.array(PRED, dtype)) == pytest.approx(
        expected, rel=1e-12
    )


def validate(rank, folder):
    store = distributed.FileStore(str(folder / "store"), 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    own, total, states = rs.Accumulator(), rs.Accumulator(), [None, None]
    for batch in torch.tensor(np.c_[TRUE, PRED][rank::2]).split(64):
        own.update(batch[:, 0], batch[:, 1])
    distributed.all_gather_object(states, own)
    for each in states:
        total.merge(each)
    (folder / f"{rank}.state").write_bytes(total.to_bytes())
    distributed.destroy_process_group()


def test_two_processes_validate_together(tmp_path):
    torch.multiprocessing.spawn(validate, (tmp_path,), nprocs=2)
    first, second = ((tmp_path / f"{rank}.state").read_bytes() for rank in range(2))
    assert first == second
    expected = r2_score(TRUE.astype(float), PRED.astype(float))
    assert rs.Accumulator.from_bytes(first).result().r2 == pytest.approx(expected, rel=1e-12)
