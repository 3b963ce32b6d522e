#include "analysis/logs/inductor_tables.h"

#include <fnmatch.h>

#include "ir/text/scanner.h"

enum { PHRASE_LIMIT = 96 };

static const CallRule calls[] = {
#define X(name, key, concern, ...) [CALL_##name] = {key, CONCERN_##concern, __VA_ARGS__},
#include "analysis/logs/inductor_calls.def"
#undef X
};

static const RefusalRule refusals[] = {
#define X(name, key, reason, ...) {key, REASON_##reason, __VA_ARGS__},
#include "analysis/logs/inductor_refusals.def"
#undef X
};

static const WarningRule warnings[] = {
#define X(name, key, family, concern, ...) {key, FAMILY_##family, CONCERN_##concern, __VA_ARGS__},
#include "analysis/logs/inductor_warnings.def"
#undef X
};

static bool matches_any(const char *phrases, const char *text,
                        bool (*matches)(const char *phrase, const char *text))
{
    for (const char *at = phrases;; at++) {
        char phrase[PHRASE_LIMIT] = {0};
        size_t length = strcspn(at, "|");
        memcpy(phrase, at, MIN(length, sizeof phrase - 1));
        if (matches(phrase, text))
            return true;
        if (!*(at += length))
            return false;
    }
}

static bool is_part_of(const char *phrase, const char *words)
{
    return strstr(words, phrase);
}

static bool names_operator(const char *pattern, const char *op)
{
    if (strstr(pattern, "::"))
        return fnmatch(pattern, op, 0) == 0;
    return starts_with(op, "aten::") && fnmatch(pattern, op + strlen("aten::"), 0) == 0;
}

const CallRule *call_rule(CallKind kind)
{
    return &calls[kind];
}

CallKind call_kind_of(const char *op, bool has_complex, bool has_float8)
{
    for (int kind = CALL_NONE + 1; kind < COUNT_OF(calls); kind++) {
        const CallRule *rule = &calls[kind];
        if ((has_complex || !rule->needs_complex) && (has_float8 || !rule->needs_float8) &&
            matches_any(rule->operators, op, names_operator))
            return (CallKind)kind;
    }
    return CALL_UNEXPLAINED;
}

const RefusalRule *refusal_rule(RefusalKind kind)
{
    return &refusals[kind];
}

RefusalKind refusal_kind_of(const char *words)
{
    int kind = 0;
    while (kind < REFUSAL_UNKNOWN &&
           (!*refusals[kind].marks || !matches_any(refusals[kind].marks, words, is_part_of)))
        kind++;
    return (RefusalKind)kind;
}

const WarningRule *warning_rule(WarningKind kind)
{
    return &warnings[kind];
}

bool warning_kind_of(WarningFamily family, const char *words, WarningKind *kind)
{
    for (int row = 0; row < COUNT_OF(warnings); row++) {
        if (warnings[row].family == family && matches_any(warnings[row].marks, words, is_part_of)) {
            *kind = (WarningKind)row;
            return true;
        }
    }
    return false;
}
