PYTHON ?= python3
BIN := .venv/bin
# Any python3 can install uv, and uv finds or fetches the Python of .python-version.
UV := .venv-uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv --constraints requirements.txt

.PHONY: demo test lint vllm gpu-check docs pins

demo: .venv/ready
	$(BIN)/snakemake --configfile config/demo.yaml --quiet rules
	@echo
	@echo "The results are in results/demo/; open results/demo/report.html."
	@echo "A model this small shows the machinery, not the science."

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(TEST_ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/mypy

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv

.venv/ready: requirements.txt .python-version | $(UV)
	$(UV) venv --quiet --clear --no-project --python $$(cat .python-version) .venv
	$(INSTALL) --editable '.[dev]'
	touch $@

vllm: .venv/ready
	$(INSTALL) --editable '.[dev,vllm]'

# Needs no network: `make gpu-check PYTHON=.venv/bin/python`.
# A GPU image has libraries and pytest plugins of its own, whose warnings are no failures.
gpu-check:
	$(PYTHON) -m pytest -W default --numprocesses 7 --dist loadgroup tests/test_gpu.py
	$(PYTHON) benchmarks/grpo_step.py --device cuda
	$(PYTHON) benchmarks/dna_sweep.py --device cuda
	$(PYTHON) benchmarks/collab_eval.py --device cuda --only real_vllm

docs: .venv/ready
	$(BIN)/snakemake --configfile tests/configs/tiny.yaml --rulegraph | dot -Tsvg > docs/rulegraph.svg
	$(BIN)/python -m snakelm.settings_page > docs/settings.md

# The newest release of each library that vLLM allows.
pins: | $(UV)
	$(UV) pip compile --quiet --upgrade --all-extras --no-header --no-annotate \
		--python-version $$(cat .python-version) --python-platform x86_64-manylinux_2_34 \
		pyproject.toml --output-file requirements.txt
