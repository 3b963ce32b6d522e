# The fuzz targets make two programs: one with libFuzzer's main, and one that only replays files.

CLANG ?= clang-14
FUZZ_TARGETS := $(filter-out %/replay.c %/mutator.c,$(wildcard tests/fuzz/*.c))

.PHONY: fuzz needs-fuzz

test: $(BUILD)/tests/replay

$(BUILD)/tests/replay: $(call objects,$(FUZZ_TARGETS) tests/fuzz/replay.c) $(LIBRARY)
	$(call announce,link   )
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/fuzzer: $(call objects,$(FUZZ_TARGETS) tests/fuzz/mutator.c) $(LIBRARY)
	$(call announce,link   )
	$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

fuzz: | needs-fuzz ## run each fuzz target, or ONLY=NAME, for SECONDS=N; built in build/fuzz
	@$(MAKE) $(BUILD)/fuzz/fuzzer BUILD=$(BUILD)/fuzz CC=$(CLANG) CFLAGS='-O1 -gline-tables-only' \
	    SANITIZE='$(SANITIZERS) -fsanitize=fuzzer-no-link'
	@$(PYTHON) tests/fuzzing.py --build $(BUILD)/fuzz $(if $(SECONDS),--seconds $(SECONDS)) $(ONLY)
