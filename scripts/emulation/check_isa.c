/* Fails unless argv[1] is both the widest available instruction set and a new handle's choice, with
 * the processor's latest extensions after it. Without this, an emulator with the wrong features
 * would pass the tests on other kernels. */
#include <infiniop.h>

#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

static const char *extension(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bf16"))
        return __builtin_cpu_supports("avxvnni") ? "+bf16+avxvnni" : "+bf16";
    if (__builtin_cpu_supports("avx512vnni")) return "+vnni";
#elif defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) return "+dotprod";
#endif
    return "";
}

int main(int argc, char **argv) {
    const char *widest = "", *chosen = "";
    infiniopHandle_t handle;
    if (argc != 2 || infiniopCreateHandle(&handle) || infiniopGetIsa(handle, &chosen)) {
        fputs("check_isa: cannot ask a handle for its instruction set\n", stderr);
        return 2;
    }
    printf("Instruction sets:");
    for (int i = 0; infiniopAvailableIsa(i); ++i)
        printf(" %s", widest = infiniopAvailableIsa(i));
    char in_use[32];
    snprintf(in_use, sizeof in_use, "%s%s", chosen, extension());
    printf("; in use: %s\n", in_use);

    int wrong = strcmp(widest, chosen) != 0 || strcmp(in_use, argv[1]) != 0;
    if (wrong) printf("FAILED: expected %s\n", argv[1]);
    infiniopDestroyHandle(handle);
    return wrong;
}
