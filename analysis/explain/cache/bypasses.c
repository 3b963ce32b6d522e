/* Each fix here was run under PyTorch 2.16, where the next start then hit both caches. A reason
 * with none has no remedy but to do without the feature. */
#include "analysis/explain/cache/bypasses.h"

#include "analysis/logs/cache.h"

/* A callable goes into a key by what its uuid() returns. */
#define SUBCLASS(base)                                                                     \
    {                                                                                      \
        "make it a " base " whose uuid() changes when its code does",                      \
            "from torch._inductor.custom_graph_pass import " base ", get_hash_for_files\n" \
            "class Cacheable(" base "):\n"                                                 \
            "    def __call__(self, *args): return your_function(*args)\n"                 \
            "    def uuid(self): return get_hash_for_files((__file__,))"                   \
    }

/* In any text, @ stands for the reason's subject. The first row whose clue is found counts. */
static const struct {
    const char *clue, *key, *clause;
    Fix fix;
    int since; /* the minor release that the fix needs, as far as is known */
} reasons[] = {
    {"post grad custom pass", "custom-pass",
     "a custom pass in torch._inductor.config (post_grad_custom_pre_pass or "
     "post_grad_custom_post_pass) has no uuid() to stand for it in the key",
     SUBCLASS("CustomGraphPass"), 6},
    {"pre grad custom pass", "custom-pass",
     "torch._inductor.config.pre_grad_custom_pass has no uuid() to stand for it in the key",
     SUBCLASS("CustomGraphPass"), 6},
    {"joint custom pass", "custom-pass",
     "a custom pass in torch._inductor.config (joint_custom_pre_pass or joint_custom_post_pass) "
     "has no uuid() to stand for it in the key",
     SUBCLASS("CustomGraphPass"), 6},
    {"_pre_fusion_custom_pass", "custom-pass",
     "torch._inductor.config._pre_fusion_custom_pass has no uuid() to stand for it in the key",
     SUBCLASS("CustomSchedulerPass"), 13},
    {"_post_fusion_custom_pass", "custom-pass",
     "torch._inductor.config._post_fusion_custom_pass has no uuid() to stand for it in the key",
     SUBCLASS("CustomSchedulerPass"), 13},
    {"_fuse_ddp_communication_pass", "custom-pass",
     "one of torch._inductor.config._fuse_ddp_communication_passes has no uuid() to stand for it "
     "in the key",
     SUBCLASS("CustomGraphPass"), 6},
    {"RuntimeEstimator", "custom-pass",
     "torch._functorch.config.activation_memory_budget_runtime_estimator has no uuid() to stand "
     "for it in the key",
     SUBCLASS("CustomRuntimeEstimator")},
    {"KnapsackSolver", "custom-pass",
     "torch._functorch.config.activation_memory_budget_solver has no uuid() to stand for it in "
     "the key",
     SUBCLASS("CustomKnapsackSolver")},
    {"does not implement uuid()", "custom-pass",
     "torch._inductor.config.@ has no uuid() to stand for it in the key"},
    {"nested region config", "custom-pass",
     "a nested compile region sets @ to a function, and no function of a region's can be hashed"},
    {"SAC context_fn",
     "checkpoint-policy",
     "the context_fn of a checkpoint has no cache_hash to stand for it in the key",
     {"give it one, on the partial if it is one, and change that when the policy changes",
      "context_fn.cache_hash = \"policy-1\""}},
    {"autograd_function_apply",
     "autograd-function",
     "the graph calls a torch.autograd.Function, and those are not cached unless you allow it",
     {"allow it", "torch._functorch.config.autograd_cache_allow_custom_autograd_functions = True"},
     7},
    {"autograd.function.FunctionCtx",
     "autograd-function",
     "the graph calls a torch.autograd.Function, and those are not cached unless you allow it",
     {"allow it", "torch._functorch.config.autograd_cache_allow_custom_autograd_functions = True"},
     7},
    {"HigherOrderOperator", "higher-order",
     "the graph holds the higher-order operator @, which PyTorch does not cache"},
    {"torch.ops.higher_order", "higher-order",
     "the graph holds the higher-order operator @, which PyTorch does not cache"},
    {"call_function target",
     "opaque-function",
     "the graph calls @, whose code is not in the key",
     {"vouch for it, with a text that you change when its code changes",
      "torch._inductor.config.unsafe_marked_cacheable_functions[\"@\"] = \"1\""},
     8},
    {"call_method", "opaque-function", "the graph calls a method of something that is no tensor"},
    {"Unsupported node op", "opaque-function", "the graph has a node of an unknown kind"},
    {"fakify_first_call",
     "ddp-split",
     "the graph was split at DistributedDataParallel's buckets, and such pieces are not cached",
     {"keep it whole, if you can do without overlapping the backward pass with communication",
      "torch._dynamo.config.optimize_ddp = False"}},
    {"freezing enabled",
     "freezing",
     "freezing compiles the weights in as constants",
     {"do without it, if starting matters more than the speed that it gains",
      "torch._inductor.config.freezing = False"}},
    {"frozen constants",
     "freezing",
     "freezing compiles the weights in as constants",
     {"do without it, if starting matters more than the speed that it gains",
      "torch._inductor.config.freezing = False"}},
    {"mkldnn tensors", "mkldnn",
     "the graph holds tensors in oneDNN's layout, as freezing makes them, and those cannot be hashed"},
    {"Runtime constant folding",
     "constant-folding",
     "constants that are folded at run time may differ from one run to the next",
     {"leave that to AOTInductor's builds",
      "torch._inductor.config.aot_inductor.use_runtime_constant_folding = False"}},
    {"torchbind", "unhashable", "the graph holds a TorchBind object, which cannot be hashed"},
    {"Reduce unsupported", "unhashable",
     "the graph takes the state of backward hooks for compiled autograd, which cannot be hashed"},
    {"unpicklable type", "unhashable", "the key holds a @, which cannot be pickled"},
    {"pickle cache key",
     "unhashable",
     "something in the key cannot be pickled, such as a lambda in torch._inductor.config",
     {"define such a function at the top of a module; PyTorch's warning names the object"}},
    {"bisect", "bisector", "the compiler bisector is on"},
    {"No shape env", "no-shape-env",
     "Inductor was called outside torch.compile, with no record of the sizes that it assumes"},
    {"requires triton", "old-triton", "the installed Triton is older than 3.2"},
    {CACHES_DISABLED,
     "disabled",
     "force_disable_caches is set",
     {"unset TORCHINDUCTOR_FORCE_DISABLE_CACHES or TORCH_COMPILE_FORCE_DISABLE_CACHES, or the "
      "setting of that name"}},
    {FX_CACHE_DISABLED,
     "disabled",
     "torch._inductor.config.fx_graph_cache is off",
     {"turn it on, with TORCHINDUCTOR_FX_GRAPH_CACHE=1"}},
    {AUTOGRAD_CACHE_DISABLED,
     "disabled",
     "torch._functorch.config.enable_autograd_cache is off",
     {"turn it on, with TORCHINDUCTOR_AUTOGRAD_CACHE=1"}},
    {BACKWARD_NEVER_RAN,
     "no-backward",
     "it was compiled for gradients, and is stored only with its backward pass, which never ran",
     {"if no gradients are needed, call it under torch.no_grad()"}},
    {"unable to serialize", "not-stored", "the compiled graph cannot be pickled"},
    {"unable to write",
     "not-stored",
     "the cache's folder could not be written to",
     {"set TORCHINDUCTOR_CACHE_DIR to a folder with room, that this user may write"}},
};

