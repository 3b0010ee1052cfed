"""Threads, forks, signals and the compile cache, each in a real subprocess."""

import math
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import rsquared as rs
from rsquared._engine.limits import cpu_quota

THREAD_LIMITS = {"NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1,4"}
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
PRELUDE = """
import os, sys, threading, time
import numpy as np
import rsquared as rs

Y, P = np.array([1.0, 2, 3, 4]), np.array([1.0, 2, 3, 5])

def long_r2(_=None):
    rs.set_num_threads(3)
    r2 = rs.r2_score(np.tile(Y, 2**19), np.tile(P, 2**19))
    assert sum(thread.name == "rsquared" for thread in threading.enumerate()) == 2
    return round(r2, 12)
"""


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(code, **environment):
        script = tmp_path / f"script{len(processes)}.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        environment = {
            key: str(value) for key, value in (os.environ | environment).items() if value
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen([sys.executable, script], env=environment, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def seconds_to_stop(process, after):
    """From a Ctrl-C, which comes so many seconds into the call."""
    assert process.stdout.readline() == "calling\n"
    time.sleep(after)
    process.send_signal(signal.SIGINT)
    sent = time.monotonic()
    assert process.stdout.readline() == "stopped\n"
    return time.monotonic() - sent


def output(process):
    printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return printed.strip()


def test_sixteen_threads_lose_nothing(start):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        rs.set_num_threads(3)
        one, many = rs.Accumulator(), rs.Accumulator(model_axis=0)
        long_y, long_p = np.tile(Y, 2**18), np.tile(P, 2**18)

        def work(_):
            for step in range(300):
                one.update(Y, P)
                many.update(Y, [P, Y])
                if step % 100 == 0:
                    one.update(long_y, long_p)
                    own = rs.Accumulator()
                    own.update(Y, P)
                    one.merge(own)
                    assert abs(one.result().r2 - 0.8) < 1e-12
            return rs.r2_score(long_y, long_p)

        assert len(set(ThreadPoolExecutor(16).map(work, range(16)))) == 1
        print(one.result().sse, many.result().sse.tolist())
    """
    assert output(start(code)) == f"{16.0 * (303 + 3 * 2**18)} [4800.0, 0.0]"


@pytest.mark.parametrize("method", [pytest.param("fork", marks=POSIX), "spawn"])
def test_multiprocessing_after_the_parent_has_used_threads(start, method):
    code = f"""
        import multiprocessing

        def part(row):
            accumulator = rs.Accumulator()
            accumulator.update(Y[row : row + 1], P[row : row + 1])
            return accumulator

        if __name__ == "__main__":
            long_r2()
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                total = sum(pool.map(part, range(4)))
                print(pool.map(long_r2, range(2)), round(total.result().r2, 12))
    """
    assert output(start(code)) == "[0.8, 0.8] 0.8"


@POSIX
def test_fork_while_other_threads_compile_and_update(start, tmp_path):
    code = """
        import signal
        shared = rs.Accumulator()

        def work():
            while True:
                shared.update(np.tile(Y, 2**14), np.tile(P, 2**14))

        threading.Thread(target=work, daemon=True).start()
        for _ in range(20):
            time.sleep(0.02)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                shared.update(Y, P)
                os._exit(abs(shared.result().r2 - 0.8) > 1e-12)
            assert os.waitpid(child, 0)[1] == 0
        print("done")
    """
    assert output(start(code, NUMBA_CACHE_DIR=tmp_path / "cold")) == "done"


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib(start, backend):
    code = f"""
        from joblib import Parallel, delayed
        long_r2()
        y, p = np.tile(Y, 2**19), np.tile(P, 2**19)  # Large enough to arrive as memory maps.
        results = Parallel(2, backend={backend!r})(delayed(rs.score)(y, p) for _ in range(4))
        print({{round(each.r2, 12) for each in results}})
    """
    assert output(start(code)) == "{0.8}"


@POSIX
@pytest.mark.parametrize("threads", [1, 4])
def test_ctrl_c_stops_a_long_call_and_leaves_the_accumulator_whole(start, threads):
    code = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rs.set_num_threads({threads})
        accumulator = rs.Accumulator()
        endless = np.broadcast_to(1.0, 10**13)
        accumulator.update(endless[: 2**22], endless[: 2**22])
        before = accumulator.to_bytes()
        try:
            print("calling", flush=True)
            accumulator.update(endless, endless)
        except KeyboardInterrupt:
            print("stopped", flush=True)
        busy = time.process_time()
        time.sleep(0.3)
        assert time.process_time() - busy < 0.15
        assert accumulator.to_bytes() == before
        print(rs.r2_score(np.tile(Y, 2**19), np.tile(Y, 2**19)))
    """
    process = start(code)
    assert seconds_to_stop(process, after=0.5) < 1
    assert output(process) == "1.0"


LONG_CALLS = {
    "compiling": (
        "os.environ['NUMBA_CACHE_DIR']",
        "[rs.rolling_r2(Y.astype(x), P.astype(y), 30) for x in 'dfqe' for y in 'dfqe']",
    ),
    "a wide fit": (
        "x = np.random.default_rng(0).random((9000, 2500)); linear = rs.LinearAccumulator()\n"
        "linear.update(x[:2000, :300], x[:2000, 0])",
        "[rs.LinearAccumulator().update(x, x[:, 0]) for _ in range(9)]",
    ),
    "many windows": (
        "y = np.arange(3e5); p = np.tile(y[:, None], 300)\n"
        "rs.rolling_r2(y[:9000], p[:9000], 99, model_axis=1)",
        "[rs.rolling_r2(y, p, 10**5, model_axis=1).shape for _ in range(99)]",
    ),
}


@POSIX
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_is_noticed_within_a_second(start, tmp_path, name):
    setup, call = LONG_CALLS[name]
    code = f"import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n{setup}\n"
    code += f"try:\n print('calling', flush=True); {call}\n"
    code += "except KeyboardInterrupt:\n print('stopped', flush=True)\nprint(rs.r2_score(Y, P))"
    process = start(code, **{"NUMBA_CACHE_DIR": tmp_path / "cold"} if name == "compiling" else {})
    assert seconds_to_stop(process, after=0.7) < 1
    assert process.stdout.read() == "0.8\n"
    assert process.wait() == 0


def test_a_call_at_exit(start):
    code = """
        import atexit
        y, p = np.tile(Y, 2**19), np.tile(P, 2**19)
        atexit.register(lambda: print(round(rs.r2_score(y, p), 12)))
    """
    assert output(start(code)) == "0.8"


@pytest.fixture
def install(tmp_path):
    """A private copy of the package."""
    copy = tmp_path / "site" / "rsquared"
    shutil.copytree(Path(rs.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    return copy


@POSIX
def test_no_writable_cache_folder(start, install, tmp_path):
    # Files stand where the folders would go, since permissions do not bind root.
    for folder in [install, *install.glob("*/")]:
        (folder / "__pycache__").touch()
    (blocked := tmp_path / "blocked").touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    process = start("print(rs.__file__, long_r2())", PYTHONPATH=install.parent, **places)
    assert output(process) == f"{install / '__init__.py'} 0.8"
    assert not list(tmp_path.rglob("*.nbc"))


HITS = """
from rsquared._codegen.compiling import dispatchers
print(sum(len(each.stats.cache_hits) for each in dispatchers), "of", len(dispatchers))
"""


def test_eight_processes_share_one_cold_cache(start, tmp_path):
    def score(dtypes):
        code = f"for t in {dtypes!r}: assert rs.r2_score(Y.astype(t), P.astype(t)) == 0.8"
        return start(code + HITS, NUMBA_CACHE_DIR=tmp_path / "cold")

    for process in [score(dtypes) for dtypes in ("df", "fd", "qd", "dq", "fq", "qf", "ed", "de")]:
        assert output(process).endswith("of 2")
    assert output(score("dfqe")) == "4 of 4"


def test_a_warm_start_compiles_no_kind_of_kernel(start, tmp_path):
    code = """
        linear = rs.LinearAccumulator()
        linear.update(P, Y)
        state = rs.jit.update(rs.jit.empty(), Y, P)
        print(long_r2(), rs.jit.r2_of(state), rs.jit.sse_of(state), end=' ')
        print(linear.fit().n, rs.capi.merge(0, 0))
    """
    code = textwrap.dedent(code) + HITS
    cold, warm = (output(start(code, NUMBA_CACHE_DIR=tmp_path / "cache")) for _ in range(2))
    count = cold.split()[-1]
    assert [cold, warm] == [f"0.8 0.8 1.0 4 1\n{hits} of {count}" for hits in (0, count)]


def test_an_upgrade_of_an_inner_kernel_runs_no_stale_code(start, install):
    def errors():
        code = "print(4 * rs.score(Y, P).mae)" + HITS
        return output(start(code, PYTHONPATH=install.parent, NUMBA_CACHE_DIR=None))

    assert [errors(), errors()] == ["1.0\n0 of 2", "1.0\n2 of 2"]
    inner = install / "_core" / "table.py"
    old, new = "lambda y, p, e: abs(e)),", "lambda y, p, e: abs(e) * 3),"
    assert old in inner.read_text()
    inner.write_text(inner.read_text().replace(old, new))
    assert errors() == "3.0\n0 of 2"


def test_a_damaged_cache_is_written_again(start, tmp_path):
    def run():
        return output(start("print(rs.r2_score(Y, P))" + HITS, NUMBA_CACHE_DIR=tmp_path / "cache"))

    assert run() == "0.8\n0 of 1"  # One kernel: a first call compiles only what it needs.
    for suffix, damage in [
        ("nbc", lambda data: data[:4096] + bytes(4096) + data[8192:]),
        ("nbc", lambda data: b""),
        ("nbi", lambda data: data[:50]),
    ]:
        (file,) = tmp_path.rglob(f"*.{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert [run(), run()] == ["0.8\n0 of 1", "0.8\n1 of 1"]


@pytest.mark.parametrize("setting", [{"NUMBA_DISABLE_JIT": 1}, {"NUMBA_CPU_NAME": "generic"}])
def test_under_other_numba_settings(start, setting):
    assert output(start("print(rs.r2_score(Y.astype('f2'), P))", **setting)) == "0.8"


def test_importing_and_scoring_change_no_settings_and_import_no_array_library():
    code = """
        import os, sys, threading, warnings
        import numba, numpy as np

        def settings():
            config = {key: repr(each) for key, each in vars(numba.config).items() if key.isupper()}
            subnormal = np.float64(5e-324) * 2
            return config, np.geterr(), np.get_printoptions(), dict(os.environ), subnormal

        before, filters = settings(), list(warnings.filters)
        import rsquared as rs
        assert warnings.filters == filters and threading.active_count() == 1
        scores = rs.score(np.arange(2.0**21), {"a": np.ones(2**21)})
        repr(scores), scores.to_dict()
        assert settings() == before
        libraries = "pandas polars pyarrow xarray torch jax h5py zarr ml_dtypes sklearn"
        assert not {*libraries.split(), "scipy.special"} & set(sys.modules)
        assert not numba.np.ufunc.parallel._is_initialized
    """
    assert (
        subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=False).returncode == 0
    )


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_threads_follow_affinity_and_the_environment(start):
    code = """
        print(rs.get_num_threads())
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(rs.get_num_threads())
        rs.r2_score(np.tile(Y, 2**19), np.tile(P, 2**19))
        assert threading.active_count() == 1
    """
    cores, unset = min(len(os.sched_getaffinity(0)), cpu_quota()), dict.fromkeys(THREAD_LIMITS)
    assert output(start(code, **unset)) == f"{cores}\n1"
    for name, value in THREAD_LIMITS.items():
        assert output(start(code, **unset | {name: value})) == "1\n1"


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("4:cpu:/gone", {"cpu/cpu.cfs_quota_us": "50", "cpu/cpu.cfs_period_us": "100"}, 1),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
    ],
)
def test_a_containers_quota(tmp_path, own, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu_quota(tmp_path) == expected


@POSIX
def test_no_load_passes_either_end_of_an_array(start):
    code = """
        import ctypes, mmap
        page = mmap.PAGESIZE
        memory = mmap.mmap(-1, 3 * page)
        whole = np.frombuffer(memory, np.float32)
        inside = whole[page // 4 : page // 2]
        inside[:] = np.arange(len(inside)) % 7
        for guard in (0, 2 * page):
            address = ctypes.c_void_p(whole.ctypes.data + guard)
            assert ctypes.CDLL(None).mprotect(address, page, 0) == 0

        for n in range(2, 40):
            for step in (-1, 1, 2, 3, 4, 5):
                span = (n - 1) * abs(step) + 1
                for view in (inside[:span][::step], inside[-span:][::step]):
                    assert rs.r2_score(view, view) == 1
            for models in (5, 9, 13):
                for part in (inside[: n * models], inside[-n * models :]):
                    rs.r2_score(inside[-n:], part.reshape(models, n), model_axis=0)
                    rs.r2_score(inside[-n:], part.reshape(n, models), model_axis=1)
        print("done")
    """
    assert output(start(code)) == "done"
