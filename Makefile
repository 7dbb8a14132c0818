# Every target but gpu-check sets up what it needs in .venv, and builds again when the native code changes.
#
#   make demo         train a small autoencoder with each loss
#   make test         run the tests
#   make sanitize     run the point-cloud tests under AddressSanitizer and UBSan (Linux, GCC)
#   make lint         check formatting, style and types
#   make benchmark    time Chamfer and EMD beside other libraries
#   make gpu-model    model the CUDA kernels' times on an H100, by interpreting their PTX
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
NATIVE_SOURCES := $(filter %.h %.cpp %.cu %.cuh,$(BUILD_INPUTS) $(shell find tests/emulator))
SANITIZERS := -O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
SANITIZED_TESTS := $(addprefix tests/points/test_,random_cases.py *_contract.py auction_shortcuts.py) tests/sets/test_pairwise.py

.PHONY: demo test sanitize lint benchmark gpu-model gpu-bundle gpu-check nvcc

demo: .venv/installed-all
	$(BIN)/flemme-pc demo $(ARGS)

test: .venv/installed-dev nvcc
	$(BIN)/pytest $(ARGS)

# Python is not built with the sanitizers, so their runtime is preloaded; it frees too little for a leak check.
sanitize: .venv/installed-dev
	CMAKE_BUILD_TYPE=None FLEMME_PC_CUDA=OFF FLEMME_PC_WERROR=OFF CXXFLAGS="$(SANITIZERS)" \
	  $(BIN)/pip install --no-deps --upgrade --target build/sanitized .
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=build/sanitized \
	  $(BIN)/pytest --capture=sys -m "not cuda" -k "not emulated" $(SANITIZED_TESTS) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run -Werror $(NATIVE_SOURCES) && echo "clang-format: no changes"

benchmark: .venv/installed-benchmark
	$(BIN)/python benchmarks/distances.py $(WITH_DATA) --json build/benchmarks.json $(ARGS)

gpu-model: .venv/installed-dev nvcc
	$(BIN)/python benchmarks/gpu_model.py $(WITH_DATA) $(ARGS)

gpu-bundle: .venv/installed-all
	PYTHONPATH=benchmarks $(BIN)/python tools/gpu_bundle.py $(WITH_DATA) $(ARGS)

gpu-check:
	$(PYTHON) tools/gpu_check.py $(ARGS)

# The emulator runs what nvcc makes. This fetches one only if the machine has none.
nvcc: | $(BIN)/pip
	@$(BIN)/python tests/emulator/nvcc.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed-%: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --editable ".[$*]"
	touch $@
