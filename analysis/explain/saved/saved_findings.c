#include "analysis/explain/saved/saved.h"
#include "ir/text/json.h"

enum { KINDS_SHOWN = 4 };
static const double LEAST_SHARE = 0.02;

const Topic saved_topic = {"saved", "saved"};

/* Tensors side by side, once they are sorted. */
typedef struct {
    const SavedTensor *first;
    int count;
    double bytes;
} Stretch;

typedef VEC(Stretch) StretchList;

static int compare_texts(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "");
}

/* With no line of the source, the operator stands for one. */
static int compare_places(const SavedTensor *a, const SavedTensor *b)
{
    int order = compare_texts(a->location, b->location);
    return order || a->location ? order : compare_texts(a->op, b->op);
}

static int compare_kinds(const SavedTensor *a, const SavedTensor *b)
{
    int order = compare_places(a, b);
    order = order ? order : compare_texts(a->op, b->op);
    return order ? order : compare_texts(a->type, b->type);
}

static int compare_tensors(const void *a, const void *b)
{
    int order = compare_kinds(a, b);
    return order ? order
                 : compare_texts(((const SavedTensor *)a)->name, ((const SavedTensor *)b)->name);
}

static int compare_stretches(const void *left, const void *right)
{
    const Stretch *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : (int)(a->first - b->first);
}

/* The largest first. */
static StretchList part(Stretch all, int (*compare)(const SavedTensor *, const SavedTensor *))
{
    StretchList parts = {0};
    for (const SavedTensor *tensor = all.first; tensor < all.first + all.count; tensor++) {
        if (tensor == all.first || compare(tensor - 1, tensor))
            vec_push(&parts, (Stretch){tensor});
        vec_last(&parts).count++;
        vec_last(&parts).bytes += tensor->bytes;
    }
    vec_sort(&parts, compare_stretches);
    return parts;
}

/* "addmm Float(512, 256) x2, gt Bool(512, 256), and 4 smaller" */
static const char *list_kinds(const Report *report, Stretch line)
{
    StretchList kinds = part(line, compare_kinds);
    Buffer text = {0};
    int rest = line.count;
    FOR_EACH (kind, &kinds) {
        bool matters = kind - kinds.items < KINDS_SHOWN && kind->bytes >= line.bytes * LEAST_SHARE;
        if (!matters && !report->all && text.length)
            break;
        buffer_puts(&text, text.length ? ", " : "");
        if (kind->first->op)
            buffer_printf(&text, "%s ", strrchr(kind->first->op, ':') + 1);
        buffer_printf(&text, kind->count > 1 ? "%s x%d" : "%s", kind->first->type, kind->count);
        rest -= kind->count;
    }
    if (rest)
        buffer_printf(&text, ", and %d smaller", rest);
    vec_free(&kinds);
    return context_take(report->context, &text);
}

static void add_line(const Saved *saved, Stretch line, Section *section, Report *report)
{
    Context *context = report->context;
    Finding *finding = report_add(
        report, (Finding){section, .cost = {.bytes = line.bytes}, .line = {line.first->location}});
    finding->subject = words_bytes(context, line.bytes);
    finding->extent =
        context_printf(context, "%.0f%%", saved->bytes > 0 ? 100 * line.bytes / saved->bytes : 0);
    finding->verdict = line.first->op ? "saves" : "its gradient reads";
    finding->message = list_kinds(report, line);
    for (int i = 0; report->facts && i < line.count; i++) {
        cJSON *record = finding_add_record(finding);
        json_add_text(record, "value", line.first[i].name);
        json_add_text(record, "op", line.first[i].op);
        json_add_text(record, "type", line.first[i].type);
        json_add_text(record, "message", NULL);
        cJSON_AddNumberToObject(record, "bytes", line.first[i].bytes);
    }
}

static const char *spell_total(Context *context, const Saved *saved)
{
    return context_printf(context, "%s%s in %s", saved->doubts.count ? "perhaps " : "",
                          words_bytes(context, saved->bytes),
                          words_count(context, saved->tensors.count, "tensor"));
}

static void print_opening(Context *context, const Saved *saved, const char *title, Screen *screen)
{
    screen_paragraph(screen, 0, STYLE_BOLD, "%s saves %s for the backward pass.",
                     title ? title : "This step", spell_total(context, saved));
    if (saved->input_count)
        screen_paragraph(screen, 0, STYLE_DIM,
                         "It also reads %s of weights and inputs, which are in memory anyway.",
                         words_bytes(context, saved->input_bytes));
    if (saved->part == TRAINING_JOINT)
        screen_paragraph(screen, 0, STYLE_DIM,
                         "That is the step as it was traced: torch.compile may compute some of "
                         "these again.");
}

static cJSON *add_step(const Saved *saved, const char *title, cJSON *steps)
{
    static const char *const parts[] = {NULL, "forward", "backward", "joint"};
    cJSON *step = json_append_object(steps);
    json_add_text(step, "name", title);
    json_add_text(step, "from", saved->is_paired ? "both" : parts[saved->part]);
    cJSON_AddNumberToObject(step, "bytes", saved->bytes);
    cJSON_AddNumberToObject(step, "input_bytes", saved->input_bytes);
    cJSON_AddArrayToObject(step, saved_topic.list);
    return step;
}

void saved_findings(const Saved *saved, const char *title, Report *report)
{
    Section *section =
        report_add_section(report, (Section){&saved_topic, .cost = {.bytes = saved->bytes}});
    print_opening(report->context, saved, title, &section->opening);
    if (report->facts) {
        cJSON *steps = cJSON_GetObjectItemCaseSensitive(report->facts, "steps");
        section->json =
            add_step(saved, title, steps ? steps : cJSON_AddArrayToObject(report->facts, "steps"));
    }
    vec_sort(&saved->tensors, compare_tensors);
    StretchList lines = part((Stretch){saved->tensors.items, saved->tensors.count}, compare_places);
    FOR_EACH (line, &lines)
        add_line(saved, *line, section, report);
    vec_free(&lines);
}

void saved_print_summary(Context *context, const Saved *saved, Screen *screen)
{
    if (saved->part != TRAINING_NONE)
        screen_paragraph(screen, 0, STYLE_DIM, "Saved for the backward pass: %s (see irwhy saved)",
                         spell_total(context, saved));
}
