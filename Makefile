PYTHON ?= python3
BIN := .venv/bin
DRAFT := $(BIN)/python -m tools.weights.draft_boxes
READER := $(BIN)/python -m tools.weights.reader
PATCHES := runs/reader/patches
NATIVE := $(wildcard pdfnet_core/native/*.[ch])

# Passed on through the environment and unexpanded, so that any path survives.
override INPUT := $(value INPUT)
override TOPIC := $(value TOPIC)
export INPUT TOPIC

.PHONY: demo test setup gpu-check weights reader

demo: .venv/.package .venv/.messages
	$(BIN)/python -m tools.demo $${INPUT:+"$$INPUT"} $${TOPIC:+--topic "$$TOPIC"}

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal

setup: .venv/.dev .venv/.package .venv/.messages

# Uses $(PYTHON) as it is, since a GPU machine has a torch of its own.
gpu-check: DEVICE = cuda
gpu-check:
	$(PYTHON) setup.py --quiet build_ext --inplace
	$(PYTHON) -c "from pdfnet_core.models.devices import torch_device; torch_device('$(DEVICE)')"
	PDFNET_CHECK_DEVICE=$(DEVICE) $(PYTHON) -m pytest test/core/engines/test_gpu.py
	$(PYTHON) -m benchmarks.gpu --device $(DEVICE)

# Trains the shipped models anew from data/. After a stop, the same command goes on.
# TEACH and TRAIN are further arguments of the teacher's command and of each PDFNet's training run.
weights: $(addprefix runs/,teacher/outlined kitti/train.txt kitti-boxes.json camvid-drafts.json \
                           rendered-boxes.json signed-kitti/boxes.json signed-others/boxes.json) reader
	for recipe in tools/weights/recipes/default/*.yaml tools/weights/recipes/fast/*.yaml; do \
	    test -e "$$(sed -n 's/^output: //p' $$recipe)/results.json" || \
	    $(BIN)/pdfnet train $$recipe $(TRAIN) || exit; \
	done

reader: runs/reader/reader.safetensors

runs/reader/reader.safetensors: $(patsubst %,runs/reader/%/reader.safetensors,harder lights)
	$(READER).join $^ $@

runs/reader/draft/reader.safetensors: tools/weights/recipes/reader/1-draft.yaml | $(PATCHES)/rendered
	$(BIN)/pdfnet train $<

runs/reader/final/reader.safetensors: tools/weights/recipes/reader/2-final.yaml | $(PATCHES)/labelled
	$(BIN)/pdfnet train $<

runs/reader/harder/reader.safetensors: tools/weights/recipes/reader/3-harder.yaml | $(PATCHES)/hardened
	$(BIN)/pdfnet train $<

runs/reader/lights/reader.safetensors: tools/weights/recipes/reader/4-lights.yaml | runs/reader/harder/reader.safetensors
	$(BIN)/pdfnet train $<

$(PATCHES)/rendered: | setup
	$(READER).mine data $(@D)
	$(READER).render data $(@D)
	touch $@

$(PATCHES)/labelled: runs/reader/draft/reader.safetensors
	$(READER).label $< $(@D)
	touch $@

$(PATCHES)/hardened: runs/reader/final/reader.safetensors
	$(READER).harden $< data $(@D)
	touch $@

runs/teacher/finished: | setup
	$(BIN)/python -m tools.weights.teach data runs/teacher $(TEACH)
	touch $@

runs/teacher/outlined: runs/teacher/finished
	$(BIN)/python -m tools.weights.outline_people runs/teacher/model-labelled-bdd data/bdd/boxes.json
	touch $@

# Frames 2 and 3 come from drive 0005, which is kept to measure on.
runs/kitti/train.txt:
	mkdir -p $(@D)
	ln -sfn $(abspath data/kitti_semantics/training) $(@D)/training
	grep -v '^00000[23]_10' data/kitti_semantics/train.txt > $@

runs/kitti-boxes.json: | setup
	$(DRAFT) kitti data/kitti_semantics train $@

# CamVid's signs take in shop signs, so they get no boxes.
runs/camvid-drafts.json: | runs/teacher/finished
	$(DRAFT) folder runs/teacher/model-labelled-camvid all $@ --signals "traffic light"

runs/kitti-drafts.json runs/others-drafts.json: runs/%-drafts.json: | runs/teacher/finished
	$(DRAFT) folder runs/teacher/model-labelled-$* all $@

runs/signed-%/boxes.json: runs/%-drafts.json
	$(BIN)/python -m tools.weights.paste_signs data runs/teacher/model-labelled-$* $< $(@D)

runs/rendered-boxes.json: | setup
	$(BIN)/python -m tools.sim.render scenes runs/rendered --frames 40
	$(DRAFT) folder runs/rendered all $@ --only-signals

$(BIN)/python:
	$(PYTHON) -m venv .venv
	echo 'export AMENT_PREFIX_PATH="$$VIRTUAL_ENV"' >> $(BIN)/activate

.venv/.demo: requirements/demo.txt requirements/ros.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r requirements/demo.txt
	touch $@

.venv/.dev: requirements/dev.txt .venv/.demo
	$(BIN)/python -m pip install --quiet -r requirements/dev.txt
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target .venv/opencv5 "opencv-python-headless>=5"
	touch $@

.venv/.package: setup.py $(NATIVE) .venv/.demo
	$(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --use-pep517 --editable .
	touch $@

.venv/.messages: tools/build_messages.py pdfnet_core/messages/definitions.py | .venv/.package
	$(BIN)/python -m tools.build_messages
	touch $@
