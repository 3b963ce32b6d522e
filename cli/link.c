#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): dlsym */
#include "cli/link.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/child.h"
#include "codegen/standalone/cpu.h"
#include "ir/file.h"
#include "ir/installation.h"

static const char *const functions[] = {"open", "run", "error", "close", "seed", "stream"};

/* Only a GPU has the last. */
static int count_functions(bool is_for_gpu)
{
    return COUNT_OF(functions) - !is_for_gpu;
}

static const char *find_runtime(Context *context, const char *file)
{
    char *path = installation_path(context_printf(context, "lib/irscope/%s", file));
    const char *kept = context_string(context, path ? path : "");
    free(path);
    return kept;
}

/* libresnet-18.so.1 gives resnet_18. */
static const char *name_for_c(Context *context, const char *file)
{
    const char *end = strstr(file, ".so");
    end = end ? end : file + strlen(file);
    file += starts_with(file, "lib") && end > file + strlen("lib") ? strlen("lib") : 0;
    Buffer name = {0};
    buffer_puts(&name, isalpha((unsigned char)*file) ? "" : "model_");
    for (; file < end; file++)
        buffer_putc(&name, isalnum((unsigned char)*file) ? *file : '_');
    return context_take(context, &name);
}

static bool check_name(Command *command, const char *name, bool is_for_gpu)
{
    for (int i = 0; i < count_functions(is_for_gpu); i++) {
        const char *function = context_printf(command->context, "%s_%s", name, functions[i]);
        if (dlsym(RTLD_DEFAULT, function) || starts_with(function, "irscope_"))
            return diagnose(&command->diagnostic,
                            "the library needs another name, since %s is taken", function);
    }
    return true;
}

static bool check_place(Command *command, const char *path)
{
    struct stat status;
    return stat(path, &status) != 0 ||
           (S_ISREG(status.st_mode)
                ? file_may_write(command->context, path, &command->diagnostic)
                : diagnose(&command->diagnostic, "%s is there, and is no regular file", path));
}

/* The user names only the library, so a header of their own must not be lost by surprise. */
static bool check_header(Command *command, const char *path)
{
    char start[sizeof HEADER_MARK] = "";
    FILE *file = fopen(path, "r");
    if (!file)
        return true;
    bool is_ours = fgets(start, sizeof start, file) && strcmp(start, HEADER_MARK) == 0;
    (void)fclose(file);
    return is_ours || diagnose(&command->diagnostic,
                               "the header would replace %s, which irbuild did not write", path);
}

static bool is_on_path(Context *context, const char *program)
{
    const char *folders = strchr(program, '/') ? "" : getenv("PATH");
    for (size_t length; folders && *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        if (access(context_printf(context, "%.*s/%s", (int)length, folders, program), X_OK) == 0)
            return true;
    }
    return strchr(program, '/') && access(program, X_OK) == 0;
}

bool link_plan(Command *command, const char *path, bool is_for_gpu, LinkJob *job)
{
    Context *context = command->context;
    const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path, *asked = getenv("CC");
    if (!*file || strcmp(path, "-") == 0)
        return diagnose(&command->diagnostic, "-o takes a file, such as libNAME.so");
    const char *folder = context_printf(context, "%.*s", (int)(file - path), path);
    *job = (LinkJob){path, .name = name_for_c(context, file),
                     find_runtime(context, is_for_gpu ? "standalone_cuda.o" : "standalone.o"),
                     asked && *asked ? asked : "cc"};
    job->header = context_printf(context, "%s%s.h", folder, job->name);
    if (access(*folder ? folder : ".", W_OK | X_OK) != 0)
        return diagnose(&command->diagnostic, "cannot write %s: %s", path, strerror(errno));
    if (access(job->runtime, R_OK) != 0)
        return diagnose(
            &command->diagnostic,
            "the runtime of libraries is not built: there is no %s. It needs %s, and an irscope that make or pip built with it",
            job->runtime,
            is_for_gpu ? "the CUDA Toolkit (in /usr/local/cuda, or $CUDA_HOME)"
                       : "LLVM 16 or later (Debian: llvm-19-dev)");
    if (!is_on_path(context, job->linker))
        return diagnose(&command->diagnostic,
                        "linking a library needs a C compiler, and there is no %s. Install one "
                        "(Debian: gcc and libc6-dev), or name its program in CC",
                        job->linker);
    return check_name(command, job->name, is_for_gpu) && check_place(command, path) &&
           check_place(command, job->header) && check_header(command, job->header);
}

