PYTHON ?= python3
SHARED ?= ../shared
LIBRARY ?= $(SHARED)/data/library
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
# Fitting and judging use the full library, built apart from any that this user has.
WITH_LIBRARY := AFTERNOTE_HOME=build/home OPENBLAS_NUM_THREADS=1 $(BIN)/afternote
NOTES := $(SHARED)/data/notes
ARTICLES := --wikipedia $(SHARED)/data/wikipedia/articles.jsonl.gz
TRAINING_SITES := $(patsubst %,build/%.site.jsonl,ambulatory-group assorted epic-academic oracle-regional va-medical ward-forms)
SCORED_SITES := $(patsubst %,build/%.site.jsonl,epic-county meditech-community)
TRAINING := $(NOTES)/train.jsonl $(NOTES)/unlabelled.jsonl.gz $(filter-out %held-out.jsonl,$(sort $(wildcard corpus/*.jsonl))) $(TRAINING_SITES)

.PHONY: demo test lint chaos bench models evaluate generated titles full-library

demo: .venv/.product
	@$(BIN)/afternote demo

# Most of a test's time goes in waiting for a server, so three files run at once.
test: .venv/.dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos

bench: .venv/.dev
	$(BIN)/python -m benchmarks --shared $(SHARED)

build/%.site.jsonl: $(wildcard corpus/hospitals/*.py corpus/hospitals/*/*.toml) | .venv/.dev
	@mkdir -p build
	($(BIN)/python -m corpus.hospitals $* && $(BIN)/python -m corpus.hospitals $* --unlabelled 800) > $@.partial
	@mv $@.partial $@

models: full-library $(TRAINING)
	$(WITH_LIBRARY) train $(TRAINING) $(ARTICLES) --out worker/afternote/linking/data/model.json.gz

evaluate: full-library $(TRAINING) $(SCORED_SITES)
	cat $(SCORED_SITES) > build/hospitals.jsonl
	for notes in build/hospitals.jsonl $(NOTES)/long.jsonl corpus/pitfalls-held-out.jsonl; do \
		$(WITH_LIBRARY) evaluate $$notes --only links --out build/evaluation/$$(basename $$notes .jsonl) || exit; done
	$(WITH_LIBRARY) evaluate $(NOTES)/dev.jsonl $(addprefix --train ,$(TRAINING)) $(ARTICLES) --out build/evaluation

generated: .venv/.dev
	$(BIN)/python -m schemas.generate
	$(BIN)/python -m scripts.settings_page

titles: full-library
	AFTERNOTE_HOME=build/home $(BIN)/python -m scripts.titles

full-library: .venv/.dev
	$(WITH_LIBRARY) library build --fresh $(LIBRARY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/.product
