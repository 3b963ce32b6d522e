# irbuild links each library with one object. For the CPU it has the runtime, the routines and their
# threads. cuda.mk makes those for a GPU.

STANDALONE_SOURCES := $(addprefix codegen/standalone/,cpu.c entry.c image.c inputs.c interface.c outputs.c) \
    $(addprefix codegen/launch/,chains.c cores.c launch_plan.c machine.c mirror.c offload.c replays.c \
                                sizing.c team.c timing.c workspace.c) \
    codegen/loops/method.c $(addprefix ir/,buffer.c diagnostic.c file.c map.c memory.c pages.c)
standalone_objects = $(patsubst %.c,$(BUILD)/obj/standalone/%.o,$(sort $(STANDALONE_SOURCES) $(1)))

# It goes into other people's programs, and must start on any CPU to say that that is too old.
$(BUILD)/obj/standalone/%.o: override SANITIZE :=
STANDALONE_FLAGS := -g0 -fno-lto -fdata-sections $(if $(filter 256,$(MICRO_WIDTHS)),-march=x86-64)

$(BUILD)/obj/standalone/%.o: %.c Makefile | needs-build
	$(call announce,compile)
	$(COMPILE) $(STANDALONE_FLAGS) -c $< -o $@

# Its own names are made local, so that a library may be called anything.
JOIN_STANDALONE = $(QUIET)$(CC) -r -nostdlib $^ -o $@ && objcopy --localize-hidden $@

ifneq ($(LLVM_MODULE),)
STANDALONE := $(BUILD)/lib/irscope/standalone.o
ONEDNN_SOURCES := $(addprefix codegen/library/,convolution.c onednn.c primitive.c product.c)
$(STANDALONE): $(MICRO_PARTS:%=$(BUILD)/obj/standalone/%) \
    $(call standalone_objects,$(wildcard codegen/standalone/*.c) codegen/launch/share.c \
                              $(filter-out $(ONEDNN_SOURCES),$(wildcard codegen/library/*.c)))
	$(call announce,link   )
	$(JOIN_STANDALONE)

all: $(STANDALONE)

$(foreach bits,$(MICRO_WIDTHS),$(eval $(call micro_rule,standalone,$(bits),$(STANDALONE_FLAGS))))
endif

$(BUILD)/obj/codegen/export/gpu_code.o $(BUILD)/tidy/codegen/export/gpu_code.ok: \
    $(BUILD)/embedded/codegen/standalone/gpu/gather.cuh.inc \
    $(addprefix $(BUILD)/embedded/codegen/cuda/,prelude.cuh.inc \
        library/operands.cuh.inc library/kernels.cuh.inc library/tiles.cuh.inc)
$(BUILD)/obj/codegen/export/header.o $(BUILD)/tidy/codegen/export/header.ok: \
    $(BUILD)/embedded/codegen/standalone/types.h.inc
