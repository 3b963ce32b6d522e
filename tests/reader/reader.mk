# irwhy with one more kind of input: one more file, and one more row of readers.def.

EXTENDED := $(BUILD)/obj/tests/reader

test golden: $(BUILD)/tests/irwhy_extended

$(EXTENDED)/analysis/logs/readers.def: analysis/logs/readers.def
	@mkdir -p $(@D) && { cat $<; echo 'X(slow_steps_reader)'; } >$@

$(EXTENDED)/log.o: analysis/logs/log.c $(EXTENDED)/analysis/logs/readers.def
	$(call announce,compile)
	$(COMPILE) -iquote $(EXTENDED) -c $< -o $@

$(BUILD)/tests/irwhy_extended: $(call objects,cli/tools/irwhy.c tests/reader/slow_steps.c) $(EXTENDED)/log.o $(LIBRARY)
	$(call announce,link   )
	$(LINK) $^ $(LIBS) -o $@
