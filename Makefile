PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test gpu examples

install: .venv/installed

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,lerobot,onnx,ros]'
	touch $@

# robosuite's OpenCV overwrites the headless one and needs libGL, so the headless one goes back on top.
.venv/installed-tests: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[gpu,realsense,robosuite,ros2-tests,view]'
	$(BIN)/pip install --quiet --constraint constraints.txt --force-reinstall --no-deps opencv-python-headless
	touch $@

demo: install
	$(BIN)/real2sim demo

test: .venv/installed-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy -p real2sim
	$(BIN)/mypy benchmarks tools train_cyclegan.py train_policy.py infer_real2sim.py
	$(BIN)/lint-imports
	$(BIN)/pytest

# The trained models that come with the package, and the README's animation of them.
examples: install
	for scene in insertion grasp; do \
	  $(BIN)/real2sim demo --scene $$scene --out checkpoints/example-$$scene && \
	  $(BIN)/python tools/ship_example.py checkpoints/example-$$scene || exit; \
	done
	$(BIN)/python tools/animate.py docs/pictures/rig.gif

# Everything that needs an NVIDIA card. Without one the tests would all skip, so it stops first.
gpu: .venv/installed-tests
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('make gpu needs an NVIDIA card and a driver for CUDA 13, and torch finds none.')"
	$(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/gpu.py
