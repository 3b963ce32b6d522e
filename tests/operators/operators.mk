# The program through which tests/operator_table.py reads the operator table.

test golden: $(BUILD)/operators/rows

$(BUILD)/operators/rows: $(BUILD)/obj/tests/operators/rows.o $(LIBRARY)
	$(call announce,link   )
	$(LINK) $^ $(LIBS) -o $@
