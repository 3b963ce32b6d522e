#include "analysis/compile/gpus.h"

static const GpuModel models[] = {
#define X(key, name, architecture, count, bandwidth, single, twice, rough, half, brain, threads, \
          shared)                                                                                \
    {key,                                                                                        \
     name,                                                                                       \
     architecture,                                                                               \
     count,                                                                                      \
     (bandwidth)*1e9,                                                                            \
     {(single)*1e12, (twice)*1e12, (rough)*1e12, (half)*1e12, (brain)*1e12},                     \
     threads,                                                                                    \
     (shared)*1024},
#include "analysis/compile/gpus.def"
#undef X
};

static const GpuModel *first_of(const char *architecture)
{
    for (const GpuModel *model = models; model < models + COUNT_OF(models); model++) {
        if (gpu_has_architecture(model, architecture))
            return model;
    }
    return NULL;
}

const GpuModel *settings_gpu(const Settings *settings)
{
    const GpuModel *model =
        settings->gpu ? &models[settings->gpu - 1] : first_of(settings->cuda_arch);
    return model ? model : first_of("sm_90");
}

const char *settings_cuda_arch(const Settings *settings)
{
    return *settings->cuda_arch ? settings->cuda_arch : settings_gpu(settings)->architecture;
}

/* A letter after the number only allows more instructions. */
bool gpu_has_architecture(const GpuModel *gpu, const char *architecture)
{
    size_t length = strlen(gpu->architecture);
    return strncmp(architecture, gpu->architecture, length) == 0 &&
           (!architecture[length] || architecture[length] >= 'a');
}

static int round_up(int count, int unit)
{
    return (count + unit - 1) / unit * unit;
}

/* A warp takes its registers from one of four files. From sm_80 on, the driver keeps 1 KiB of
 * shared memory for each block. */
double gpu_occupancy(const GpuModel *gpu, int block_threads, int registers, int shared_size)
{
    enum { WARP = 32, FILES = 4, FILE_REGISTERS = 16384, REGISTER_UNIT = 256 };
    bool is_turing = gpu_has_architecture(gpu, "sm_75");
    int warps = FILES * (FILE_REGISTERS / round_up(MAX(registers, 1) * WARP, REGISTER_UNIT));
    int shared = is_turing ? round_up(shared_size, 256) : round_up(shared_size + 1024, 128);
    int blocks = MIN(warps * WARP, gpu->threads) / block_threads;
    blocks = shared ? MIN(blocks, gpu->shared_size / shared) : blocks;
    return (double)blocks * block_threads / gpu->threads;
}
