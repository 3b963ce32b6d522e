#include "ir/text/paste.h"

#include "ir/foreign.h"

enum { STRETCH = 128 };

/* Has no branches, so that it compiles to a few vector instructions. */
static bool stretch_is_plain(const unsigned char *bytes)
{
    unsigned char odd = 0;
    for (int i = 0; i < STRETCH; i++)
        odd |= (bytes[i] >= 0x7f) | ((bytes[i] < ' ') & (bytes[i] != '\n') & (bytes[i] != '\r'));
    return !odd;
}

static bool diagnose_not_text(const Source *source, const char *at, Diagnostic *diagnostic)
{
    if (!source_check_kind(source, diagnostic))
        return false;
    if (memchr(source->text, '\0', source->length))
        return diagnose_at(diagnostic, (Position){source},
                           "this is a binary file, where text is wanted; " HOW_TO_START);
    /* The line is not shown, since its bytes would garble a terminal. */
    Position bad = source_position(source, at);
    return diagnose_at(diagnostic, (Position){source},
                       "byte 0x%02x at line %d, column %d is not UTF-8; save the file as UTF-8",
                       (unsigned char)*at, bad.line, bad.column);
}

bool paste_check_utf8(const Source *source, bool *has_controls, Diagnostic *diagnostic)
{
    const unsigned char *at = (const unsigned char *)source->text, *end = at + source->length;
    while (at < end) {
        const unsigned char *stop = end - at >= STRETCH ? at + STRETCH : end;
        if (stop - at == STRETCH && stretch_is_plain(at))
            at = stop;
        for (size_t width; at < stop; at += width) {
            if (!(width = utf8_width((const char *)at, (size_t)(end - at))))
                return diagnose_not_text(source, (const char *)at, diagnostic);
            *has_controls |= (*at < ' ' && !strchr("\t\n\r", *at)) || *at == 0x7f ||
                             (*at == 0xc2 && at[1] < 0xa0);
        }
    }
    return true;
}

bool paste_check_text(const Source *source, bool *has_controls, Diagnostic *diagnostic)
{
    if (!paste_check_utf8(source, has_controls, diagnostic))
        return false;
    const char *lone = strchr(source->text, '\r'), *end = source->text + source->length;
    while (lone && (lone[1] == '\n' || !lone[1]))
        lone = memchr(lone + 1, '\r', (size_t)(end - lone - 1));
    *has_controls |= lone != NULL;
    if (lone && !strchr(source->text, '\n'))
        return diagnose_at(
            diagnostic, (Position){source},
            "the lines end in carriage returns alone; save the file with LF or CRLF");
    return true;
}

static const char *end_of_line(const char *at)
{
    return at + strcspn(at, "\n");
}

static bool is_fence(const char *line)
{
    return starts_with(skip_spaces(line), "```") || starts_with(skip_spaces(line), "~~~");
}

const Source *paste_without_prose(Context *context, const Source *source,
                                  bool (*is_content)(Slice line))
{
    Source *copy = arena_copy(&context->arena, source, sizeof *source);
    char *line = arena_copy(&context->arena, source->text, source->length + 1);
    copy->text = line;
    bool has_content = false, has_fence = false, is_fenced = false;
    for (; *line; line += strspn(line, "\r\n")) {
        size_t length = strcspn(line, "\r\n");
        bool may_be_prose = !has_content || (has_fence && !is_fenced);
        if (is_fence(line)) {
            is_fenced = !is_fenced && (has_fence || !has_content);
            has_fence = true;
            memset(line, ' ', length);
        } else if (may_be_prose && !is_content(slice_trim(slice_between(line, line + length)))) {
            memset(line, ' ', length);
        } else {
            has_content = true;
        }
        line += length;
    }
    return has_content ? copy : source;
}

bool paste_opens_object(Slice line)
{
    return line.length && *line.start == '{';
}

/* Whether what follows the word "graph" is a list of inputs, and not a call in a traceback. */
static bool opens_inputs(const char *at)
{
    at = skip_spaces(at);
    if (*at != '(')
        return false;
    at = skip_spaces(at + 1);
    if (*at == ')')
        return *skip_spaces(at + 1) == ':' || *skip_spaces(at + 1) == '{';
    if (*at == '\n')
        return slice_find(slice_between(at, end_of_line(at + 1)), "%");
    return *at == '%';
}

/* Whether the text before "graph(" leaves it a header: not a section's, nor inside a node. */
static bool can_lead_header(Slice lead)
{
    lead = slice_trim(lead);
    const char *end = slice_end(lead), *value = slice_find(lead, "%");
    if (lead.length >= 3 && starts_with(end - 3, "def"))
        return false;
    if (lead.length > 0 && end[-1] == '=' && slice_find(lead, "with "))
        return false;
    return !value || space_width(value + 1) || !slice_find(slice_between(value, end), " = ");
}

