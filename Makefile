PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo gpu-check test lint
setup: $(READY)

# mmcv-lite pulls in OpenCV's GUI build, which needs libGL. The headless build, written over it, does not.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m pip install --constraint constraints.txt --force-reinstall --no-deps opencv-python-headless
	touch $@

demo: $(READY)
	$(BIN)/python -m focus_plugin demo

# CPU=1 runs the same code without a GPU.
gpu-check: $(READY)
	$(BIN)/python -m focus_plugin gpu-check $(if $(CPU),--cpu)

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
