/* Streams, events and captures. Work runs at once, unless all is paused or a gate is in its way. */

#include "mock.h"

enum { GLOBAL_MODE = 0, RELAXED_MODE = 2, BLOCKING_SYNC = 1, BLOCKING_EVENTS_THAT_FIT = 56 };

typedef struct Stream {
    Object object;
    struct Stream *next;
    char policy[64];
    unsigned flags;
    Works works;
    long done, blocking_events;
    Graph *capture;
} Stream;

typedef struct { Object object; unsigned flags; Stream *stream; long end; Graph *capture; } Event;

_Atomic long mock_waits, mock_fills, mock_peer_copies, mock_is_hollow, mock_queries_fail;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static Stream legacy[2] = {{.next = &legacy[1]}}, *streams = legacy;
static long open_gates;
static int is_paused;
static __thread int thread_mode;

#define LOCKED(...) pthread_mutex_lock(&lock); __VA_ARGS__; pthread_mutex_unlock(&lock)
#define EACH(stream) for (Stream *stream = streams; stream; stream = stream->next)

static Stream *named(void *handle) { return handle ? alive(handle) : &legacy[current() == 2]; }

static void append(Works *works, Work work) {
    if ((works->len & (works->len - 1)) == 0) works->items = realloc(works->items, (2 * works->len + 1) * sizeof(Work));
    works->items[works->len++] = work;
}

static int run(Work work) {
    if (work.kind == WAIT) return ((Stream *)work.source)->done >= work.value;
    if (work.kind == GATE) return open_gates > work.value;
    if (!mock_is_hollow) work.kind == COPY ? memcpy(work.target, work.source, work.size) : memset(work.target, work.value, work.size);
    return 1;
}

static void run_all(void) {
    for (int has_run = !is_paused; has_run;) {
        has_run = 0;
        EACH(stream) while (stream->done < stream->works.len && run(stream->works.items[stream->done])) has_run = ++stream->done > 0;
    }
    pthread_cond_broadcast(&progress);
}

void mock_pause(int on) { LOCKED(is_paused = on; run_all()); }
void mock_open_gates(void) { LOCKED(open_gates++; run_all()); }

/* The default stream waits for the blocking streams, so their captures forbid its use. */
static Graph *capture_behind(Stream *stream) {
    if (stream != &legacy[0] && stream != &legacy[1]) return NULL;
    EACH(other) if (other->capture && other->flags == 0) return other->capture;
    return NULL;
}

static int ruin(Graph *capture, int status) { return capture ? (capture->is_invalid = 1, status) : 0; }

int breaks_a_capture(void) {
    int breaks = 0;
    LOCKED(EACH(stream) if (stream->capture && stream->capture->mode == GLOBAL_MODE && thread_mode != RELAXED_MODE) breaks = ruin(stream->capture, 1));
    return breaks;
}

static int give_locked(Stream *stream, Work work) {
    if (capture_behind(stream)) return ruin(capture_behind(stream), CAPTURE_IMPLICIT);
    if (stream->capture && stream->capture->is_invalid) return CAPTURE_INVALIDATED;
    if (work.kind == GATE) work.value = open_gates;
    append(stream->capture ? &stream->capture->works : &stream->works, work);
    run_all();
    return 0;
}

int give(void *stream, Work work) { LOCKED(int status = give_locked(named(stream), work)); return status; }

static int query(Stream *stream, long end, int waits) {
    while (waits && stream->done < end) pthread_cond_wait(&progress, &lock);
    return stream->done < end ? NOT_READY : 0;
}

static int query_stream(Stream *stream, int waits) {
    LOCKED(int status = ruin(stream->capture, CAPTURE_UNSUPPORTED) ?: ruin(capture_behind(stream), CAPTURE_IMPLICIT) ?: query(stream, stream->works.len, waits));
    return status;
}

static int query_event(Event *event, int waits) {
    LOCKED(int status = ruin(event->capture, CAPTURED_EVENT) ?: query(event->stream, event->end, waits));
    return status;
}

int wait_for_device(void) { LOCKED(EACH(stream) query(stream, stream->works.len, 1)); return 0; }

int cuCtxSynchronize(void) {
    NEEDS_CONTEXT;
    int status = 0;
    LOCKED(EACH(stream) status |= ruin(stream->capture, CAPTURE_UNSUPPORTED));
    return status ?: wait_for_device();
}

