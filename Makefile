PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed

ASSETS ?= /usr/share/sweethome3d/furniture
SCANS ?= ycb
WORK ?= outputs/shipped

.PHONY: demo test lint bench weights object-weights

demo: $(INSTALLED)
	$(BIN)/nerfdets demo $(ARGS)

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

# Trains the shipped detector again, into $(WORK)/nerfdets-fast.safetensors.
weights: $(INSTALLED)
	$(BIN)/nerfdets synth rooms $(WORK)/train --assets $(ASSETS) --benchmark train
	$(BIN)/ns-train nerfdets-fast --data $(WORK)/train --output-dir $(WORK) --experiment-name runs --timestamp first \
		--pipeline.model.pretrained False --recipe.learning-rate 3e-3 --max-num-iterations 3200 --vis tensorboard \
		--steps-per-eval-batch 0 --steps-per-eval-image 0 --steps-per-eval-all-images 0 any-data --train-split all
	$(BIN)/nerfdets export $(WORK)/runs/nerfdets-fast/first $(WORK)/nerfdets-fast.safetensors

# Trains the shipped object network again, into $(WORK)/objects/stage-2/sparse-pixelnerf-fast.safetensors.
object-weights: $(INSTALLED)
	$(BIN)/python -m recipes.objects $(WORK)/objects --furniture $(ASSETS) --scans $(SCANS) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --upgrade pip
	$(BIN)/python -m pip install --editable '.[dev]'
	@# Nerfstudio brings OpenCV twice. This leaves the one that needs no display libraries.
	$(BIN)/python -m pip install --force-reinstall --no-deps opencv-python-headless==4.10.0.84
	touch $@
