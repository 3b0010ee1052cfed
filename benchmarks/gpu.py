"""Time large CUDA arrays beside the card's bandwidth, torchmetrics and `torch.compile`."""

import argparse
import functools
import re
import statistics
import time

import torch
import torchmetrics

import rsquared as rs

VALUES = 2**31  # of float32; fewer or more in other types, for 8.6 GB
SHAPES = {"one model": None, "2,048 models in rows": 0, "2,048 models in columns": 1}
DTYPES = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def seconds(call):
    times = []
    for _ in range(12):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def bandwidth():
    """The better of a sum and a copy, which counts the bytes read and written."""
    a, b = torch.ones((2, VALUES), device="cuda")
    return max(a.nbytes / seconds(a.sum), 2 * a.nbytes / seconds(lambda: b.copy_(a)))


def problem(dtype, axis):
    count, normal = (
        VALUES * 4 // dtype.itemsize,
        functools.partial(torch.randn, device="cuda", dtype=dtype),
    )
    if axis is None:
        return normal(count // 2), normal(count // 2)
    return normal(rows := count // 2048), normal((rows, 2048) if axis else (2048, rows))


def peers(true, pred, axis):
    wide = torch.promote_types(pred.dtype, torch.float32)  # Their sums overflow in 16 bits.

    def formula(true, pred):
        true = true.to(wide)
        errors = pred.to(wide) - (true[:, None] if axis == 1 else true)
        return 1 - errors.square().sum(1 if axis == 0 else 0) / (true - true.mean()).square().sum()

    torch.compiler.reset()
    compiled, columns = torch.compile(formula, dynamic=False), pred.T if axis == 0 else pred
    target = true if axis is None else true[:, None].expand(columns.shape)
    return {
        "torch.compile": lambda: compiled(true, pred).cpu(),
        "torchmetrics": lambda: torchmetrics.functional.r2_score(
            columns, target, multioutput="raw_values"
        ).cpu(),
    }


def extra_memory(call):
    """What the driver holds for rsquared at the peak of a call."""
    from cuda.bindings import driver

    from rsquared._gpu.device import device_numbered

    pool, peak = (
        device_numbered(0).pool,
        driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH,
    )
    driver.cuMemPoolTrimTo(pool, 0)
    driver.cuMemPoolSetAttribute(pool, peak, driver.cuuint64_t(0))
    before = torch.cuda.mem_get_info()[0]
    call()
    return max(
        int(driver.cuMemPoolGetAttribute(pool, peak)[1]), before - torch.cuda.mem_get_info()[0]
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the jobs that match this regex")
    pattern, most = parser.parse_args().pattern, bandwidth()
    print(f"{torch.cuda.get_device_name()}: {most / 1e9:,.0f} GB/s")
    print("Targets: 85% of that for 32 and 64 bits, 1× torch.compile, 3× torchmetrics, 1% memory\n")
    print("| Job | r2_score | Of the bandwidth | score | torch.compile | torchmetrics | Memory |")
    print("| --- " * 7 + "|")
    for dtype in DTYPES:
        for shape, axis in SHAPES.items():
            if not re.search(pattern, name := f"{shape}, {str(dtype).removeprefix('torch.')}"):
                continue
            true, pred = problem(dtype, axis)
            size, calls = true.nbytes + pred.nbytes, (rs.r2_score, rs.score)
            calls = [functools.partial(each, true, pred, model_axis=axis) for each in calls]
            memory, times = max(map(extra_memory, calls)), list(map(seconds, calls))
            cells = [name, f"{times[0] * 1e3:.2f} ms", *(f"{size / x / most:.0%}" for x in times)]
            cells += [f"{seconds(x) / times[0]:.2f}×" for x in peers(true, pred, axis).values()]
            print("|", " | ".join([*cells, f"{memory / size:.2%}"]), "|", flush=True)
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
