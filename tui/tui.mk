# The terminal views. Only irstep loads ncurses.

LIBRARY_SOURCES += $(wildcard tui/*.c)
LIBRARIES += ncursesw