/* The function, operator, setting or type that a reason names; or NULL. */
static const char *subject_of(Context *context, Slice reason)
{
    static const struct {
        const char *open, *close;
    } places[] = {{"HigherOrderOperator: ", "\n"},
                  {"unpicklable type ", "\n"},
                  {"onfig '", "'"},
                  {"call_function target <function ", " "},
                  {"call_function target ", ". "}};
    const char *module = text_keep(context, text_between(reason, "Function module: ", ","));
    const char *name = text_keep(context, text_between(reason, "Function name: ", "\n"));
    if (module && name)
        return starts_with(module, "torch.ops.higher_order")
                   ? name
                   : context_printf(context, "%s.%s", module, name);
    for (int i = 0; !name && i < COUNT_OF(places); i++)
        name = text_keep(context, text_between(reason, places[i].open, places[i].close));
    return name;
}

static const char *fill_in(Context *context, const char *text, const char *subject)
{
    const char *mark = strchr(text, '@');
    return mark ? context_printf(context, "%.*s%s%s", (int)(mark - text), text,
                                 subject ? subject : "(unnamed)", mark + 1)
                : context_string(context, text);
}

/* Its first line, short of any address, so that two runs give the same words. */
static Bypass quote_reason(Context *context, Slice reason)
{
    const char *words =
        text_keep(context, text_between(text_between(reason, "", "\n"), "", " at 0x"));
    return (Bypass){"other", words
                                 ? context_printf(context, "PyTorch says \"%s\"", words)
                                 : context_string(context, "of something that the log leaves out")};
}

Bypass bypass_explain(const Log *log, const char *reason)
{
    Context *context = log->context;
    for (int i = 0; i < COUNT_OF(reasons); i++) {
        if (!strstr(reason, reasons[i].clue))
            continue;
        const char *subject = subject_of(context, slice_of(reason));
        Fix fix = reasons[i].fix;
        bool lacks_name =
            fix.python && strchr(fix.python, '@') && !(subject && strchr(subject, '.'));
        if (lacks_name || log_is_known_older(log, reasons[i].since))
            fix = (Fix){0};
        fix.python = fix.python ? fill_in(context, fix.python, subject) : NULL;
        return (Bypass){reasons[i].key, fill_in(context, reasons[i].clause, subject), fix};
    }
    return quote_reason(context, slice_of(reason));
}
