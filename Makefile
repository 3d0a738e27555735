# Each target installs what it needs into $(VENV). `make help` lists them.

PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
PIP = $(BIN)/python -m pip install --disable-pip-version-check --quiet

# The CUDA extra that the driver supports, or nothing. Override with CUDA=cuda12, or CUDA= for none.
CUDA ?= $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null \
	| awk -F. 'NR == 1 && $$1 + 0 >= 525 { print ($$1 >= 580 ? "cuda13" : "cuda12") }')

comma := ,
extras = $(if $(1),[$(subst $() ,$(comma),$(strip $(1)))])
# One stamp for each set of extras, named like .venv/with+test+cuda13.stamp.
installed = $(VENV)/$(subst $() ,+,$(strip with $(1))).stamp
# The tests compile the kernels with NVRTC, which needs no driver.
TEST_CUDA = $(or $(CUDA),cuda13)

TOOLS = build/tools

.PHONY: help demo test lint format docs notebooks benchmark check-install check-docker install dev clean
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-15s%s\n", $$1, $$2 }' Makefile

demo: $(call installed,$(CUDA)) ## Train on a small real table
	$(BIN)/gpuboost demo

test: $(call installed,test $(TEST_CUDA)) ## Run the tests, on the GPU if there is one (ARGS= goes to pytest)
	$(BIN)/python -m pytest $(if $(CUDA),,--numprocesses auto --maxprocesses 4 --dist worksteal) $(ARGS)

dev: $(call installed,dev $(TEST_CUDA)) ## Install everything that the other targets use
	touch $(call installed,$(CUDA)) $(call installed,test $(TEST_CUDA)) $(call installed,notebooks $(CUDA)) $(call installed,docs)

lint: dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: dev ## Reformat the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: $(call installed,docs) ## Build the manual, into build/manual/
	$(BIN)/mkdocs build --strict

notebooks: $(call installed,notebooks $(CUDA)) ## Execute the notebooks, into build/notebooks/
	rm -rf build/notebooks && mkdir -p build && cp -r notebooks build/
	PATH="$(BIN):$$PATH" jupyter-execute --inplace --timeout 300 build/notebooks/*.ipynb

benchmark: $(call installed,bench $(CUDA)) ## Time gpuboost beside the peers in the environment (ARGS=--help)
	$(BIN)/python -m benchmarks --device $(if $(CUDA),cuda,cpu) $(ARGS)

check-install: $(call installed,test $(TEST_CUDA)) ## Install a wheel, a git URL and the images' way, and use each
	$(BIN)/python -m pytest -m install --numprocesses 2 --dist worksteal tests/packaging

check-docker: dev $(TOOLS) ## Check the Dockerfile, the Compose file and the workflow (needs micromamba)
	$(BIN)/hadolint --config docker/hadolint.yaml docker/Dockerfile
	$(TOOLS)/bin/docker-compose --file docker/compose.yaml config --quiet
	$(TOOLS)/bin/actionlint .github/workflows/*.yml

install: | $(BIN)/python ## Install a copy with its CPU kernels compiled, as the images do
	$(PIP) ".$(call extras,sklearn $(CUDA))"
	$(BIN)/python docker/compile_kernels.py

clean: ## Remove the environment and everything built
	rm -rf .venv build dist .*_cache .hypothesis

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.stamp: pyproject.toml | $(BIN)/python
	$(PIP) --no-compile --editable ".$(call extras,$(filter-out with,$(subst +, ,$*)))"
	touch $@

$(TOOLS):
	micromamba create --quiet --yes --prefix $(abspath $@) --override-channels --channel conda-forge \
		actionlint docker-compose
