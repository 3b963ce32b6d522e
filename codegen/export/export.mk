# irbuild links each library with this one object: the runtime, the routines and their threads.

ifneq ($(LLVM_MODULE),)
STANDALONE := $(BUILD)/lib/irscope/standalone.o
ONEDNN_SOURCES := $(addprefix codegen/library/,convolution.c onednn.c primitive.c product.c)
STANDALONE_SOURCES := $(wildcard codegen/standalone/*.c) \
    $(filter-out $(ONEDNN_SOURCES),$(wildcard codegen/library/*.c)) \
    $(addprefix codegen/launch/,chains.c cores.c launch_plan.c machine.c mirror.c offload.c replays.c \
                                share.c sizing.c team.c timing.c workspace.c) \
    codegen/loops/method.c $(addprefix ir/,buffer.c diagnostic.c file.c map.c memory.c pages.c)
STANDALONE_MICRO := $(MICRO_PARTS:%=$(BUILD)/obj/standalone/%)

all: $(STANDALONE)

# It goes into other people's programs, and must start on any CPU to say that that is too old.
$(BUILD)/obj/standalone/%.o: override SANITIZE :=
STANDALONE_FLAGS := -g0 -fno-lto -fdata-sections $(if $(filter 256,$(MICRO_WIDTHS)),-march=x86-64)

$(BUILD)/obj/standalone/%.o: %.c Makefile | needs-build
	$(call announce,compile)
	$(COMPILE) $(STANDALONE_FLAGS) -c $< -o $@

$(foreach bits,$(MICRO_WIDTHS),$(eval $(call micro_rule,standalone,$(bits),$(STANDALONE_FLAGS))))

# Its own names are made local, so that a library may be called anything.
$(STANDALONE): $(STANDALONE_SOURCES:%.c=$(BUILD)/obj/standalone/%.o) $(STANDALONE_MICRO)
	$(call announce,link   )
	$(QUIET)$(CC) -r -nostdlib $^ -o $@ && objcopy --localize-hidden $@
endif

$(BUILD)/obj/codegen/export/header.o $(BUILD)/tidy/codegen/export/header.ok: \
    $(BUILD)/embedded/codegen/standalone/types.h.inc
