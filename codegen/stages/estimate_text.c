/* Estimates as a table, and as JSON. */
#include "analysis/report/report.h"
#include "codegen/stages/estimates.h"

enum { SHOWN_ROWS = 15, FIGURES_WIDTH = 57 };

typedef struct {
    int64_t launches, calls, copies;
    double ms, bytes, operations;
} Total;

static Total add_up(const Estimates *estimates, int first)
{
    Total total = {0};
    for (int i = first; i < estimates->rows.count; i++) {
        const LaunchEstimate *row = &estimates->rows.items[i];
        total.launches += row->cost.launches;
        total.calls += row->is_routine ? row->count : 0;
        total.copies += (int64_t)row->count * row->each.copies;
        total.ms += row->cost.ms;
        total.bytes += row->count * (row->each.read + row->each.written);
        total.operations += row->count * demand_operations(&row->each);
    }
    return total;
}

static const char *limit_of(const LaunchEstimate *row, const GpuModel *gpu)
{
    return demand_arithmetic_time(&row->each, gpu) > demand_memory_time(&row->each, gpu) ? "maths"
                                                                                         : "memory";
}

/* In the largest of the units, each 1,000 times the last, of which there is a whole one. */
static const char *scaled(Context *context, double amount, const char *const *units)
{
    for (; amount >= 999.5 && units[1]; units++)
        amount /= 1000;
    return context_printf(context, "%.*f%s", amount < 9.95 && amount != (int)amount, amount,
                          *units);
}

static const char *time_text(Context *context, double ms)
{
    return scaled(context, ms * 1e6, (const char *const[]){" ns", " us", " ms", " s", NULL});
}

static const char *count_text(Context *context, double count)
{
    return scaled(context, count, (const char *const[]){"", " k", " M", " G", " T", " P", NULL});
}

static void print_headline(const Estimates *estimates, Context *context, Screen *screen)
{
    Total total = add_up(estimates, 0);
    screen_paragraph(screen, 0, STYLE_BOLD,
                     "Estimated, not measured: a call needs %s at the peak rates of one %s",
                     time_text(context, total.ms), estimates->gpu->name);
    screen_paragraph(screen, 0, STYLE_PLAIN, "%lld launch%s (%s) move%s %s, with %s operations",
                     (long long)total.launches, total.launches == 1 ? "" : "es",
                     words_count(context, total.calls, "library call"),
                     total.launches == 1 ? "s" : "", words_bytes(context, total.bytes),
                     count_text(context, total.operations));
    if (estimates->missing_count)
        screen_paragraph(screen, 0, STYLE_BAD, "That leaves out %s with no kernel",
                         words_count(context, estimates->missing_count, "operator"));
}

/* What would keep it from its bound, or "". */
static const char *caveat(const LaunchEstimate *row, const GpuModel *gpu, Context *context)
{
    const Demand *each = &row->each;
    if (each->is_banded)
        return context_printf(context, "[unfused: %d launches] ", each->launches);
    if (each->copies)
        return context_printf(context, "[copies %s] ",
                              words_count(context, each->copies, "operand"));
    if (row->resources.spilled)
        return context_printf(context, "[spills %d B] ", row->resources.spilled);
    if (each->launches > 1)
        return context_printf(context, "[%d launches] ", each->launches);
    return !row->is_routine && each->blocks < gpu->multiprocessors
               ? context_printf(context, "[%s] ", words_count(context, each->blocks, "block"))
               : "";
}

static void print_row(const LaunchEstimate *row, const GpuModel *gpu, Context *context,
                      bool shows_all, Screen *screen)
{
    const StringList *places = &row->cost.locations;
    const char *place = places->count ? vec_last(places) : "", *slash = strrchr(place, '/');
    const char *use =
        row->resources.registers
            ? context_printf(context, "%4d %8.0f%%", row->resources.registers, 100 * row->occupancy)
            : context_printf(context, "%4s %9s", "", row->is_routine ? "library" : "");
    screen_printf(screen, STYLE_PLAIN, "%7s  %-6s %5d %7s %6s %s  ",
                  time_text(context, row->cost.ms), limit_of(row, gpu), row->count,
                  words_bytes(context, row->each.read + row->each.written),
                  count_text(context, demand_operations(&row->each)), use);
    screen_clipped(screen, STYLE_PLAIN,
                   context_printf(context, "%s%s%s%s%s", slash && !shows_all ? slash + 1 : place,
                                  *place ? " " : "", caveat(row, gpu, context), row->cost.operators,
                                  row->shape),
                   shows_all ? SIZE_MAX : SCREEN_WIDTH - FIGURES_WIDTH);
    if (shows_all && !row->is_routine)
        screen_printf(screen, STYLE_DIM, " (%s)", row->cost.name);
    screen_newline(screen);
}

