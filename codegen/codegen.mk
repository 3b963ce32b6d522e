# Code generation. What needs LLVM or OpenMP goes into a module, which the tools open on demand.

OPENMP_SOURCES := $(addprefix codegen/launch/,pool.c share.c threads_openmp.c)
CODEGEN_FOLDERS := export launch loops lower modules public reference runtime stages tuning
LIBRARY_SOURCES += $(filter-out $(OPENMP_SOURCES),$(wildcard $(CODEGEN_FOLDERS:%=codegen/%/*.c)))
LIBRARY_SOURCES += $(addprefix codegen/standalone/,cpu.c image.c interface.c)
LIBRARY_SOURCES += $(addprefix codegen/cuda/,demand.c demand_routine.c \
                                               expression.c grid.c listing.c ptx.c source.c statement.c)

$(BUILD)/obj/codegen/cuda/source.o $(BUILD)/tidy/codegen/cuda/source.ok: \
    $(BUILD)/embedded/codegen/cuda/prelude.cuh.inc

# It exports what codegen/irscope.h declares, from the objects that are named.
SHARED := $(BUILD)/lib/libirscope.so

all: $(SHARED) $(BUILD)/include/irscope.h

$(BUILD)/include/irscope.h: codegen/irscope.h
	$(QUIET)mkdir -p $(@D) && cp $< $@

$(SHARED): $(call objects,codegen/launch/model.c $(wildcard codegen/public/*.c)) $(LIBRARY)
	$(call announce,link   )
	$(LINK) -shared -Wl,-soname,$(@F).0,--gc-sections,--exclude-libs,ALL $^ $(LIBS) -o $@.0
	$(QUIET)ln -sf $(@F).0 $@

# `make LLVM_CONFIG=` builds without the module.
ifeq ($(origin LLVM_CONFIG),undefined)
LLVM_CONFIG := $(firstword $(foreach name,$(addprefix llvm-config-,19 22 21 20 18 17 16) llvm-config,\
                                     $(wildcard $(addsuffix /$(name),$(subst :, ,$(PATH))))))
endif
LLVM_INCLUDE := $(if $(LLVM_CONFIG),$(shell [ $$($(LLVM_CONFIG) --version | cut -d. -f1) -ge 16 ] \
                                            && $(LLVM_CONFIG) --includedir))

ifneq ($(wildcard $(LLVM_INCLUDE)/llvm-c/LLJIT.h),)
LLVM_MODULE := $(BUILD)/lib/irscope/llvm.so
LLVM_FLAGS := -isystem $(LLVM_INCLUDE) -fopenmp
# Where the library really is: the links in --libdir belong to the package of its headers.
LLVM_RUN_PATH = $(dir $(realpath $(firstword $(shell $(LLVM_CONFIG) --libfiles))))
# It has its own copy of the few helpers that it uses, and the linker drops the rest of their files.
LLVM_SOURCES := $(wildcard codegen/llvm/*.c) $(OPENMP_SOURCES) \
                codegen/modules/cache_folder.c ir/map.c \
                ir/buffer.c ir/diagnostic.c ir/dtype.c ir/element.c ir/formula.c ir/memory.c

all: $(LLVM_MODULE)
$(UNITS): | $(LLVM_MODULE)

$(BUILD)/obj/module/%.o: %.c Makefile | needs-build
	$(call announce,compile)
	$(COMPILE) $(LLVM_FLAGS) -c $< -o $@

# Under the sanitizers it drops less, and what that calls comes from the archive.
$(LLVM_MODULE): $(patsubst %.c,$(BUILD)/obj/module/%.o,$(LLVM_SOURCES)) $(if $(SANITIZE),$(LIBRARY))
	$(call announce,link   )
	$(LINK) -shared -fopenmp -Wl,--gc-sections,--build-id $^ $(shell $(LLVM_CONFIG) --ldflags --libs) \
	    -Wl,-rpath,$(LLVM_RUN_PATH) -o $@
else
all:
	@echo "The LLVM module is skipped: it needs LLVM 16 or later (llvm-19-dev), which \`make setup\` installs."
endif
