#include "analysis/eval/equation.h"

#include <ctype.h>

/* Reads the labels of one term, whose ellipsis covers `covered` dimensions. */
static int read_term(const char **at, int covered, int *labels)
{
    int count = 0;
    for (; **at && **at != ',' && **at != '-'; ++*at) {
        unsigned char letter = (unsigned char)**at;
        bool dots = strncmp(*at, "...", 3) == 0;
        for (int i = dots ? covered : letter < ELLIPSIS && isalpha(letter); i > 0; i--) {
            if (count == RANK_LIMIT)
                return -1;
            labels[count++] = dots ? ELLIPSIS + i - 1 : letter;
        }
        *at += dots ? 2 : 0;
    }
    return count;
}

bool equation_read_operand(Equation *equation, int rank, int labels[RANK_LIMIT])
{
    const char *probe = equation->at;
    int letters = read_term(&probe, 0, labels);
    if (letters < 0 || read_term(&equation->at, rank - letters, labels) != rank)
        return false;
    equation->at += *equation->at == ',';
    equation->ellipsis_rank = MAX(equation->ellipsis_rank, rank - letters);
    for (int d = 0; d < rank; d++)
        equation->uses[labels[d]]++;
    return true;
}

int equation_read_result(Equation *equation, int labels[RANK_LIMIT])
{
    int rank = 0;
    if (strncmp(equation->at, "->", 2) == 0) {
        equation->at += 2;
        rank = read_term(&equation->at, equation->ellipsis_rank, labels);
    } else {
        for (int i = equation->ellipsis_rank; i > 0; i--)
            labels[rank++] = ELLIPSIS + i - 1;
        for (int letter = 0; letter < ELLIPSIS && rank < RANK_LIMIT; letter++) {
            if (equation->uses[letter] == 1)
                labels[rank++] = letter;
        }
    }
    bool seen[LABEL_COUNT] = {0};
    for (int d = 0; d < rank; d++) {
        if (seen[labels[d]])
            return -1;
        seen[labels[d]] = true;
    }
    return *equation->at ? -1 : rank;
}
