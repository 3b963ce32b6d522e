#include "analysis/report/report.h"

#include "ir/text/json.h"

const Topic fusion_topic = {"fusion", "unfused", "reason"};
const Topic recompile_topic = {"recompile", "causes", "kind", .pools_fixes = true};
const Topic breaks_topic = {"breaks", "graph_breaks"};

Section *report_add_section(Report *report, Section section)
{
    section.opening.colored = report->remarks.colored = report->colored;
    section.rank = report->sections.count;
    vec_push(&report->sections, arena_copy(&report->context->arena, &section, sizeof section));
    return vec_last(&report->sections);
}

Finding *report_add(Report *report, Finding finding)
{
    finding.order = report->findings.count;
    finding.section->has_findings = true;
    finding.count = MAX(finding.count, 1);
    vec_push(&report->findings, finding);
    return &vec_last(&report->findings);
}

cJSON *finding_add_record(Finding *finding)
{
    finding->records = finding->records ? finding->records : cJSON_CreateArray();
    return json_append_object(finding->records);
}

void finding_free(Finding *finding)
{
    vec_free(&finding->details);
    vec_free(&finding->fixes);
    cJSON_Delete(finding->records);
}

void report_free(Report *report)
{
    FOR_EACH (finding, &report->findings)
        finding_free(finding);
    FOR_EACH (section, &report->sections) {
        buffer_free(&(*section)->opening.text);
        vec_free(&(*section)->fixes);
    }
    vec_free(&report->findings);
    vec_free(&report->sections);
    buffer_free(&report->summary.text);
    buffer_free(&report->remarks.text);
    buffer_free(&report->verdict.text);
    cJSON_Delete(report->trials);
    user_sources_free(&report->sources);
    cJSON_Delete(report->facts);
}

static int compare_sections(const void *left, const void *right)
{
    const Section *a = *(Section *const *)left, *b = *(Section *const *)right;
    int by_cost = cost_compare(a->cost, b->cost);
    return by_cost ? by_cost : a->rank - b->rank;
}

static int compare_findings(const void *left, const void *right)
{
    const Finding *a = left, *b = right;
    if (a->section->rank != b->section->rank)
        return a->section->rank - b->section->rank;
    int by_cost = a->tier != b->tier ? a->tier - b->tier : cost_compare(a->cost, b->cost);
    return by_cost ? by_cost : a->order - b->order;
}

void report_rank(Report *report)
{
    int kept = 0, count = report->sections.count;
    Map processes = {0};
    vec_sort(&report->sections, compare_sections);
    /* A question's answer keeps each section together, and each process, led by its costliest. */
    for (int i = 0; i < count; i++) {
        Section *section = report->sections.items[i];
        MapEntry *lead = map_insert(&processes, (const void *)&section->process, sizeof(char *));
        lead->number = lead->number ? lead->number : processes.count;
        section->rank = report->question ? (int)lead->number * count + i : 0;
    }
    map_free(&processes);
    FOR_EACH (finding, &report->findings) {
        if (report_wants(report, finding->section->topic) || finding->section->json)
            report->findings.items[kept++] = *finding;
        else
            finding_free(finding);
    }
    report->findings.count = kept;
    vec_sort(&report->findings, compare_findings);
}

void report_complete(Report *report, Finding *finding)
{
    Section *section = finding->section;
    if (finding->is_complete)
        return;
    finding->is_complete = true;
    if (!finding->message)
        section->describe(finding);
    report->sources.context = report->context;
    report->sources.dump = report->input;
    if (!finding->line.code && !report->facts)
        finding->line.code = user_source_line(&report->sources, finding->line.location);
    /* A fix that was tried on the whole section does away with guesses at its parts. */
    if (section->fixes.count && !report->all && !report->facts)
        finding->fixes.count = 0;
    /* The overview scatters a section, so its fixes go with its costliest finding. */
    for (int i = 0; !report->question && !section->is_told && i < section->fixes.count; i++) {
        if (i == 0 || report->all)
            vec_push(&finding->fixes, section->fixes.items[i]);
    }
    section->is_told = true;
}

int report_patch(Report *report, Buffer *out)
{
    Patch patch = {0};
    int left_out = 0;
    report_rank(report);
    FOR_EACH (finding, &report->findings) {
        if (finding->routine)
            continue;
        report_complete(report, finding);
        const Fix *best = NULL;
        FOR_EACH (fix, &finding->fixes) {
            if (fix->edit_count && fix_is_verified(fix) &&
                (!best || cost_compare(best->after, fix->after) < 0))
                best = fix;
        }
        left_out += best && !patch_add(&patch, best);
    }
    patch_print(&patch, out);
    vec_free(&patch);
    return left_out;
}

const char *words_count(Context *context, int64_t count, const char *noun)
{
    Buffer text = {0};
    buffer_count(&text, count, noun);
    return context_take(context, &text);
}

const char *words_seconds(Context *context, double seconds)
{
    if (seconds >= 600)
        return context_printf(context, "%.0f min", seconds / 60);
    return context_printf(context, "%.*f s", seconds < 0.995 ? 2 : seconds < 9.95 ? 1 : 0, seconds);
}

const char *words_bytes(Context *context, double bytes)
{
    Buffer text = {0};
    buffer_byte_count(&text, bytes);
    return context_take(context, &text);
}

const char *words_place(Context *context, const char *location, const char *after)
{
    Buffer text = {0};
    if (location_print(location, &text))
        buffer_puts(&text, after);
    return context_take(context, &text);
}

const char *words_node_place(const Graph *graph, NodeId node)
{
    Buffer text = {0};
    node_print_place(graph, node, &text);
    return context_take(graph->context, &text);
}

const char *words_verdict(const Graph *graph, Verdict verdict)
{
    Buffer text = {0};
    verdict_print(graph, verdict, &text);
    return context_take(graph->context, &text);
}
