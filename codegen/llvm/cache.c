#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): link.h */
#include "codegen/llvm/cache.h"

#include <link.h>
#include <stdatomic.h>
#include <stdio.h>

enum { DISK_LIMIT = 256 << 20, MEMORY_LIMIT = 64 << 20, DIGEST_SIZE = LLVM_BLAKE3_OUT_LEN };

typedef struct Kept {
    const struct Kept *next;
    CacheKey key;
    size_t size;
    char object[];
} Kept;

/* What the models of a process share. It only grows, so it needs no lock. */
static const Kept *_Atomic kept[UINT8_MAX + 1];
static atomic_size_t kept_size;

static const Kept *_Atomic *bucket_of(const CacheKey *key)
{
    return &kept[strtol((char[]){key->digits[0], key->digits[1], '\0'}, NULL, 16)];
}

static void remember(const CacheKey *key, const char *object, size_t size)
{
    size_t total = atomic_fetch_add(&kept_size, size) + size;
    Kept *entry = total <= MEMORY_LIMIT ? malloc(sizeof *entry + size) : NULL;
    if (!entry)
        return;
    *entry = (Kept){NULL, *key, size};
    memcpy(entry->object, object, size);
    while (!atomic_compare_exchange_weak(bucket_of(key), &entry->next, entry))
        continue;
}

static LLVMMemoryBufferRef recall(const CacheKey *key)
{
    for (const Kept *entry = *bucket_of(key); entry; entry = entry->next) {
        if (strcmp(entry->key.digits, key->digits) == 0)
            return LLVMCreateMemoryBufferWithMemoryRangeCopy(entry->object, entry->size, "");
    }
    return NULL;
}

typedef struct {
    uintptr_t address;
    Buffer *out;
} BuildSearch;

static bool holds(const struct dl_phdr_info *file, uintptr_t address)
{
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
         part++) {
        if (part->p_type == PT_LOAD && address - file->dlpi_addr - part->p_vaddr < part->p_memsz)
            return true;
    }
    return false;
}

static int append_notes(struct dl_phdr_info *file, size_t size, void *state)
{
    (void)size;
    BuildSearch *search = state;
    if (!holds(file, search->address))
        return 0;
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
         part++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers */
        const char *notes = (const char *)(file->dlpi_addr + part->p_vaddr);
        if (part->p_type == PT_NOTE)
            buffer_append(search->out, notes, part->p_memsz);
    }
    return 1;
}

/* The notes of the file that holds a function have its build id: the linker's hash of it. */
static void append_build(uintptr_t function, Buffer *out)
{
    dl_iterate_phdr(append_notes, &(BuildSearch){function, out});
}

static void digest(const void *first, size_t first_size, const void *second, size_t second_size,
                   uint8_t out[DIGEST_SIZE])
{
    llvm_blake3_hasher hasher;
    llvm_blake3_hasher_init(&hasher);
    llvm_blake3_hasher_update(&hasher, first, first_size);
    llvm_blake3_hasher_update(&hasher, second, second_size);
    llvm_blake3_hasher_finalize(&hasher, out, DIGEST_SIZE);
}

void cache_open(Cache *cache, const char *folder, const char *target)
{
    unsigned version[3];
    Buffer builds = {0};
    LLVMGetVersion(&version[0], &version[1], &version[2]);
    buffer_append(&builds, version, sizeof version);
    append_build((uintptr_t)cache_open, &builds);
    append_build((uintptr_t)LLVMGetVersion, &builds);
    *cache = (Cache){true, folder ? strdup(folder) : NULL};
    digest(target, strlen(target) + 1, builds.data, builds.length, cache->salt);
    buffer_free(&builds);
}

void cache_free(Cache *cache)
{
    free(cache->folder);
}

CacheKey cache_key(const Cache *cache, LLVMMemoryBufferRef bitcode)
{
    CacheKey key;
    uint8_t bytes[DIGEST_SIZE];
    digest(cache->salt, DIGEST_SIZE, LLVMGetBufferStart(bitcode), LLVMGetBufferSize(bitcode),
           bytes);
    for (size_t i = 0; i < DIGEST_SIZE; i++)
        (void)snprintf(key.digits + 2 * i, 3, "%02x", bytes[i]);
    return key;
}

/* A file is an object and then a seal: the hash of its key and the object. */
static void read_file(const Cache *cache, const CacheKey *key, LLVMMemoryBufferRef *object)
{
    Buffer file = {0};
    if (cache_folder_read((CacheFolder){cache->folder, DISK_LIMIT}, key->digits, &file) &&
        file.length > DIGEST_SIZE) {
        size_t size = file.length - DIGEST_SIZE;
        uint8_t seal[DIGEST_SIZE];
        digest(key, sizeof *key, file.data, size, seal);
        if (memcmp(seal, file.data + size, sizeof seal) == 0) {
            remember(key, file.data, size);
            *object = LLVMCreateMemoryBufferWithMemoryRangeCopy(file.data, size, "");
        }
    }
    buffer_free(&file);
}

static void write_file(const Cache *cache, const CacheKey *key, const char *object, size_t size)
{
    Buffer file = {0};
    uint8_t seal[DIGEST_SIZE];
    digest(key, sizeof *key, object, size, seal);
    buffer_append(&file, object, size);
    buffer_append(&file, seal, sizeof seal);
    cache_folder_write((CacheFolder){cache->folder, DISK_LIMIT}, key->digits, &file);
    buffer_free(&file);
}

LLVMMemoryBufferRef cache_find(const Cache *cache, const CacheKey *key)
{
    LLVMMemoryBufferRef object = cache->is_on ? recall(key) : NULL;
    if (!object && cache->folder)
        read_file(cache, key, &object);
    return object;
}

void cache_keep(const Cache *cache, const CacheKey *key, LLVMMemoryBufferRef object)
{
    if (cache->is_on)
        remember(key, LLVMGetBufferStart(object), LLVMGetBufferSize(object));
    if (cache->folder)
        write_file(cache, key, LLVMGetBufferStart(object), LLVMGetBufferSize(object));
}
