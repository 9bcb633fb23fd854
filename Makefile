PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LABEL_VENV ?= .venv-label
WITH_LABEL = $(if $(wildcard $(LABEL_VENV)/.installed),LABEL_VENV=$(abspath $(LABEL_VENV)))

.PHONY: install install-label demo test test-label bench results lint

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,nnunet]"
	touch $@

demo: install
	$(BIN)/tta-bundles demo --output_dir demo

test: install
	$(WITH_LABEL) OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal \
		--ignore tests/label/test_label.py

# MONAI Label needs older DICOM packages and torchvision, so it gets an environment of its own, without this project.
# PyPI's pair of torch and torchvision is a CUDA build of 5.5 GB, so a machine with no GPU takes conda-forge's.
CONDA ?= $(firstword $(shell for tool in micromamba mamba conda; do command -v $$tool || true; done))
$(LABEL_VENV)/.installed: tests/label/requirements.txt
ifeq ($(shell nvidia-smi --list-gpus 2>/dev/null | grep ^GPU),)
	$(or $(CONDA),$(error with no GPU, this needs micromamba, mamba or conda: see docs/ecosystem.md)) create --yes --quiet \
		--prefix $(abspath $(LABEL_VENV)) --override-channels --channel conda-forge python=3.11 pip "pytorch-cpu>=2.11" "torchvision=*=cpu*"
else
	$(PYTHON) -m venv $(LABEL_VENV)
	$(LABEL_VENV)/bin/pip install --quiet torch torchvision
endif
	$(LABEL_VENV)/bin/pip install --quiet --requirement $<
	$(LABEL_VENV)/bin/pip install --quiet --no-deps monailabel==0.8.5 pydicom-seg
	touch $@

install-label: $(LABEL_VENV)/.installed

test-label: install install-label
	LABEL_VENV=$(abspath $(LABEL_VENV)) $(BIN)/pytest tests/label

# With DATA=<the cohorts of docs/results.md>, also on real scans. After `make install-label`, also through MONAI Label.
WORK ?= out/results
bench: install
	$(WITH_LABEL) $(BIN)/python -m tests.benchmarks.speed
	$(if $(DATA),$(BIN)/python -m tests.benchmarks.files $(DATA))
	$(if $(DATA),$(BIN)/python -m tests.benchmarks.recipe $(DATA) $(WORK))
	$(if $(MODELS),$(BIN)/python -m tests.benchmarks.rivals $(DATA) $(MODELS) $(WORK))

results: install
	$(BIN)/tta-bundles compare ten_shifts --dataset_dir $(DATA) --output_dir $(WORK) --inference "{html: False}" --workers 2
	cp $(WORK)/results.md docs/results.md
	cp $(WORK)/results.csv docs/results.csv
	$(BIN)/tta-bundles compare sites --dataset_dir $(DATA) --output_dir $(WORK) --inference "{html: False}" --workers 2 --tables 1,2,3,5
	cp $(WORK)/results.md docs/results_sites.md
	$(BIN)/tta-bundles compare sites --dataset_dir $(DATA) --output_dir $(WORK) --inference "{html: False}" --workers 2 --tables 4,6
	cp $(WORK)/results.md docs/results_labels.md
	$(BIN)/tta-bundles compare shape_moments --dataset_dir $(DATA) --output_dir $(WORK) --inference "{html: False}" --workers 2
	cp $(WORK)/results.md docs/results_moments.md
	cp $(WORK)/results.csv docs/results_moments.csv
	$(BIN)/tta-bundles compare clones --dataset_dir $(DATA) --output_dir $(WORK) --inference "{html: False}" --workers 2
	cp $(WORK)/results.md docs/results_clones.md
	$(BIN)/python -m tests.benchmarks.metadata $(DATA) $(WORK)
	$(BIN)/python -m tests.benchmarks.stock $(DATA) $(WORK)
	$(BIN)/tta-bundles compare stock_bundles --dataset_dir $(DATA) --output_dir $(WORK) --inference "{html: False}"
	cp $(WORK)/results.md docs/results_bundles.md

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy common
	$(BIN)/lint-imports --no-cache
