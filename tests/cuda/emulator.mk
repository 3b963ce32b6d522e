# Stand-ins for NVIDIA's libraries. `build/emulator/emulate COMMAND...` runs a command on them.

ASAN_RUNTIME := $(if $(CUDA_FLAGS),$(wildcard $(shell g++ -print-file-name=libasan.so 2>/dev/null)))

ifneq ($(ASAN_RUNTIME),)
EMULATOR := $(BUILD)/emulator
# The kernels are the same however the tools were built, so the sanitized build shares them.
EMULATOR_CACHE ?= $(EMULATOR)/cache
soname = $(EMULATOR)/$(notdir $(firstword $(sort $(wildcard $(CUDA_HOME)/lib64/lib$(1).so.*))))
stand_in = $(patsubst %.c,$(BUILD)/obj/emulator/%.o,$(addprefix tests/cuda/,$(1)) ir/memory.c)
EMULATED_DRIVER := $(EMULATOR)/libcuda.so.1
EMULATED_CUBLAS := $(if $(CUBLAS_MODULE),$(call soname,cublasLt))
EMULATED_GEMM := $(if $(CUBLAS_MODULE),$(call soname,cublas))
EMULATED_CUDNN := $(if $(CUDNN_HEADER),$(EMULATOR)/libcudnn.so.$(shell echo CUDNN_MAJOR | \
                    $(CC) $(CUDA_FLAGS) -include cudnn_version.h -E -P - | tail -n 1))
STAND_INS := $(EMULATED_DRIVER) $(call soname,nvrtc) $(EMULATED_CUBLAS) $(EMULATED_GEMM) $(EMULATED_CUDNN)

# With no weak symbols, the __shared__ arrays of templates are watched too. A kernel gets its
# libraries through the driver, since linking them would take longer than compiling it.
EMULATOR_COMPILE := g++ -std=c++20 -g1 -w -pipe -shared -fPIC -nostdlib -fno-weak -fno-exceptions \
    -fsanitize=address,undefined -fno-sanitize=vptr,null,pointer-overflow -fno-sanitize-recover=all \
    -fno-sanitize-address-use-after-scope -include $(CURDIR)/tests/cuda/language.cuh \
    -Wl,--no-as-needed $(abspath $(EMULATED_DRIVER))
EMULATOR_FLAGS := -DEMULATOR_COMPILE='"$(EMULATOR_COMPILE)"' \
                  -DEMULATOR_CACHE='"$(abspath $(EMULATOR_CACHE))"'

.PHONY: emulator
emulator: all $(EMULATOR)/emulate $(EMULATOR)/mistakes $(BUILD)/gpu/routines $(BUILD)/gpu/in_place
test golden: emulator

# The stand-ins switch stacks and touch poisoned bytes, so they are never sanitized themselves.
$(BUILD)/obj/emulator/%.o $(STAND_INS) $(EMULATOR)/mistakes: override SANITIZE :=
$(BUILD)/obj/emulator/%.o: %.c tests/cuda/emulator.mk | needs-build
	$(call announce,compile)
	$(COMPILE) $(CUDA_FLAGS) $(EMULATOR_FLAGS) -O2 -fvisibility=default -fcf-protection=none -c $< -o $@

$(EMULATED_DRIVER): private KERNEL_LIBS := -Wl,--no-as-needed -lubsan -lgcc_s -lm
$(EMULATED_CUBLAS) $(EMULATED_GEMM) $(EMULATED_CUDNN): private KERNEL_LIBS := -lm
$(EMULATED_DRIVER): $(call stand_in,block.c context.c launch.c memory.c stream.c)
$(call soname,nvrtc): $(call stand_in,nvrtc.c) $(BUILD)/obj/emulator/ir/buffer.o $(EMULATED_DRIVER)
$(EMULATED_CUBLAS): $(call stand_in,cublas.c) $(EMULATED_DRIVER)
$(EMULATED_GEMM): $(call stand_in,gemm.c) $(EMULATED_DRIVER)
$(EMULATED_CUDNN): $(call stand_in,cudnn.c cudnn_graph.c) $(EMULATED_DRIVER)
$(STAND_INS):
	$(call announce,link   )
	$(LINK) -shared -Wl,-soname,$(@F),--default-symver $^ $(KERNEL_LIBS) -o $@

$(EMULATOR)/mistakes: $(call stand_in,mistakes.c) $(STAND_INS)
	$(call announce,link   )
	$(LINK) -Wl,--as-needed $^ -o $@

$(EMULATOR_CACHE)/emptied: tests/cuda/emulator.mk $(wildcard tests/cuda/*.h tests/cuda/*.cuh)
	$(QUIET)rm -rf $(@D) && mkdir -p $(@D) && touch $@

$(EMULATOR)/emulate: tests/cuda/emulate $(STAND_INS) $(EMULATOR_CACHE)/emptied
	$(call announce,write  )
	$(QUIET)sed 's|@ASAN_RUNTIME@|$(ASAN_RUNTIME)|' $< >$@ && chmod +x $@
endif
