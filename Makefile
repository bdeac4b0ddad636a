# `run`, `test`, `build`, `results` and `bench` use libtorch: the one in LIBTORCH if that is set, or else one fetched into .libtorch.
# `install` puts the program in PREFIX/bin, and fetches libtorch into PREFIX too, so that it outlives this folder.

PREFIX ?= $(HOME)/.local
LIBTORCH ?= $(if $(filter install,$(MAKECMDGOALS)),$(abspath $(PREFIX))/lib/odegym/libtorch,$(CURDIR)/.libtorch)
export LIBTORCH
CARGO_FLAGS := --release --locked --features libtorch
# `build.rs` links only the root package to libtorch's folder. The other crates' tests are told where it is.
FIND_LIBTORCH := target.'cfg(unix)'.runner = ['env', 'LD_LIBRARY_PATH=$(LIBTORCH)/lib', 'DYLD_LIBRARY_PATH=$(LIBTORCH)/lib']
# The Python tests run in this virtual environment. `peers` also has PyTorch, for those that need Stable-Baselines3.
VENV ?= python
PYTHON_SOURCES := benches examples python

.PHONY: run build install test test-python lint results bench libtorch notices

run: build
	target/release/odegym run compare

build: libtorch
	cargo build $(CARGO_FLAGS)

install: libtorch
	$(if $(filter $(CURDIR)/%,$(abspath $(LIBTORCH))),$(error $(LIBTORCH) is inside this folder; give a LIBTORCH or PREFIX outside it))
	cargo install --path . --locked --features libtorch --root "$(PREFIX)"
	mkdir -p "$(PREFIX)/share/doc/odegym"
	cp LICENSE-APACHE LICENSE-MIT THIRD-PARTY-NOTICES.txt "$(PREFIX)/share/doc/odegym"

test: libtorch
	cargo test --workspace $(CARGO_FLAGS) --config "$(FIND_LIBTORCH)"
	rm -rf target/tmp/own-agent
	target/release/examples/builder && target/release/examples/black_box && target/release/examples/own_agent target/tmp/own-agent

# After `cargo test --workspace --release`, the wheel needs only PyO3 and its own crate compiled.
test-python: .venv/$(VENV)/installed
	$(call install_wheel,$(VENV),--features module --features after-tests)
	.venv/$(VENV)/bin/pytest -rs

install_wheel = PATH="$(CURDIR)/.venv/$(1)/bin:$$PATH" MATURIN_PEP517_ARGS="$(2)" \
	.venv/$(1)/bin/pip install --quiet --no-build-isolation --no-deps --force-reinstall .

# `doc-only` spares clippy the compilation of tch's C++.
lint: .venv/lint/installed
	cargo fmt --all --check
	rustfmt --edition 2024 --check fuzz/parser.rs
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo clippy --workspace --all-targets --locked --features libtorch,torch-sys/doc-only,odegym-python/module -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps --lib --locked
	.venv/lint/bin/ruff format --check $(PYTHON_SOURCES)
	.venv/lint/bin/ruff check $(PYTHON_SOURCES)
	.venv/lint/bin/mypy
	.venv/lint/bin/mypy --no-site-packages benches

# After a change to Cargo.lock. It needs `cargo install --locked --features cli cargo-about`.
notices:
	cargo fetch --locked
	cargo about generate --workspace --all-features --frozen --fail --config scripts/notices/about.toml \
		--output-file THIRD-PARTY-NOTICES.txt scripts/notices/notices.hbs

results: build
	scripts/results target/release/odegym

bench: libtorch .venv/peers/installed
	cargo build --release --locked
	cp target/release/odegym target/release/odegym-plain
	cargo build $(CARGO_FLAGS) --bins --bench jobs
	.venv/peers/bin/python benches/compare.py "$$(ls -t target/release/deps/jobs-* | grep -v '\.d$$' | head -1)" results/speed.md
	.venv/peers/bin/python benches/command_line.py target/release/odegym-plain target/release/odegym >> results/speed.md
	$(call install_wheel,peers)
	.venv/peers/bin/python benches/python.py >> results/speed.md
	.venv/peers/bin/python benches/runner.py target/release/odegym-plain >> results/speed.md

.venv/peers/installed: benches/python-requirements.txt

.venv/%/installed: benches/%-requirements.txt
	python3 -m venv .venv/$*
	.venv/$*/bin/pip install --quiet --requirement $<
	touch $@

libtorch:
ifeq ($(origin LIBTORCH),file)
	@scripts/fetch-libtorch "$(LIBTORCH)"
endif
