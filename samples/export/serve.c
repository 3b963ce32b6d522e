/* Runs the library of block.fx, on as many rows as the command line says:
 *
 *     irbuild samples/export/block.fx -o libblock.so
 *     cc samples/export/serve.c -I. -L. -lblock -Wl,-rpath,'$ORIGIN' -o serve && ./serve 3 */
#include <stdio.h>
#include <stdlib.h>

#include "block.h"

enum { WIDTH = 1024, MOST_ROWS = 100 };

int main(int count, char **words)
{
    static float x[MOST_ROWS][WIDTH], bias[WIDTH];
    long rows = count > 1 ? strtol(words[1], NULL, 10) : 1;
    if (rows > MOST_ROWS) {
        fprintf(stderr, "this program has room for %d rows\n", MOST_ROWS);
        return 1;
    }
    for (int row = 0; row < rows; row++)
        x[row][0] = (float)row;

    IrscopeArray inputs[block_INPUTS] = {{x, IRSCOPE_F32, 2, {rows, WIDTH}},
                                         {bias, IRSCOPE_F32, 1, {WIDTH}}};
    IrscopeArray outputs[block_OUTPUTS];
    block_model *model;
    IrscopeStatus status = block_open(&model, 0);
    if (status == IRSCOPE_OK)
        status = block_run(model, inputs, block_INPUTS, outputs, block_OUTPUTS);

    if (status == IRSCOPE_OK) {
        const float *y = (const float *)outputs[0].data;
        for (int64_t row = 0; row < outputs[0].sizes[0]; row++)
            printf("%.4f\n", y[row * WIDTH]);
    } else {
        fprintf(stderr, "error %d: %s\n", status, block_error());
    }
    block_close(model);
    return status != IRSCOPE_OK;
}
