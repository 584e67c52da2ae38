/* A program that prints nothing. It asks cuDNN for its version, and then ends as its first argument says. */
#include <process.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#ifndef FUNCTION
#define FUNCTION cudnnGetVersion
#endif
__declspec(dllimport) size_t FUNCTION(void);
__declspec(dllimport) int cudnnGetProperty(int type, int *value);

int main(int count, char **words) {
    const char *ending = count > 1 ? words[1] : "";
    if (FUNCTION() == 0) return 2;
    if (strcmp(ending, "crash") == 0) cudnnGetProperty(0, (int *)8);
    if (strcmp(ending, "stall") == 0) Sleep(INFINITE);
    if (strcmp(ending, "leave-a-child") == 0) _spawnl(_P_NOWAIT, words[0], "demo", "stall", words[2], NULL);
    return (int)strtoul(ending, NULL, 0);
}
