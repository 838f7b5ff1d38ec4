/* One of everything that real headers use. */

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KINDS_COUNT (3 * 4 + 1)
#define KINDS_NEGATIVE (-KINDS_COUNT)
#define KINDS_HUGE 0xffffffffffffffffull
#define KINDS_RATIO 0.1f
#define KINDS_NEVER (1.0 / 0.0)
#define KINDS_TITLE "say \"h\xe9\"\n" "again"
#define KINDS_SPLICED (1 \
| 2 \
)
#define KINDS_TWICE(x) (2 * (x))
#define KINDS_OPEN {
#define KINDS_AFTER_OPEN 7
#define None 0
static const short kinds_small = -5;

typedef enum { MODE_OFF = -1, MODE_ON = 1 << 2, MODE_BOTH = MODE_ON | sizeof(short) } mode;
enum { ANONYMOUS_VALUE = 'a' };
#define MODE_DEFAULT MODE_ON

typedef struct { unsigned a : 3; int b : 5; bool c : 1; int : 0; mode d : 4; uint64_t e : 40; char tail; } flags;
typedef struct __attribute__((packed)) { char tag; uint32_t size; double weight; char more[8]; } packed;
typedef struct __attribute__((aligned(64))) { int value; } wide;
typedef struct { char first; _Alignas(32) int second; long double third; } odd;
typedef struct __attribute__((packed)) { char tag; float value; } small_packed;
typedef struct { size_t count; short items[]; } flexible;
typedef struct { int kind; union { float real; struct { short low, high; }; }; struct { int x, y; } corners[2]; bool ok; } mixed;
typedef struct { int fooBar, foo_bar, set_x, x, type, self; } clashing;
typedef struct { float x; double y; } point;
typedef struct { int level; point origin; char key[4]; } options;
typedef struct handle *handle;
struct stat_like { int size; };

typedef struct node {
    struct node **children;
    int child_count;
    const char *label;
    int (*visit)(struct node *);
} node;

typedef point transform(point, bool);
typedef enum { RESULT_OK, RESULT_BUSY } result;

extern int kinds_freed;
extern const char kinds_version[];
extern const point kinds_unit;
extern __thread int kinds_per_thread;

int stat_like(struct stat_like *stat_like);
flags flags_make(void);
int flags_sum(flags given);
double packed_sum(const packed *given);
flexible *flexible_make(size_t count);
point apply(transform *change, point start);
double sum(int count, ...);
int sum_list(int count, va_list list);
bool is_even(int value);
float _Complex twice(float _Complex value);
int renamed_v2(int value);
#define renamed renamed_v2
int labelled(void) __asm__("labelled_symbol");
const char *result_text(result value);
result try_it(int fail);
node *node_make(int children);
void node_free(node *root);
size_t node_label_length(const node *root);
void node_fill(node *target);

long double too_long(void);
small_packed by_odd_value(void);
void never_defined(void);

static inline int inline_even(int (*test)(int), const int values[2]) { return is_even(values[1]) + (test != NULL); }
