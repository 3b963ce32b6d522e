#include "analysis/diff/pairing.h"

#include "ir/map.h"

static int *new_partners(int count)
{
    int *partners = NEW(int, count + 1);
    for (int i = 0; i < count; i++)
        partners[i] = -1;
    return partners;
}

Pairing pairing_new(int before, int after)
{
    return (Pairing){{new_partners(before), new_partners(after)}};
}

void pairing_match(Pairing *pairing)
{
    StringList *keys = pairing->keys;
    int **partners = pairing->partners;
    Map heads = {0};
    int *next = NEW(int, keys[0].count + 1);
    for (int i = keys[0].count - 1; i >= 0; i--) {
        if (!keys[0].items[i] || partners[0][i] >= 0)
            continue;
        MapEntry *head = map_insert(&heads, (const void *)&keys[0].items[i], sizeof(char *));
        next[i] = (int)head->number;
        head->number = i + 1;
    }
    for (int i = 0; i < keys[1].count; i++) {
        MapEntry *head = map_find(&heads, (const void *)&keys[1].items[i], sizeof(char *));
        if (partners[1][i] >= 0 || !head || !head->number)
            continue;
        partners[1][i] = (int)head->number - 1;
        partners[0][head->number - 1] = i;
        head->number = next[head->number - 1];
    }
    free(next);
    map_free(&heads);
    keys[0].count = keys[1].count = 0;
}

void pairing_free(Pairing *pairing)
{
    for (int side = 0; side < 2; side++) {
        free(pairing->partners[side]);
        vec_free(&pairing->keys[side]);
    }
}
