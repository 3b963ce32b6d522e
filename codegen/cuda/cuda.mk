# The GPU's modules, which are built where the CUDA Toolkit is found.

# `make CUDA_HOME=` builds without them.
ifeq ($(origin CUDA_HOME),undefined)
CUDA_HOME := $(firstword $(wildcard $(CUDA_PATH) /usr/local/cuda /opt/cuda))
endif

ifneq ($(and $(CUDA_HOME),$(wildcard $(CUDA_HOME)/include/nvrtc.h)),)
CUDA_FLAGS := -isystem $(CUDA_HOME)/include
# A run path, unlike an rpath, lets LD_LIBRARY_PATH name other libraries.
CUDA_LINK := -shared -Wl,--gc-sections,--enable-new-dtags,-rpath,$(CUDA_HOME)/lib64 \
             -L$(CUDA_HOME)/lib64
cuda_objects = $(patsubst %.c,$(BUILD)/obj/cuda/%.o,$(1))

$(BUILD)/obj/cuda/%.o: %.c | needs-build
	$(call announce,compile)
	$(COMPILE) $(CUDA_FLAGS) -c $< -o $@

CUDA_MODULE := $(BUILD)/lib/irscope/cuda.so
CUDA_SOURCES := $(wildcard codegen/cuda/driver/*.c) ir/buffer.c ir/diagnostic.c ir/memory.c

all: $(CUDA_MODULE)
$(UNITS): | $(CUDA_MODULE)

# NVRTC opens its builtins by name, which would miss the run path were they not loaded already.
$(CUDA_MODULE): $(call cuda_objects,$(CUDA_SOURCES))
	$(call announce,link   )
	$(LINK) $(CUDA_LINK) $^ -lnvrtc -ldl -Wl,--no-as-needed -lnvrtc-builtins -o $@

-include codegen/cuda/library/library.mk
endif