/* The files of one link, in a folder beside the library, so that the result can be renamed. */
typedef struct {
    Command *command;
    const char *folder;
    StringList paths;
} Workshop;

static const char *add_path(Workshop *shop, const char *name)
{
    vec_push(&shop->paths, context_printf(shop->command->context, "%s/%s", shop->folder, name));
    return vec_last(&shop->paths);
}

/* Each piece starts at a multiple of `alignment`. NULL on failure. */
static const char *write_pieces(Workshop *shop, const char *name, const Slice *pieces, int count,
                                size_t alignment)
{
    static const char zeros[IMAGE_ALIGNMENT];
    const char *path = add_path(shop, name);
    FILE *file = fopen(path, "wb");
    bool ok = file;
    for (int i = 0; ok && i < count; i++) {
        size_t length = pieces[i].length, padding = -length % alignment;
        ok = fwrite(pieces[i].start, 1, length, file) == length &&
             fwrite(zeros, 1, padding, file) == padding;
    }
    if ((!file || fclose(file) == 0) && ok)
        return path;
    diagnose(&shop->command->diagnostic, "cannot write %s: %s", path, strerror(errno));
    return NULL;
}

static const char *write_bytes(Workshop *shop, const char *name, const Buffer *bytes)
{
    return write_pieces(shop, name, &(Slice){bytes->data, bytes->length}, 1, 1);
}

static const char *write_text(Workshop *shop, const char *name, Buffer *text)
{
    const char *path = write_bytes(shop, name, text);
    buffer_free(text);
    return path;
}

/* Defines `symbol` as the address of the file's bytes, which are in that section. */
static void print_inclusion(Buffer *text, const char *symbol, const char *section, const char *path)
{
    buffer_printf(text, ".section %s\n.balign 4096\n.L%s:\n%s \"", section, symbol,
                  path ? ".incbin" : ".ascii");
    for (const char *at = path; at && *at; at++)
        buffer_printf(text, "\\%03o", (unsigned char)*at);
    buffer_printf(
        text, "\"\n.byte 0\n.section .data.rel.ro,\"aw\"\n.balign 8\n.globl %s\n%s: .quad .L%s\n",
        symbol, symbol, symbol);
}

/* In place of the object that LLVM writes for the CPU. */
static const char *write_gpu_code(Workshop *shop, const Export *export)
{
    const char *image = write_bytes(shop, "image.bin", &export->image.bytes);
    const char *programs =
        image ? write_bytes(shop, "programs.bin", &export->programs.bytes) : NULL;
    if (!programs)
        return NULL;
    Buffer text = {0};
    print_inclusion(&text, "irscope_standalone_code", ".rodata", image);
    print_inclusion(&text, "irscope_standalone_programs", ".rodata", programs);
    buffer_printf(&text,
                  ".globl irscope_standalone_routines\nirscope_standalone_routines: .quad %s\n"
                  ".section .note.GNU-stack,\"\",%%progbits\n",
                  export->has_routines ? "irscope_library" : "0");
    return write_text(shop, "code.s", &text);
}

/* x86-64's large section comes after all else, which so stays within reach of the code. */
static const char *write_assembly(Workshop *shop, const Export *export, const char *weights)
{
    Buffer text = {0};
    buffer_puts(&text, ".file \"weights.s\"\n");
    print_inclusion(&text, "irscope_standalone_weights",
                    cpu_level() ? ".lrodata,\"al\",%progbits" : ".rodata",
                    export->image.weights_size ? weights : NULL);
    buffer_printf(&text,
                  ".section .note.irscope,\"a\",%%note\n.balign 4\n"
                  ".long %zu, 0, %d\n.asciz \"" STANDALONE_NOTE "\"\n"
                  ".section .note.GNU-stack,\"\",%%progbits\n",
                  sizeof STANDALONE_NOTE, STANDALONE_VERSION);
    return write_text(shop, "weights.s", &text);
}

static const char *write_exports(Workshop *shop, const char *name, bool is_for_gpu)
{
    Buffer text = {0};
    buffer_puts(&text, "{ global: irscope_exported;");
    for (int i = 0; i < count_functions(is_for_gpu); i++)
        buffer_printf(&text, " %s_%s;", name, functions[i]);
    buffer_puts(&text, " local: *; };\n");
    return write_text(shop, "exports.map", &text);
}

typedef struct {
    Context *context;
    StringList *words;
} LinkLine;

/* The copies that irscope's own module has loaded. Their folder becomes a run path, which
 * LD_LIBRARY_PATH overrides. */
