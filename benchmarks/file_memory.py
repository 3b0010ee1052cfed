"""The command's peak resident memory on large files. Run `python -m benchmarks.file_memory`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .jobs.files import frame

# The models, the rows of a stretch, and the stretches in the larger file.
SHAPES = {"200 models": (200, 125_000, 40), "5,000 models": (5000, 10_000, 20)}
# A child's peak starts from its parent's, so a small process stands between.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.check_output(sys.argv[1:]);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def write(path, data, repeats):
    """Returns the arguments that name the target."""
    table = data.to_arrow()
    if path.suffix == ".npy":
        np.save(path.with_name("y.npy"), np.tile(data["y"], repeats))
        block = data.drop("y").to_numpy()
        array = np.lib.format.open_memmap(
            path, "w+", block.dtype, (repeats * len(block), block.shape[1])
        )
        array.reshape(repeats, *block.shape)[:] = block
        return [path.with_name("y.npy"), "--model-axis", "1"]
    if path.suffix == ".csv":
        text = data.write_csv(include_header=False).encode()
        with path.open("wb") as file:
            file.writelines([data[:0].write_csv().encode(), *[text] * (repeats // 2)])
        return ["y"]
    if path.suffix == ".arrow":
        writer = pa.ipc.new_file(path, table.schema)
    else:
        writer = pq.ParquetWriter(path, table.schema, use_dictionary=False)
    with writer:
        for _ in range(repeats):
            writer.write_table(table)
    return ["y"]


def measure(path, data, repeats):
    target = write(path, data, repeats)
    command = [sys.executable, "-m", "rsquared", "score", path, "--target", *target]
    peak = int(subprocess.check_output([sys.executable, "-c", _MEASURE, *command])) / 1024
    return f"{peak:.0f} MiB on {os.path.getsize(path) / 1e9:.1f} GB"


def main():
    print("| File | A tenth of the rows | All the rows |\n| --- | --- | --- |")
    for name, (models, rows, repeats) in SHAPES.items():
        data = frame(models, rows)
        for ending in sys.argv[1:] or ("parquet", "arrow", "csv", "npy"):
            with tempfile.TemporaryDirectory() as folder:
                cells = [
                    measure(Path(folder, f"a.{ending}"), data, x) for x in (repeats // 10, repeats)
                ]
            print(f"| {name}, `.{ending}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
