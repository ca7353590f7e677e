/* The functions of examples/probe.rs. */
enum { SITE, FULL };
int probe_take(int mode);
int probe_print(int mode);
const char *probe_note(void);
void probe_libraries_changed(void);
void probe_set_room(int definitions);

/* Keeps a function whole, and under its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
