# Needs Python 3.11 or later, and the network. As root on Linux the lab runs real pods; see docs/lab.md.
#   make demo KEEP=1               leave the demo up to play with
#   make demo LAB=--simulated      options for `python -m lab run`
#   make test REAL_PODS=1          fail, not skip, if the lab cannot run pods
#   make bench ARGS=...            arguments for the benchmarks; the same for chaos and test-frameworks
PYTHON ?= python3
DEMO = .venv-demo/bin
TEST = .venv-test/bin
IN_LAB = $(TEST)/python -m lab run $(LAB) --

.PHONY: demo test lint test-unit test-servers in-lab test-frameworks bench chaos constraints
.NOTPARALLEL:

demo: .venv-demo/ready
	$(DEMO)/python -m lab run $(LAB) -- $(DEMO)/python -m lab.demo $(if $(KEEP),--keep)

test: lint test-unit test-servers

lint: .venv-test/ready
	$(TEST)/ruff check
	$(TEST)/ruff format --check
	$(TEST)/mypy
	$(TEST)/lint-imports

test-unit: .venv-test/ready
	$(TEST)/pytest tests/unit -n 2

# What needs the network is fetched first: the lab has no route out.
test-servers: .venv-test/ready
	$(TEST)/python -m tests.frameworks.install jupyter
	$(TEST)/python -m lab.product_image
	$(IN_LAB) $(MAKE) --no-print-directory in-lab

# The disruptive tests restart the lab's servers or take all of its GPUs, so they come last, one at a time.
in-lab:
ifdef REAL_PODS
	$(TEST)/python -c 'import lab; assert lab.current().mode == "real", "no real pods"'
endif
	$(TEST)/pytest tests/integration -n 3 --dist loadfile
	$(TEST)/pytest tests/cluster -n 2 --dist loadfile
	$(TEST)/pytest tests/disruptive

test-frameworks: .venv-test/ready
	$(TEST)/python -m tests.frameworks.install
	$(IN_LAB) $(TEST)/pytest tests/frameworks $(ARGS)

bench: LAB = --simulated --nodes 0
bench: .venv-test/ready
	$(IN_LAB) $(TEST)/python -m benchmarks $(ARGS)

chaos: .venv-test/ready
	$(IN_LAB) $(TEST)/python -m tests.chaos $(ARGS)

.venv-demo/ready: EXTRA = lab
.venv-test/ready: EXTRA = dev
.venv-demo/ready .venv-test/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "needs Python 3.11: set PYTHON=")'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$(EXTRA)]'
	touch $@

# Pins the newest releases that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .venv-pins
	.venv-pins/bin/pip install --quiet -e '.[dev]'
	.venv-pins/bin/pip freeze --exclude-editable >constraints.txt
	rm -r .venv-pins
