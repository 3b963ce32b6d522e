# Checks of the CUDA back end that need NVRTC itself, or a GPU.

KIT := $(BUILD)/gpu-kit
GPU_PROGRAMS ?= 400
CORPUS ?= ../shared/corpus
KIT_SUITES := $(wildcard $(addprefix $(CORPUS)/,ops run zoo train edges))

# docs/cuda.md describes these.
GPU_PARTS ?= programs routines streams suites libraries bandwidth products kernels networks training
test-gpu: export GPU_JOBS ?= 8
test-gpu: export GPU_CASES ?= */*
test-gpu: export GPU_LIBRARIES ?= run/*
test-gpu: export GPU_MEGABYTES ?= 256
test-gpu: export GPU_PERCENT ?= 90
test-gpu: export GPU_SIZE ?= full
test-gpu: export GPU_WORKLOADS ?= *
test-gpu: export GPU_ROUNDS ?= 3
test-gpu: export TORCH_PYTHON ?= python3

.PHONY: gpu-kit test-gpu test-nvrtc test-emulated

test golden: $(if $(CUDA_MODULE),$(BUILD)/gpu/translate)

$(BUILD)/gpu/%: $(BUILD)/obj/tests/gpu/%.o $(LIBRARY)
	$(call announce,link   )
	$(LINK) $(filter %.o,$^) $(LIBRARY) $(LIBS) -o $@

$(BUILD)/gpu/routines: $(call objects,$(wildcard tests/unit/trial*.c) codegen/library/layout.c)

$(BUILD)/obj/tests/gpu/in_place.o: override CPPFLAGS += $(CUDA_FLAGS)

$(BUILD)/gpu/cublas: $(call cuda_objects,tests/gpu/cublas.c) $(LIBRARY)
	$(call announce,link   )
	$(LINK) $(filter-out -shared,$(CUDA_LINK)) $^ $(LIBS) -lcublas -o $@

test-nvrtc: all $(BUILD)/gpu/translate ## compile a sample of a corpus's kernels under NVRTC, or with FULL=1 all
	@PYTHONPATH=tests $(PYTHON) tests/gpu/corpus.py --build $(BUILD) $(if $(FULL),--full) $(CORPUS)

test-emulated: emulator ## run a corpus's cases, or those of SUITES='zoo train', on the emulator of a GPU
	@PYTHONPATH=tests $(PYTHON) tests/gpu/emulated_corpus.py --build $(BUILD) \
	    $(if $(DEVICE),--device $(DEVICE)) $(CORPUS) $(SUITES)

gpu-kit: $(BUILD)/bin/irdump ## gather what test-gpu needs on a machine with no network
	rm -rf $(KIT) && mkdir -p $(KIT)/include/cjson $(KIT)/lib
	cp $$(pkg-config --variable=includedir libcjson)/cjson/cJSON.h $(KIT)/include/cjson
	cp -r /usr/include/dlpack $(KIT)/include
	cp $$(pkg-config --variable=includedir libutf8proc)/utf8proc.h $(KIT)/include
	for name in libcjson libutf8proc; do \
	    file=$$(pkg-config --variable=libdir $$name)/$$name.so; \
	    cp -L $$file $(KIT)/lib/$$(objdump -p $$file | sed -n 's/ *SONAME *//p') || exit; \
	done
	$(PYTHON) tests/differential.py --build $(BUILD) --backend cuda --count $(GPU_PROGRAMS) \
	    --write $(KIT)/programs
	$(PYTHON) -B tests/gpu/timed_graphs.py $(KIT)/workloads
	$(if $(KIT_SUITES),mkdir $(KIT)/suites && cp -rL $(KIT_SUITES) $(KIT)/suites && chmod -R u+w $(KIT))
	touch $(KIT)/ready

$(KIT)/ready:
	@$(MAKE) gpu-kit

# A build of its own takes cJSON, utf8proc and DLPack from the kit, and leaves out what needs any other
# package. That machine's compiler may have warnings that this one lacks.
BARE := $(BUILD)/bare
BARE_GOALS := $(addprefix $(BARE)/,bin/irrun bin/irbench gpu/bandwidth gpu/cublas gpu/in_place gpu/routines) \
              $(patsubst $(BUILD)/%,$(BARE)/%,$(CUDA_MODULE) $(CUBLAS_MODULE) $(STANDALONE_GPU))
ifdef IS_BARE
LIBRARY_SOURCES := $(filter-out viz/% tui/%,$(LIBRARY_SOURCES))
endif

test-gpu: $(KIT)/ready ## check and time the CUDA back end on a GPU
	@$(MAKE) $(BARE_GOALS) BUILD=$(BARE) IS_BARE=1 LLVM_CONFIG= DNNL_VERSION= CHECK_PACKAGES=: \
	    WARNINGS=-Wall INCLUDES='-isystem $(KIT)/include' \
	    LIBS='$(KIT)/lib/*.so.* -Wl,-rpath,$(abspath $(KIT))/lib -ldl -lm'
	@$(GPU_RUNNER) tests/gpu/run.sh $(BARE) $(KIT) $(GPU_PARTS)