int cuMemcpyAsync(void *target, void *source, size_t size, void *stream) { NEEDS_CONTEXT; return give(stream, (Work){COPY, target, source, 0, size}); }
int cuMemsetD8Async(void *target, unsigned char byte, size_t size, void *stream) { NEEDS_CONTEXT; mock_fills++; return give(stream, (Work){FILL, target, NULL, byte, size}); }
int cuMemcpyPeerAsync(void *target, long to, void *source, long from, size_t size, void *stream) { mock_peer_copies += to != from; return cuMemcpyAsync(target, source, size, stream); }

int cuStreamCreate(Stream **stream, unsigned flags) {
    NEEDS_CONTEXT;
    *stream = new_object(sizeof(Stream), current());
    LOCKED((*stream)->flags = flags; (*stream)->next = streams; streams = *stream);
    return 0;
}

int cuStreamDestroy_v2(void *stream) { return destroy(stream); }
int cuStreamGetFlags(void *stream, unsigned *flags) { MAY_FAIL; *flags = named(stream)->flags; return 0; }
int cuStreamSynchronize(void *stream) { NEEDS_CONTEXT; NOT_IN_A_CAPTURE; return query_stream(named(stream), 1); }
int cuStreamQuery(void *stream) { NEEDS_CONTEXT; NOT_IN_A_CAPTURE; return query_stream(named(stream), 0); }
int cuStreamSetAttribute(void *stream, int id, void *value) { MAY_FAIL; memcpy(named(stream)->policy, value, 64); return 0; }
int cuStreamGetAttribute(void *stream, int id, void *value) { MAY_FAIL; memcpy(value, named(stream)->policy, 64); return 0; }

/* A stream that waits for a captured event joins that capture, and its work no longer runs. */
int cuStreamWaitEvent(void *stream, Event *event, unsigned flags) {
    NEEDS_CONTEXT;
    mock_waits++;
    if (!((Event *)alive(event))->capture) return give(stream, (Work){WAIT, NULL, event->stream, event->end});
    LOCKED(named(stream)->capture = event->capture; event->capture->has_joiner = 1);
    return 0;
}

int cuEventCreate(Event **event, unsigned flags) { NEEDS_CONTEXT; *event = new_object(sizeof(Event), current()); (*event)->flags = flags; return 0; }
int cuEventDestroy_v2(Event *event) { return destroy(event); }
int cuEventSynchronize(Event *event) { MAY_FAIL; NOT_IN_A_CAPTURE; return mock_fault ?: query_event(alive(event), 1); }
int cuEventQuery(Event *event) { MAY_FAIL; NOT_IN_A_CAPTURE; return mock_fault ?: mock_queries_fail ?: query_event(alive(event), 0); }

int cuEventRecord(Event *event, void *handle) {
    NEEDS_CONTEXT;
    Stream *stream = named(handle);
    LOCKED(
        int status = ruin(capture_behind(stream), CAPTURE_IMPLICIT);
        event->stream = stream, event->end = stream->works.len, event->capture = stream->capture;
        if (event->flags & BLOCKING_SYNC && ++stream->blocking_events > BLOCKING_EVENTS_THAT_FIT) query(stream, event->end, 1));
    return status;
}

int cuThreadExchangeStreamCaptureMode(int *mode) { int old = thread_mode; thread_mode = *mode; *mode = old; return 0; }

int cuStreamIsCapturing(void *handle, int *status) {
    MAY_FAIL;
    Stream *stream = named(handle);
    LOCKED(*status = stream->capture ? 1 + stream->capture->is_invalid : 0; int is_implicit = capture_behind(stream) != NULL);
    return mock_fault ?: is_implicit ? CAPTURE_IMPLICIT : 0;
}

int cuStreamBeginCapture_v2(void *stream, int mode) {
    MAY_FAIL;
    Graph *graph = new_object(sizeof(Graph), 0);
    LOCKED(graph->mode = mode; named(stream)->capture = graph);
    return 0;
}

/* The capture ends even when the call is made to fail. */
int cuStreamEndCapture(void *handle, Graph **graph) {
    LOCKED(Graph *capture = named(handle)->capture; EACH(stream) if (stream->capture == capture) stream->capture = NULL);
    if (!capture) return INVALID_VALUE;
    int status = is_failing() ? UNKNOWN : capture->is_invalid ? CAPTURE_INVALIDATED : capture->has_joiner ? CAPTURE_UNJOINED : 0;
    *graph = status ? (destroy(capture), NULL) : capture;
    return status;
}
