/* translate ARCHITECTURE: does to the CUDA C on standard input what `irdump --stage ptx` does. */
#include "codegen/cuda/ptx.h"

int main(int count, char **arguments)
{
    if (count != 2) {
        fputs("usage: translate ARCHITECTURE <SOURCE\n", stderr);
        return 2;
    }
    StageView view = {0};
    Diagnostic diagnostic = {0};
    for (int character; (character = getchar()) != EOF;) {
        buffer_putc(&view.text, (char)character);
        if (character == '\n')
            vec_push(&view.line_nodes, 0);
    }
    Buffer report = {0};
    bool is_done = ptx_translate(&view, arguments[1], &report, &diagnostic);
    fputs(is_done ? buffer_text(&view.text) : diagnostic.message, is_done ? stdout : stderr);
    buffer_free(&report);
    stage_view_free(&view);
    return !is_done;
}
