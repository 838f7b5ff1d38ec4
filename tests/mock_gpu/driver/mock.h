/* A stand-in for libcuda, libcudart and libnvidia-ml, to inject faults and to hold up work.
 * It has two devices, whose memory is the host's. It aborts where the real driver would crash. */

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, NOT_READY = 600, NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901, CAPTURE_UNJOINED = 904, CAPTURE_IMPLICIT = 906,
    CAPTURED_EVENT = 907, UNKNOWN = 999
};

/* The test reads and writes the variables that start with `mock_` by name. */
extern _Atomic long mock_device_bytes, mock_listed_pid, mock_fault, mock_cannot_map, mock_is_hollow;

int is_failing(void);
/* The context of device n is the number n + 1. */
long current(void);

#define MAY_FAIL if (is_failing()) return UNKNOWN
#define NEEDS_CONTEXT MAY_FAIL; if (!current()) return INVALID_CONTEXT; if (mock_fault) return mock_fault
/* A capture in the global mode forbids such a call on every thread that has not relaxed its mode. */
#define NOT_IN_A_CAPTURE if (breaks_a_capture()) return CAPTURE_UNSUPPORTED

int breaks_a_capture(void);
int wait_for_device(void);

/* Objects are counted, and never really freed, so that a use of a dead one is noticed. */
typedef struct Object { struct Object *next; long context; int is_dead; void (*at_reset)(struct Object *); } Object;

void *new_object(size_t size, long context);
void *alive(void *object);
/* A destroyed object is gone even when the call is made to fail, so any that is left is a leak. */
int destroy(void *object);

typedef struct { enum { COPY, FILL, WAIT, GATE } kind; void *target; void *source; long value; size_t size; } Work;
typedef struct { Work *items; long len; } Works;
typedef struct { Object object; Works works; int mode, is_invalid, has_joiner; } Graph;

int give(void *stream, Work work);
