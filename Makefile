# The tests need h5py, which has no wheel for a later Python than this.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)

.PHONY: demo test test-engines test-versions lint bench regress

demo: .venv-demo/ready
	.venv-demo/bin/python examples/best_subset.py

test: .venv-test/ready
	.venv-test/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Spark, which needs Java 17, PyTorch and JAX.
test-engines: .venv-engines/ready
	.venv-engines/bin/python -m pytest tests/engines tests/test_docs.py

# On other Pythons, without the libraries that have no wheel for them.
OTHERS ?= python3.15
test-versions:
	$(PYTHON) .ci/versions.py $(OTHERS)

lint: .venv-lint/ready
	.venv-lint/bin/ruff check
	.venv-lint/bin/ruff format --check
	.venv-lint/bin/mypy

bench: .venv-bench/ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv-bench/bin/python -m benchmarks

# Fails if HEAD is slower than BASE.
BASE ?= HEAD~1
regress: .venv-test/ready
	.venv-test/bin/python -m benchmarks.regression $(BASE) HEAD

# Each command has its own environment, with the extra of the same name.
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