int estimates_shown(const Estimates *estimates, bool shows_all)
{
    return shows_all || estimates->rows.count <= SHOWN_ROWS + 1 ? estimates->rows.count
                                                                : SHOWN_ROWS;
}

void estimates_print(const Estimates *estimates, Context *context, bool shows_all, Screen *screen)
{
    int count = estimates->rows.count, shown = estimates_shown(estimates, shows_all);
    print_headline(estimates, context, screen);
    if (!count)
        return;
    screen_newline(screen);
    screen_printf(screen, STYLE_DIM, "%7s  %-6s %5s %7s %6s %4s %9s", "bound", "by", "times",
                  "bytes", "ops", "regs", "occupancy");
    screen_newline(screen);
    for (int i = 0; i < shown; i++)
        print_row(&estimates->rows.items[i], estimates->gpu, context, shows_all, screen);
    if (shown < count)
        screen_paragraph(screen, 0, STYLE_DIM, "%7s  in %d more, which --all lists",
                         time_text(context, add_up(estimates, shown).ms), count - shown);
    screen_newline(screen);
    screen_paragraph(
        screen, 0, STYLE_DIM,
        "Bytes and operations are of one time, and the bound of all. Launches and caches are left out.");
}

static void add_number(cJSON *item, const char *key, double number, bool is_known)
{
    cJSON_AddItemToObject(item, key, is_known ? cJSON_CreateNumber(number) : cJSON_CreateNull());
}

static void add_row(const LaunchEstimate *row, const GpuModel *gpu, cJSON *item)
{
    bool is_compiled = row->resources.registers;
    json_add_text(item, "kernel", row->cost.operators);
    json_add_text(item, "name", row->cost.name);
    json_add_texts(item, "locations", &row->cost.locations);
    cJSON_AddNumberToObject(item, "count", row->count);
    cJSON_AddNumberToObject(item, "launches", row->each.launches);
    cJSON_AddNumberToObject(item, "copies", row->each.copies);
    cJSON_AddNumberToObject(item, "bytes_read", row->each.read);
    cJSON_AddNumberToObject(item, "bytes_written", row->each.written);
    cJSON_AddNumberToObject(item, "bytes_staged", row->each.staged);
    cJSON_AddNumberToObject(item, "operations", demand_operations(&row->each));
    cJSON_AddNumberToObject(item, "bound_ms", row->cost.ms / row->count);
    json_add_text(item, "bound_by", limit_of(row, gpu));
    add_number(item, "blocks", (double)row->each.blocks, !row->is_routine);
    add_number(item, "registers", row->resources.registers, is_compiled);
    add_number(item, "shared_bytes", row->resources.shared_size, is_compiled);
    add_number(item, "spilled_bytes", row->resources.spilled, is_compiled);
    add_number(item, "occupancy", row->occupancy, is_compiled);
}

void estimates_add_json(const Estimates *estimates, cJSON *answer)
{
    Total total = add_up(estimates, 0);
    cJSON *json = cJSON_AddObjectToObject(answer, "estimate");
    json_add_text(json, "gpu", estimates->gpu->key);
    cJSON_AddNumberToObject(json, "bound_ms", total.ms);
    cJSON_AddNumberToObject(json, "launches", (double)total.launches);
    cJSON_AddNumberToObject(json, "library_calls", (double)total.calls);
    cJSON_AddNumberToObject(json, "copies", (double)total.copies);
    cJSON_AddNumberToObject(json, "bytes", total.bytes);
    cJSON_AddNumberToObject(json, "operations", total.operations);
    cJSON_AddNumberToObject(json, "operators_left_out", estimates->missing_count);
    cJSON *kernels = cJSON_AddArrayToObject(json, "kernels");
    FOR_EACH (row, &estimates->rows)
        add_row(row, estimates->gpu, json_append_object(kernels));
}
