# Products, convolutions and attention, in a module that the tools open on demand.

# `make DNNL_VERSION=` builds without the module.
ifeq ($(origin DNNL_VERSION),undefined)
DNNL_VERSION := $(shell echo DNNL_VERSION_MAJOR | \
                        $(CC) $(CPPFLAGS) -include dnnl_version.h -E -P - 2>/dev/null | tail -n 1)
endif

ifneq ($(filter 2 3,$(DNNL_VERSION)),)
DNNL_MODULE := $(BUILD)/lib/irscope/dnnl.so
DNNL_SOURCES := $(wildcard codegen/library/*.c) ir/buffer.c ir/diagnostic.c ir/map.c ir/memory.c

all: $(DNNL_MODULE)
$(UNITS): | $(DNNL_MODULE)

# Without the two maths flags, the softmax is neither vectorised nor fused into multiply-adds.
$(BUILD)/obj/dnnl/%.o: %.c | needs-build
	$(call announce,compile)
	$(COMPILE) -fopenmp -fno-trapping-math -ffp-contract=fast -fPIC -fvisibility=hidden \
	    -ffunction-sections -c $< -o $@

$(DNNL_MODULE): $(patsubst %.c,$(BUILD)/obj/dnnl/%.o,$(DNNL_SOURCES))
	$(call announce,link   )
	$(LINK) -shared -fopenmp -Wl,--gc-sections $^ -ldnnl -o $@
else
.PHONY: skip-dnnl
all: skip-dnnl
skip-dnnl:
	@echo "The oneDNN module is skipped: it needs oneDNN 2 or 3 (libdnnl-dev), which \`make setup\` installs."
endif
