# The terminal views. Only irstep loads ncurses.

LIBRARY_SOURCES += $(wildcard tui/*.c)
LIBRARIES += ncursesw

.PHONY: pictures-terminal
pictures-terminal: all | needs-test
	$(PYTHON) tests/terminal.py $(BUILD) >$(BUILD)/irstep.txt
	cp $(BUILD)/irstep.txt docs/irstep.txt
	sed -i -e '/^```text$$/,/^```$$/{/^```text$$/r docs/irstep.txt' -e '/^```/!d}' README.md
