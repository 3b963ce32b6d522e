#include "tui/terminal.h"

#include <curses.h>
#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

#include "ir/columns.h"

/* An ink's colour pair has the ink's own number. */
static const struct {
    short color;
    attr_t attributes;
} inks[INK_COUNT] = {
    [INK_PLAIN] = {-1},
    [INK_BOLD] = {-1, A_BOLD},
    [INK_DIM] = {-1, A_DIM},
    [INK_ADDED] = {COLOR_GREEN},
    [INK_REMOVED] = {COLOR_RED},
    [INK_REGROUPED] = {COLOR_MAGENTA},
    [INK_CHANGED] = {COLOR_YELLOW},
    [INK_VALUE] = {COLOR_CYAN},
    [INK_OPERATOR] = {-1, A_BOLD},
    [INK_LITERAL] = {COLOR_YELLOW},
};

static void restore(void)
{
    if (!isendwin())
        endwin();
}

static void restore_and_die(int number)
{
    restore();
    raise(number);
}

/* ncurses sees to suspending and resizing by itself. */
static void restore_on_every_exit(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGABRT, SIGSEGV, SIGBUS,
                                SIGFPE, SIGILL, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
    struct sigaction action = {.sa_handler = restore_and_die, .sa_flags = SA_RESETHAND};
    sigfillset(&action.sa_mask);
    for (int i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction old;
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
    }
    atexit(restore);
}

bool terminal_find(Terminal *terminal, Diagnostic *diagnostic)
{
    *terminal = (Terminal){0};
    if (isatty(STDOUT_FILENO))
        terminal->keyboard = fopen("/dev/tty", "r");
    return terminal->keyboard ||
           diagnose(diagnostic, "there is no terminal; irdump and irviz write to files and pipes");
}

bool terminal_take(Terminal *terminal, bool colored, Diagnostic *diagnostic)
{
    setlocale(LC_CTYPE, ""); /* no more, since numbers must print the same everywhere */
    restore_on_every_exit();
    terminal->screen = newterm(NULL, stdout, terminal->keyboard);
    if (!terminal->screen || !tigetstr("cup")) {
        const char *name = getenv("TERM");
        return diagnose(diagnostic, "cannot draw on a terminal of type '%s'; try TERM=xterm",
                        name ? name : "");
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    set_escdelay(25);
    mousemask(BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);
    if (colored && has_colors() && start_color() == OK && use_default_colors() == OK) {
        for (int ink = 1; ink < INK_COUNT; ink++)
            init_pair((short)ink, inks[ink].color, -1);
    }
    return true;
}

void terminal_close(Terminal *terminal)
{
    if (terminal->screen) {
        restore();
        delscreen(terminal->screen);
    }
    if (terminal->keyboard)
        fclose(terminal->keyboard);
    *terminal = (Terminal){0};
}

Key terminal_read_key(void)
{
    for (;;) {
        wint_t code = 0;
        errno = 0;
        int kind = get_wch(&code);
        if (kind == OK)
            return code == 127 || code == '\b' ? -KEY_BACKSPACE : (Key)code;
        if (kind == ERR) {
            if (errno != EINTR && errno != EILSEQ)
                return KEY_HANGUP;
            continue;
        }
        if (code != KEY_MOUSE)
            return code == KEY_ENTER ? '\n' : -(Key)code;
        MEVENT event;
        if (getmouse(&event) == OK && (event.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED)))
            return event.bstate & BUTTON4_PRESSED ? -KEY_SR : -KEY_SF;
    }
}

Area terminal_clear(void)
{
    erase();
    return (Area){0, 0, LINES, COLS};
}

Pen pen_at(Area area, int line, bool reversed)
{
    return (Pen){{area.top + line, area.left, 1, area.width}, 0, reversed};
}

static void choose_ink(const Pen *pen, Ink ink)
{
    if (pen->reversed)
        attr_set(A_REVERSE | (inks[ink].attributes & A_BOLD), 0, NULL);
    else
        attr_set(inks[ink].attributes, COLOR_PAIRS > 0 && inks[ink].color >= 0 ? ink : 0, NULL);
}

static void put_character(Pen *pen, wchar_t character)
{
    character = character == '\t' ? L' ' : iswprint(character) ? character : L'?';
    int width = columns_of(character);
    if (pen->column >= (width == 0) && pen->column + width <= pen->area.width)
        mvaddnwstr(pen->area.top, pen->area.left + pen->column, &character, 1);
    pen->column += width;
}

void pen_write(Pen *pen, Ink ink, const char *text, size_t length)
{
    Buffer shown = {0};
    buffer_printable(&shown, text, length);
    choose_ink(pen, ink);
    for (size_t at = 0; at < shown.length && pen->column <= pen->area.width;) {
        wchar_t character = 0;
        size_t taken = mbrtowc(&character, shown.data + at, shown.length - at, &(mbstate_t){0});
        bool is_valid = taken > 0 && taken <= shown.length - at;
        put_character(pen, is_valid ? character : L'?');
        at += is_valid ? taken : 1;
    }
    buffer_free(&shown);
}

void pen_printf(Pen *pen, Ink ink, const char *format, ...)
{
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    pen_write(pen, ink, buffer_text(&text), text.length);
    buffer_free(&text);
}

void pen_finish(Pen *pen)
{
    choose_ink(pen, INK_DIM);
    if (pen->column > pen->area.width) {
        pen->column = pen->area.width - 1;
        put_character(pen, L'>');
    }
    pen->column = MAX(pen->column, 0);
    while (pen->reversed && pen->column < pen->area.width)
        put_character(pen, L' ');
}

Area area_after_rule(Area area)
{
    attr_set(A_DIM, 0, NULL);
    mvvline_set(area.top, area.left, WACS_VLINE, area.height);
    return (Area){area.top, area.left + 1, area.height, area.width - 1};
}
