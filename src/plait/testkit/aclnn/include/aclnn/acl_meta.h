// Lets a header that was written for the device build on a CPU.
#include "../plait_aclnn.h"
