PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs bench quality gpu

demo: .venv/core.stamp
	$(BIN)/vestige demo

test: .venv/dev.stamp
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/core.stamp
	$(BIN)/python docs/update.py

# With ROWS="a b", these two run only the rows named.
bench: .venv/peers.stamp
	$(BIN)/python -m bench.speed $(ROWS)

quality: .venv/dev.stamp
	$(BIN)/python -m bench.quality $(ROWS)

gpu: .venv/dev.stamp
	$(BIN)/python -m bench.gpu

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/core.stamp

# llama.cpp is compiled for this processor, which takes some minutes and needs a C++ compiler.
.venv/peers.stamp: .venv/dev.stamp
	CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF" $(BIN)/python -m pip install --quiet --constraint constraints.txt \
		--no-binary llama-cpp-python llama-cpp-python==0.3.38 presidio-analyzer==2.2.366 ctranslate2==4.9.5 onnx==1.24.0
	# Without its dependencies, OpenVINO sends no usage data.
	$(BIN)/python -m pip install --quiet --no-deps openvino==2026.5.1
	touch $@
