/* libnvidia-ml. */
#include "common.h"

nvmlReturn_t nvmlInit_v2(void) { return injected(__func__, ""); }

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    *device = (nvmlDevice_t) "stand-in";
    return strlen(uuid) == 40 && !strncmp(uuid, "GPU-", 4) ? 0 : 6;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned *mhz) {
    *mhz = 1000;
    return device && clock == 1 ? 0 : 2;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) {
    *reasons = setting("STANDIN_THROTTLE", 0);
    return device ? 0 : 2;
}
