PYTHON_VERSION := $(shell cat .python-version)
VENV := $(CURDIR)/.venv
UV := $(or $(shell command -v uv),$(CURDIR)/.cache/uv/bin/uv)
export PATH := $(VENV)/bin:$(PATH)
# uv compiles no bytecode, so each module must store its own at its first import.
unexport PYTHONDONTWRITEBYTECODE
READY := .venv/.installed
PIPELINE := .venv/bin/python -m lowlight.pipeline
THREADS ?= 1

.PHONY: study report notebooks lab test test-gpu benchmark benchmark-steps refresh-lock choose

# JOBS=N trains N runs at a time. Narrow networks make poor use of a second thread.
study: choose
	@$(PIPELINE) study $(if $(JOBS),--jobs $(JOBS) --threads $(THREADS))

report: choose
	for name in 08_evaluate 09_ablations 10_figures; do $(PIPELINE) notebook $$name --save || exit; done
	$(PIPELINE) site
	@$(PIPELINE) where

# NAMES="08 10" stores the outputs of those notebooks only.
notebooks: $(READY)
	$(PIPELINE) store-outputs $(NAMES)

lab: $(READY)
	.venv/bin/jupyter lab notebooks/01_hvi_colour_space.ipynb --ServerApp.root_dir=.

test: $(READY)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder

# It installs nothing: PYTHON is an interpreter with a CUDA build of torch, such as a GPU image's.
# The other test files import packages that such an image lacks.
PYTHON ?= python3
test-gpu:
	$(PYTHON) -c "import torch; torch.cuda.init()"
	$(PYTHON) -m pytest -m gpu -n auto --maxprocesses 8 $$(grep -rl --include='test_*.py' 'mark.gpu' tests)
	$(PYTHON) -m lowlight.study.gpu_benchmark

benchmark: $(READY)
	$(PIPELINE) benchmark $(PARTS)

benchmark-steps: $(READY)
	$(PIPELINE) benchmark-steps '$(or $(BASE),HEAD)'

refresh-lock: $(READY)
	@$(PIPELINE) refresh-lock '$(or $(BASE),$(error Name the revision at which the results were current: make refresh-lock BASE=REVISION))'

choose: $(READY)
	@.venv/bin/lowlight use $(PROFILE) $(if $(DATASET),--dataset $(DATASET))

# uv finds the interpreter that .python-version names, or downloads it.
$(READY): pyproject.toml constraints.txt .python-version
	@test -x "$(UV)" || { python3 -m venv .cache/uv && .cache/uv/bin/python -m pip install --quiet -c constraints.txt uv; } \
		|| { echo "Install uv (https://docs.astral.sh/uv/), then run make again." >&2; exit 1; }
	@.venv/bin/python --version 2>&1 | grep -qF "Python $(PYTHON_VERSION)." \
		|| "$(UV)" venv --quiet --clear --seed --python $(PYTHON_VERSION) .venv \
		|| { echo "Install Python $(PYTHON_VERSION) (https://www.python.org/downloads/), then run make again." >&2; exit 1; }
	"$(UV)" pip install --quiet --python .venv/bin/python -c constraints.txt -e ".[study,heic,raw,video,export,dev]"
	@touch $@
