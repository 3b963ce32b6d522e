# Products, convolutions and attention on a GPU, in a module that the tools open on demand.

ifneq ($(wildcard $(CUDA_HOME)/include/cublasLt.h),)
# `make CUDNN_HEADER=` builds without cuDNN.
CUDNN_HEADER ?= $(firstword $(wildcard $(addsuffix /cudnn.h,\
                                       $(CUDA_HOME)/include /usr/include /usr/include/*-linux-gnu)))
CUBLAS_MODULE := $(BUILD)/lib/irscope/cublas.so
CUBLAS_SOURCES := $(filter-out $(if $(CUDNN_HEADER),%/no_cudnn.c,$(wildcard codegen/cuda/library/cudnn*.c)),\
                               $(wildcard codegen/cuda/library/*.c)) \
                  codegen/library/cache.c codegen/library/layout.c \
                  ir/buffer.c ir/diagnostic.c ir/map.c ir/memory.c

all: $(CUBLAS_MODULE)

$(foreach source,$(wildcard codegen/cuda/library/*.c),$(call cuda_objects,$(source)) $(BUILD)/tidy/$(source:.c=.ok)): \
    $(addprefix $(BUILD)/embedded/codegen/cuda/,prelude.cuh.inc \
        library/operands.cuh.inc library/kernels.cuh.inc library/tiles.cuh.inc)

$(CUBLAS_MODULE): $(call cuda_objects,$(CUBLAS_SOURCES))
	$(call announce,link   )
	$(if $(CUDNN_HEADER),,@echo "cuDNN is not found, so convolutions on a GPU will be slow.")
	$(LINK) $(CUDA_LINK) $^ -lcublasLt $(if $(CUDNN_HEADER),-lcudnn) -o $@
endif