static int add_vendor_library(struct dl_phdr_info *loaded, size_t size, void *state)
{
    (void)size;
    const LinkLine *line = state;
    const char *path = loaded->dlpi_name, *file = strrchr(path, '/');
    if (!file || !(starts_with(file, "/libcublasLt.so") || starts_with(file, "/libcudnn.so")))
        return 0;
    const char *words[] = {path, "-Xlinker", "-rpath", "-Xlinker",
                           context_intern(line->context, path, (size_t)(file - path))};
    for (int i = 0; i < COUNT_OF(words) && (!i || *path == '/'); i++)
        vec_push(line->words, words[i]);
    return 0;
}

static bool run_linker(Workshop *shop, const LinkJob *job, const Export *export, Child *child,
                       const char *const *files)
{
    Context *context = shop->command->context;
    const char *slash = strrchr(job->library, '/');
    const char *fixed[] = {job->linker,
                           "-shared",
                           "-o",
                           files[0],
                           files[1],
                           files[2],
                           export->has_routines ? find_runtime(context, "standalone_cublas.o")
                                                : job->runtime,
                           "-Xlinker",
                           "--version-script",
                           "-Xlinker",
                           files[3],
                           "-Xlinker",
                           "-soname",
                           "-Xlinker",
                           slash ? slash + 1 : job->library,
                           "-Wl,--gc-sections,--as-needed,-Bsymbolic,-z,defs,-z,now,-z,noexecstack",
                           "-Wl,--enable-new-dtags",
                           "-static-libgcc",
                           "-pthread",
                           "-ldl",
                           "-lm"};
    StringList words = {0};
    for (int i = 0; i < COUNT_OF(fixed); i++)
        vec_push(&words, fixed[i]);
    if (export->has_routines)
        dl_iterate_phdr(add_vendor_library, &(LinkLine){context, &words});
    for (int i = 0; i < count_functions(export->architecture); i++)
        vec_push(&words, context_printf(context, "-Wl,--defsym=%s_%s=irscope_standalone_%s",
                                        job->name, functions[i], functions[i]));
    vec_push(&words, NULL);
    child->words = (char **)words.items;
    bool ran = child_run(child, &shop->command->diagnostic);
    vec_free(&words);
    const char *failure = ran ? child_failure(child, context) : NULL;
    return failure ? diagnose(&shop->command->diagnostic, "cannot link %s: %s %s", job->library,
                              job->linker, failure)
                   : ran;
}

static bool move(Workshop *shop, const char *from, const char *to)
{
    char *target = realpath(to, NULL); /* so that a link stays a link */
    bool ok = rename(from, target ? target : to) == 0 ||
              (errno == EXDEV && rename(from, to) == 0) ||
              diagnose(&shop->command->diagnostic, "cannot write %s: %s", to, strerror(errno));
    free(target);
    return ok;
}

static bool assemble(Workshop *shop, const LinkJob *job, const Export *export, Child *child)
{
    const Image *image = &export->image;
    Buffer text = {0};
    export_print_header(export, &text);
    const char *header = write_text(shop, "header.h", &text), *weights;
    const char *files[4] = {add_path(shop, "library.so")};
    return header &&
           (weights = write_pieces(shop, "weights.bin", image->constants.items,
                                   image->constants.count, IMAGE_ALIGNMENT)) &&
           (files[1] = export->architecture ? write_gpu_code(shop, export)
                                            : write_bytes(shop, "code.o", &export->object)) &&
           (files[2] = write_assembly(shop, export, weights)) &&
           (files[3] = write_exports(shop, job->name, export->architecture)) &&
           run_linker(shop, job, export, child, files) && move(shop, files[0], job->library) &&
           move(shop, header, job->header);
}

bool link_library(Command *command, const LinkJob *job, const Export *export)
{
    const char *slash = strrchr(job->library, '/');
    Buffer folder = {0};
    buffer_printf(&folder, "%s%.*s.irbuild-XXXXXX", *job->library == '/' ? "" : "./",
                  slash ? (int)(slash + 1 - job->library) : 0, job->library);
    Child child = {.spare_stdout = true};
    child_hold_signals(&child);
    Workshop shop = {command, mkdtemp(folder.data)};
    bool ok = shop.folder ? assemble(&shop, job, export, &child)
                          : diagnose(&command->diagnostic, "cannot write %s: %s", job->library,
                                     strerror(errno));
    FOR_EACH (path, &shop.paths)
        unlink(*path);
    if (shop.folder)
        rmdir(shop.folder);
    child_release_signals(&child);
    vec_free(&shop.paths);
    buffer_free(&folder);
    return ok;
}
