# Formatting and static checks. clang-tidy looks again only at the files that changed.

SOURCE_FOLDERS := $(wildcard ir analysis codegen viz tui cli tests)
C_FILES := $(shell find $(SOURCE_FOLDERS) -name '*.[ch]')
UNREADABLE := $(if $(CUDA_FLAGS),,codegen/cuda/driver/% codegen/cuda/library/% tests/cuda/% \
                                 codegen/standalone/gpu/% tests/gpu/cublas.c tests/gpu/in_place.c) \
              $(if $(CUDNN_HEADER),,%/cudnn.c) $(if $(PYTHON_MODULE),,cli/python/%)
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter-out $(UNREADABLE),$(filter %.c,$(C_FILES))))
TIDY_FLAGS = $(STANDARD) $(INCLUDES) $(LLVM_FLAGS) $(CUDA_FLAGS) $(EMULATOR_FLAGS)
VENV := $(BUILD)/venv

.PHONY: coverage lint lint-format lint-layout lint-tidy lint-python format

lint: ## check C with clang-format and clang-tidy, its layout, and Python with ruff and mypy
	@$(MAKE) --keep-going --output-sync $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) \
	    lint-format lint-layout lint-python lint-tidy

lint-format: | needs-lint
	@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

lint-layout:
	@$(PYTHON) tests/layout.py $(SOURCE_FOLDERS)

lint-tidy: $(TIDY_STAMPS)

lint-python: $(VENV)/ready
	$(VENV)/bin/ruff format --check --quiet
	$(VENV)/bin/ruff check --quiet
	$(VENV)/bin/mypy

coverage: ## print how many lines of ir/ and analysis/ the tests run, built in build/coverage
	@find $(BUILD)/coverage -name '*.gcda' -delete 2>/dev/null || :
	@$(MAKE) test BUILD=$(BUILD)/coverage CFLAGS='-O0 --coverage' LDFLAGS=--coverage CUDA_HOME=
	@for folder in ir analysis; do \
	    gcov --no-output $$(find $(BUILD)/coverage/obj/$$folder -name '*.o') 2>/dev/null | \
	        tail -n 1 | sed "s,^,$$folder/ ,"; done

format: $(VENV)/ready ## format the C and Python sources in place
	@$(CLANG_FORMAT) -i $(C_FILES)
	@$(VENV)/bin/ruff format --quiet

$(BUILD)/tidy/%.ok: %.c .clang-tidy | needs-lint
	$(call announce,tidy   )
	$(QUIET)$(CLANG_TIDY) --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	@$(CC) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $< && touch $@

$(VENV)/ready: tests/requirements-lint.txt | needs-lint
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@