const char *paste_find_graph(const Source *source, const char *from)
{
    const char *at = from ? end_of_line(from) : source->text;
    while ((at = strstr(at, "graph"))) {
        bool escaped_break = at - source->text >= 2 && starts_with(at - 2, "\\n");
        bool inside_word = at > source->text && is_word_character(at[-1]) && !escaped_break;
        if (inside_word || !opens_inputs(at + strlen("graph"))) {
            at++;
            continue;
        }
        const char *line = at;
        while (line > source->text && line[-1] != '\n')
            line--;
        if (can_lead_header(slice_between(line, at)))
            return at;
        at = end_of_line(at);
    }
    return NULL;
}

bool paste_counts_users(Slice line)
{
    const char *value = slice_find(line, "%");
    const char *colon = value ? slice_find(slice_between(value, slice_end(line)), ":") : NULL;
    const char *type = colon ? colon + 1 + strspn(colon + 1, " \t") : "";
    const char *equals = colon ? slice_find(slice_between(value, colon), "=") : NULL;
    return !equals && (starts_with(type, "[num_users=") || starts_with(type, "[#users="));
}

bool paste_diagnose_no_graph(const Source *source, Diagnostic *diagnostic)
{
    static const struct {
        const char *sign, *message;
    } others[] = {
        {"IR {", "this is lazy tensor IR, not a TorchScript graph; use " HOW_TO_PRINT},
        {"= graph(", "this is a subgraph's section without the graph that it belongs to; paste "
                     "that too, or delete the words before 'graph('"},
        {"def forward(", "this is Python code, not a graph; use " HOW_TO_PRINT},
        {"call_function",
         "these torch.fx nodes have no 'graph():' line above them; paste the graph from its top"},
        {"graph(", "this header is damaged: 'graph(' must be followed by inputs such as "
                   "%x : Tensor, or by '):'"},
        {" = aten::", "these nodes have no 'graph(' line above them; paste the graph from its top"},
    };
    if (!source->text[strspn(source->text, " \t\r\n")])
        return diagnose_at(diagnostic, (Position){source}, "the file is empty; " HOW_TO_START);
    for (int i = 0; i < COUNT_OF(others); i++) {
        const char *at = strstr(source->text, others[i].sign);
        if (at && (at == source->text || *at == ' ' || !is_word_character(at[-1])))
            return diagnose_at(diagnostic, source_position(source, at), "%s", others[i].message);
    }
    return diagnose_at(diagnostic, (Position){source},
                       "no line holds a 'graph(' or 'def forward(' header; " HOW_TO_START);
}

static const char *skip_digits(const char *at)
{
    return at + strspn(at, "0123456789");
}

/* Advances both over one number or one character, and the spaces after it, if they agree. */
static bool match_step(const char **model, const char **line)
{
    if (is_digit(**model) && is_digit(**line)) {
        *model = skip_spaces(skip_digits(*model));
        *line = skip_spaces(skip_digits(*line));
        return true;
    }
    if (**model != **line)
        return false;
    *model = skip_spaces(*model + 1);
    *line = skip_spaces(*line + 1);
    return true;
}

Slice paste_shared_prefix(Slice lead, const char *line)
{
    const char *at = lead.start, *end = slice_end(lead);
    while (at < end && *line != '%' && !starts_with(line, "= ") && match_step(&at, &line))
        continue;
    at = MIN(at, end);
    /* A label such as "result:" shares two letters with "return", but not a word. */
    while (at > lead.start && is_word_character(at[0]) && is_word_character(at[-1]))
        at--;
    return slice_trim(slice_between(lead.start, at));
}

const char *paste_skip_prefix(Slice prefix, const char *line)
{
    const char *model = prefix.start, *at = line;
    while (model < slice_end(prefix)) {
        if (!match_step(&model, &at))
            return line;
    }
    return at;
}

bool paste_is_marker(const char *at)
{
    if (*at == '~')
        return starts_with(at + strspn(at, "~ ."), "<--- HERE");
    if (at[0] != '[' || !is_digit(at[1]) || *(at = skip_digits(at + 1)) != '/')
        return false;
    at = skip_digits(at + 1);
    return *at == ']' && skip_spaces(at + 1) == end_of_line(at);
}

const char *paste_name_damage(const char *at)
{
    static const char left_out[] = "part of the graph was left out; paste all of it";
    static const char diff[] = "this looks like a diff of two graphs; give one of them alone";
    static const char old[] = "this was printed before PyTorch 0.4, which is too old to read";
    static const struct {
        const char *sign, *damage;
    } signs[] = {
        {"...", left_out},
        {"\xe2\x80\xa6", left_out},
        {"---", "a stage ruler is from before PyTorch 0.4, and any other must be deleted"},
        {", uses =", old},
        {"- ", diff},
        {"+ ", diff},
        {"? ", diff},
        {"&", "the text is HTML-escaped; copy it from the page as it is shown"},
        {"\\n", "the line breaks are escaped; print() the graph rather than its repr"},
        {FULL_WIDTH, "this is full-width punctuation; use the ASCII character"},
        {"\x1b", "the text holds terminal colour codes; save it without them"},
        {"return", "the lines were joined or reflowed; paste them as they were printed"},
    };
    for (int i = 0; i < COUNT_OF(signs); i++) {
        if (starts_with(at, signs[i].sign))
            return signs[i].damage;
    }
    return NULL;
}
