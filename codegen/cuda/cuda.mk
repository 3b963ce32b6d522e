# The GPU's modules, which are built where the CUDA Toolkit is found.

# `make CUDA_HOME=` builds without them.
ifeq ($(origin CUDA_HOME),undefined)
CUDA_HOME := $(firstword $(wildcard $(CUDA_PATH) /usr/local/cuda /opt/cuda))
endif

CUDA_MAJOR := $(if $(and $(CUDA_HOME),$(wildcard $(CUDA_HOME)/include/nvrtc.h)),$(shell sed -n \
    's/^.define CUDA_VERSION  *\([0-9]*\)[0-9]\{3\}.*/\1/p' $(CUDA_HOME)/include/cuda.h 2>/dev/null))

ifneq ($(filter 7 8 9 10 11,$(CUDA_MAJOR)),)
.PHONY: old-toolkit
all: old-toolkit
old-toolkit:
	@echo "The GPU's modules are not built: they need CUDA 12 or later, and $(CUDA_HOME) has CUDA $(CUDA_MAJOR)."
else ifneq ($(CUDA_MAJOR),)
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

# The runtimes of irbuild's libraries. Only the second has routines, and needs NVIDIA's libraries.
STANDALONE_GPU := $(BUILD)/lib/irscope/standalone_cuda.o \
                  $(if $(CUBLAS_MODULE),$(BUILD)/lib/irscope/standalone_cublas.o)

all: $(STANDALONE_GPU)

$(BUILD)/obj/standalone/codegen/cuda/%.o $(BUILD)/obj/standalone/codegen/standalone/gpu/%.o: \
    STANDALONE_FLAGS += $(CUDA_FLAGS)
$(patsubst %.c,$(BUILD)/obj/standalone/%.o,$(wildcard codegen/cuda/library/*.c)): \
    $(addprefix $(BUILD)/embedded/codegen/cuda/,prelude.cuh.inc \
        library/operands.cuh.inc library/kernels.cuh.inc library/tiles.cuh.inc)
$(BUILD)/lib/irscope/standalone_cublas.o: $(call standalone_objects,$(CUBLAS_SOURCES))
$(STANDALONE_GPU): $(call standalone_objects,$(wildcard codegen/standalone/gpu/*.c) \
                                             $(filter-out %/nvrtc.c,$(CUDA_SOURCES)))
	$(call announce,link   )
	$(JOIN_STANDALONE)
endif
