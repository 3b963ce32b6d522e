#include "analysis/explain/fusion/fusion_on_gpu.h"

#include "analysis/compile/program_device.h"
#include "analysis/explain/fusion/fusion_findings.h"
#include "analysis/fusion/nnc_rules.h"

static bool is_stopped_by_cpu(const FusionReport *report)
{
    if (report->groups.count)
        return false;
    FOR_EACH (entry, &report->unfused) {
        if (nnc_blames_cpu(entry->verdict))
            return true;
    }
    return false;
}

void gpu_trial_run(GpuTrial *trial, const FusionReport *on_cpu)
{
    *trial =
        (GpuTrial){is_stopped_by_cpu(on_cpu) && !call_uses_cuda(on_cpu->compilation.job.calls)};
    if (!trial->applies)
        return;
    Job job = on_cpu->compilation.job;
    trial->program = program_on_gpu(job.program, job.input, job.calls, job.call_count);
    job.program = &trial->program;
    job.input = trial->program.graph;
    job.calls = trial->program.calls.items;
    Diagnostic diagnostic = {0};
    if (!fusion_report(&trial->report, &job, NULL, &diagnostic))
        trial->failure = context_string(job.input->context, diagnostic.message);
    else if (is_stopped_by_cpu(&trial->report)) /* the graph itself keeps its work there */
        trial->applies = false;
    trial->report.is_supposed = true;
}

void gpu_trial_free(GpuTrial *trial)
{
    fusion_report_free(&trial->report);
    program_free(&trial->program);
}

void gpu_trial_findings(GpuTrial *trial, const FusionReport *on_cpu, Report *report)
{
    Section *section = trial->failure ? report_add_section(report, (Section){&fusion_topic})
                                      : fusion_findings(&trial->report, NULL, report);
    Screen on_gpu = section->opening, *screen = &section->opening;
    screen->text = (Buffer){0};
    fusion_print_headline(on_cpu, screen);
    screen_paragraph(
        screen, 2, STYLE_PLAIN,
        "On the CPU, NNC needs LLVM, which PyTorch's official wheels have lacked since "
        "2.1. If yours has it (torch._C._llvm_enabled()), add --set cpu_fusion=true.  [%s]",
        reason_key(REASON_FUSION_OFF));
    screen_newline(screen);
    if (trial->failure)
        screen_paragraph(screen, 0, STYLE_PLAIN,
                         "On a GPU (--device cuda), the call would fail: %s", trial->failure);
    buffer_puts(&screen->text, buffer_text(&on_gpu.text));
    buffer_free(&on_gpu.text);
}
