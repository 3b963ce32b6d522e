# Checks of the CUDA back end that need NVRTC itself, or a GPU.

KIT := $(BUILD)/gpu-kit
GPU_PROGRAMS ?= 400
GPU_MEGABYTES ?= 256
GPU_PERCENT ?= 85
CORPUS ?= ../shared/corpus

.PHONY: gpu-kit test-gpu test-nvrtc

test golden: $(if $(CUDA_MODULE),$(BUILD)/gpu/translate)

$(BUILD)/gpu/%: $(BUILD)/obj/tests/gpu/%.o $(LIBRARY)
	$(call announce,link   )
	$(LINK) $(filter %.o,$^) $(LIBRARY) $(LIBS) -o $@

$(BUILD)/gpu/routines: $(call objects,$(wildcard tests/unit/trial*.c) codegen/library/layout.c)

test-nvrtc: all $(BUILD)/gpu/translate ## compile every kernel of a corpus for sm_80 and sm_90
	@PYTHONPATH=tests $(PYTHON) tests/gpu/corpus.py --build $(BUILD) $(CORPUS)

gpu-kit: $(BUILD)/bin/irdump ## gather what test-gpu needs on a machine with no network
	rm -rf $(KIT) && mkdir -p $(KIT)/include/cjson $(KIT)/lib
	cp $$(pkg-config --variable=includedir libcjson)/cjson/cJSON.h $(KIT)/include/cjson
	cp -r /usr/include/dlpack $(KIT)/include
	cp -L $$(pkg-config --variable=libdir libcjson)/libcjson.so.1 $(KIT)/lib
	$(PYTHON) tests/differential.py --build $(BUILD) --backend cuda --count $(GPU_PROGRAMS) \
	    --write $(KIT)/programs
	touch $(KIT)/ready

$(KIT)/ready:
	@$(MAKE) gpu-kit

# A build of its own takes cJSON and DLPack from the kit, and leaves out what needs any other package. That
# machine's compiler may have warnings that this one lacks.
BARE := $(BUILD)/bare
BARE_GOALS := $(addprefix $(BARE)/,bin/irrun bin/irbench gpu/bandwidth gpu/routines) \
              $(patsubst $(BUILD)/%,$(BARE)/%,$(CUDA_MODULE) $(CUBLAS_MODULE))
ifdef IS_BARE
LIBRARY_SOURCES := $(filter-out viz/% tui/%,$(LIBRARY_SOURCES))
endif

test-gpu: $(KIT)/ready ## run random programs and a bandwidth benchmark on a GPU
	@$(MAKE) $(BARE_GOALS) BUILD=$(BARE) IS_BARE=1 LLVM_CONFIG= DNNL_VERSION= CHECK_PACKAGES=: \
	    WARNINGS=-Wall INCLUDES='-isystem $(KIT)/include' \
	    LIBS='$(KIT)/lib/libcjson.so.1 -Wl,-rpath,$(abspath $(KIT))/lib -ldl -lm'
	@$(GPU_RUNNER) tests/gpu/run.sh $(BARE) $(KIT) $(GPU_MEGABYTES) $(GPU_PERCENT)
