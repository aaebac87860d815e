/* A stand-in for CUDA's driver. STANDIN_GPUS lists compute capabilities, as "75,86". Its memory is the host's. */
#include <stdlib.h>
#include <string.h>

static int context;

static int items(const char *list, int *found) {
    int count = 0;
    for (char *end; list && *list; list = *end ? end + 1 : end) found[count++] = strtol(list, &end, 10);
    return count;
}

static int visible(int *found) {
    int all[16], chosen[16], count = items(getenv("STANDIN_GPUS"), all), seen = 0;
    const char *allotted = getenv("CUDA_VISIBLE_DEVICES");
    for (int i = 0, n = allotted ? items(allotted, chosen) : count; i < n; i++) {
        if (allotted && chosen[i] >= count) break;
        found[seen++] = all[allotted ? chosen[i] : i];
    }
    return seen;
}

int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int *count) { int found[16]; *count = visible(found); return 0; }
int cuDevicePrimaryCtxRetain(void **out, int gpu) { *out = &context; return 0; }
int cuCtxSetCurrent(void *current) { context = current == &context; return 0; }
/* STANDIN_SPOILED is an error that stays, as 700 does. STANDIN_FREE_MIB is the memory that is free. */
int cuCtxSynchronize(void) { return getenv("STANDIN_SPOILED") ? atoi(getenv("STANDIN_SPOILED")) : 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) {
    *total = *free = (size_t)(getenv("STANDIN_FREE_MIB") ? atoi(getenv("STANDIN_FREE_MIB")) : 8192) << 20;
    return 0;
}
int cuMemAlloc_v2(void **address, size_t size) { *address = malloc(size); return context ? 0 : 201; }
int cuMemcpyHtoD_v2(void *address, const void *data, size_t size) { memcpy(address, data, size); return 0; }

int cuDeviceGetAttribute(int *value, int which, int gpu) {
    int found[16];
    if (gpu >= visible(found) || (which != 75 && which != 76)) return 1;
    *value = which == 75 ? found[gpu] / 10 : found[gpu] % 10;
    return 0;
}
