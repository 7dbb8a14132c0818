# Every target but gpu-check sets up what it needs in .venv, and builds again when the native code changes.
#
#   make demo         train a small autoencoder with each loss
#   make test         run the tests
#   make lint         check formatting, style and types
#   make benchmark    time Chamfer and EMD beside other libraries
#   make gpu-bundle   stage the peers and clouds for a GPU machine that has no network
#   make gpu-check    on that machine: build, test, sanitize and benchmark, with the Python it has
#
# ARGS goes to the demo, pytest, the benchmark or the GPU scripts. DATA is a folder with meshes/ and scans/.

PYTHON ?= python3
DATA ?= $(FLEMME_PC_DATA)

BIN := .venv/bin
WITH_DATA := $(if $(DATA),--data "$(DATA)")
# Folders are listed too, so that a deleted file counts as a change.
BUILD_INPUTS := pyproject.toml setup.py $(shell find csrc)
NATIVE_SOURCES := $(filter %.h %.cpp %.cu %.cuh,$(BUILD_INPUTS))

.PHONY: demo test lint benchmark gpu-bundle gpu-check

demo: .venv/installed-all
	$(BIN)/flemme-pc demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run -Werror $(NATIVE_SOURCES) && echo "clang-format: no changes"

benchmark: .venv/installed-benchmark
	$(BIN)/python benchmarks/distances.py $(WITH_DATA) --json build/benchmarks.json $(ARGS)

gpu-bundle: .venv/installed-all
	PYTHONPATH=benchmarks $(BIN)/python tools/gpu_bundle.py $(WITH_DATA) $(ARGS)

gpu-check:
	$(PYTHON) tools/gpu_check.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed-%: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --editable ".[$*]"
	touch $@
