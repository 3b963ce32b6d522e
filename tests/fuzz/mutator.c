/* Changed bytes seldom leave a graph that parses, so half of all mutations change a whole word:
 * a number to an awkward one, or any word to another of its sort from the same text. */
#include <ctype.h>

#include "ir/text/scanner.h"
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed);

typedef enum { SORT_NONE, SORT_NUMBER, SORT_VALUE, SORT_OPERATOR, SORT_TYPE, SORT_NAME } Sort;

static const char *const awkward_numbers[] = {
    "0",
    "1",
    "2",
    "3",
    "-1",
    "-2",
    "65",
    "2147483647",
    "-2147483648",
    "4294967296",
    "4611686018427387904",
    "9223372036854775807",
    "-9223372036854775808",
    "1e308",
    "0.5",
};

static bool is_in_word(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("%_.:-", character));
}

static Slice random_word(Slice text, unsigned *seed)
{
    const char *start = text.start + (size_t)rand_r(seed) % text.length, *end = start;
    while (start > text.start && is_in_word(start[-1]))
        start--;
    while (end < slice_end(text) && is_in_word(*end))
        end++;
    return (Slice){start, (size_t)(end - start)};
}

static Sort sort_of(Slice word)
{
    unsigned char first = word.length ? *word.start : ' ';
    if (isdigit(first) || (first == '-' && word.length > 1))
        return SORT_NUMBER;
    if (!isalpha(first))
        return first == '%' ? SORT_VALUE : SORT_NONE;
    if (memchr(word.start, ':', word.length))
        return SORT_OPERATOR;
    return isupper(first) ? SORT_TYPE : SORT_NAME;
}

/* Empty if a few tries find none. */
static Slice word_of_sort(Slice text, Sort sort, unsigned *seed)
{
    enum { TRIES = 100 };
    for (int i = 0; i < TRIES; i++) {
        Slice word = random_word(text, seed);
        if (sort_of(word) == sort)
            return word;
    }
    return (Slice){0};
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed)
{
    if (!length || rand_r(&seed) % 2)
        return LLVMFuzzerMutate(bytes, length, room);
    Slice text = {(const char *)bytes, length};
    Sort sort = SORT_NUMBER + rand_r(&seed) % SORT_NAME;
    Slice old = word_of_sort(text, sort, &seed), new = word_of_sort(text, sort, &seed);
    if (sort == SORT_NUMBER) {
        const char *number = awkward_numbers[rand_r(&seed) % COUNT_OF(awkward_numbers)];
        new = (Slice){number, strlen(number)};
    }
    size_t new_length = length - old.length + new.length;
    if (!old.length || !new.length || new_length > room)
        return LLVMFuzzerMutate(bytes, length, room);
    Buffer changed = {0};
    buffer_append(&changed, text.start, (size_t)(old.start - text.start));
    buffer_append(&changed, new.start, new.length);
    buffer_append(&changed, slice_end(old), (size_t)(slice_end(text) - slice_end(old)));
    memcpy(bytes, changed.data, new_length);
    buffer_free(&changed);
    return new_length;
}
