# Installing, and the tarball, Debian package and wheel.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*define IRSCOPE_VERSION "\(.*\)"/\1/p' cli/command.h)
MODULES := $(LLVM_MODULE) $(DNNL_MODULE) $(CUDA_MODULE) $(CUBLAS_MODULE) $(SHIELD_MODULE) \
           $(PYTHON_MODULE) $(STANDALONE) $(STANDALONE_GPU)

.PHONY: install uninstall dist deb wheel

# Through the environment, a folder's name needs no quoting. Not every shell expands PREFIX=~/x.
install uninstall: export INSTALL_ROOT = $(patsubst ~/%,$(HOME)/%,$(DESTDIR)$(PREFIX))

install: all ## install under PREFIX (/usr/local), staged in DESTDIR if that is set
	$(QUIET)packaging/install.sh install "$$INSTALL_ROOT" $(TOOLS) $(MODULES) $(SHARED)

uninstall: ## remove what install put there
	$(QUIET)packaging/install.sh uninstall "$$INSTALL_ROOT" $(TOOLS)

dist: ## pack the last commit's sources into build/irscope-VERSION.tar.gz
	@test -e .git || { echo "make dist needs a git checkout." >&2; exit 1; }
	@git diff --quiet HEAD || echo "note: changes that are not committed are left out" >&2
	@mkdir -p $(BUILD)
	git archive --prefix=irscope-$(VERSION)/ -o $(BUILD)/irscope-$(VERSION).tar.gz HEAD

deb: all | needs-deb ## make a Debian package in build
	$(QUIET)packaging/deb.sh $(BUILD) $(VERSION) $(TOOLS) $(MODULES) $(SHARED)

# The shared LLVM has every target and needs Z3. This has what the linker finds the module to use.
WHOLE_LLVM_MODULE := $(if $(LLVM_MODULE),$(BUILD)/static/llvm.so)
# LLVM's packages bring libzstd, but not the link by which -lzstd finds it.
LLVM_ARCHIVES = $(patsubst -lzstd,-l:libzstd.so.1,\
                  $(shell $(LLVM_CONFIG) --link-static --ldflags --libs --system-libs native orcjit passes))

$(WHOLE_LLVM_MODULE): $(LLVM_SOURCES:%.c=$(BUILD)/obj/module/%.o)
	$(call announce,link   )
	$(LINK) -shared -fopenmp -s -Wl,--gc-sections,--build-id,--exclude-libs,ALL,--as-needed,-z,defs $^ \
	    $(LLVM_ARCHIVES) -lstdc++ -o $@

# The GPU's modules would bring the CUDA Toolkit with them.
WHEEL_MODULES = $(filter-out $(LLVM_MODULE) $(CUDA_MODULE) $(CUBLAS_MODULE) $(STANDALONE_GPU),$(MODULES)) \
                $(WHOLE_LLVM_MODULE)

wheel: all $(WHOLE_LLVM_MODULE) | needs-wheel ## make a wheel for pip in build, with the libraries that it needs
	$(QUIET)rm -rf $(BUILD)/wheel $(BUILD)/irscope-*.whl
	$(QUIET)packaging/install.sh install $(BUILD)/wheel/tree $(TOOLS) $(WHEEL_MODULES) $(SHARED)
	$(QUIET)$(PYTHON) -m venv $(BUILD)/wheel/venv
	$(QUIET)IRSCOPE_TREE=$(BUILD)/wheel/tree $(BUILD)/wheel/venv/bin/pip wheel --quiet --no-deps -w $(BUILD) .
	@ls $(BUILD)/irscope-*.whl
