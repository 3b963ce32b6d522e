# The copy-on-write layer that `irwhy --try` preloads into the user's program.

SHIELD_MODULE := $(BUILD)/lib/irscope/shield.so
# It lives in other programs, so it takes neither CFLAGS nor the sanitizers. It defines what libc
# declares, and must not believe libc's headers about null pointers. Its dlopen needs -O2.
SHIELD_FLAGS := -O2 -g -fPIC -D_GNU_SOURCE -U_FORTIFY_SOURCE -fno-delete-null-pointer-checks

all: $(SHIELD_MODULE)

$(BUILD)/tidy/cli/shield/%.ok: TIDY_FLAGS += -D_GNU_SOURCE

$(SHIELD_MODULE): $(wildcard cli/shield/*) | needs-build
	$(call announce,link   )
	$(QUIET)$(CC) $(STANDARD) $(WARNINGS) $(SHIELD_FLAGS) -shared $(filter %.c,$^) \
	    -Wl,-Bsymbolic-functions,-z,now,--as-needed -ldl -o $@
