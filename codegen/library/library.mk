# Products, convolutions and attention, in a module that the tools open on demand.

MICRO_WIDTHS := 128 $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),256 512)
MICRO_FLAGS_256 := -march=x86-64-v3
MICRO_FLAGS_512 := -march=x86-64-v4
MICRO_PARTS := $(foreach bits,$(MICRO_WIDTHS),\
                 $(patsubst codegen/library/micro/%.c,micro_$(bits)/%.o,$(wildcard codegen/library/micro/*.c)))

# The rule for the objects of one folder and width, with more flags.
define micro_rule
$(BUILD)/obj/$(1)/micro_$(2)/%.o: codegen/library/micro/%.c | needs-build
	$$(call announce,compile)
	$$(COMPILE) $(3) $$(MICRO_FLAGS_$(2)) -DVECTOR_BITS=$(2) -ffp-contract=fast -c $$< -o $$@
endef

# `make DNNL_VERSION=` builds without the module.
ifeq ($(origin DNNL_VERSION),undefined)
DNNL_VERSION := $(shell echo DNNL_VERSION_MAJOR | \
                        $(CC) $(CPPFLAGS) -include dnnl_version.h -E -P - 2>/dev/null | tail -n 1)
endif

ifneq ($(filter 2 3,$(DNNL_VERSION)),)
DNNL_MODULE := $(BUILD)/lib/irscope/dnnl.so
DNNL_SOURCES := $(wildcard codegen/library/*.c) codegen/launch/threads_openmp.c \
                ir/buffer.c ir/diagnostic.c ir/map.c ir/memory.c ir/pages.c
MICRO_OBJECTS := $(MICRO_PARTS:%=$(BUILD)/obj/dnnl/%)
DNNL_FLAGS := -fopenmp

all: $(DNNL_MODULE)
$(UNITS): | $(DNNL_MODULE)

$(BUILD)/obj/dnnl/%.o: %.c | needs-build
	$(call announce,compile)
	$(COMPILE) $(DNNL_FLAGS) -c $< -o $@

$(foreach bits,$(MICRO_WIDTHS),$(eval $(call micro_rule,dnnl,$(bits))))

$(DNNL_MODULE): $(patsubst %.c,$(BUILD)/obj/dnnl/%.o,$(DNNL_SOURCES)) $(MICRO_OBJECTS)
	$(call announce,link   )
	$(LINK) -shared -fopenmp -Wl,--gc-sections $^ -ldnnl -lm -o $@
else
.PHONY: skip-dnnl
all: skip-dnnl
skip-dnnl:
	@echo "The oneDNN module is skipped: it needs oneDNN 2 or 3 (libdnnl-dev), which \`make setup\` installs."
endif

include codegen/export/export.mk
