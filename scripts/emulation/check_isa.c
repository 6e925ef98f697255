/* Fails unless argv[1] is both the widest available instruction set and a new handle's choice.
 * Without this, an emulator with the wrong features would pass the tests on other kernels. */
#include <infiniop.h>

#include <stdio.h>
#include <string.h>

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
    printf("; in use: %s\n", chosen);

    int wrong = strcmp(widest, argv[1]) != 0 || strcmp(chosen, argv[1]) != 0;
    if (wrong) printf("FAILED: expected %s\n", argv[1]);
    infiniopDestroyHandle(handle);
    return wrong;
}
