/* Unwinds copies of this program's own stack, taken as the kernel side would take them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "record/stack.h"
#include "stack/file.h"
#include "stack/unwind.h"
#include "util/text.h"
#include "util/util.h"

#if defined(__aarch64__)
enum { DWARF_FP = 29, DWARF_SP = 31, DWARF_PC = 32 };
#else
enum { DWARF_FP = 6, DWARF_SP = 7, DWARF_PC = 16 };
#endif

#define PAGE 4096
#define TERABYTE (INT64_C(1) << 40)

static struct np_stack_event event;
static volatile int call_line;

static void event_reset(void)
{
	memset(&event, 0, sizeof(event));
	event.head.time_ns = clock_ns(CLOCK_MONOTONIC);
	event.call.pid = event.call.tid = getpid();
}

static __attribute__((noinline)) void capture(void)
{
	int memory = open("/proc/self/mem", O_RDONLY);
	ucontext_t context;

	event_reset();
	getcontext(&context);
#if defined(__aarch64__)
	memcpy(event.call.regs, context.uc_mcontext.regs, sizeof(context.uc_mcontext.regs));
	event.call.regs[DWARF_SP] = context.uc_mcontext.sp;
	event.call.regs[DWARF_PC] = context.uc_mcontext.pc;
#else
	event.call.regs[3] = context.uc_mcontext.gregs[REG_RBX];
	event.call.regs[DWARF_FP] = context.uc_mcontext.gregs[REG_RBP];
	event.call.regs[DWARF_SP] = context.uc_mcontext.gregs[REG_RSP];
	event.call.regs[DWARF_PC] = context.uc_mcontext.gregs[REG_RIP];
#endif
	event.call.size =
		pread(memory, event.stack, NP_STACK_BYTES, (off_t)event.call.regs[DWARF_SP]);
	close(memory);
}

static inline __attribute__((always_inline)) void inlined_writer(void)
{
	capture(), call_line = __LINE__;
}

static __attribute__((noinline)) void outer_writer(void)
{
	inlined_writer();
}

/* The frames, a line each. */
static const char *unwind(struct unwinder *unwinder)
{
	static char text[16384];
	struct stack *stack = unwinder_unwind(unwinder, &event);

	text[0] = '\0';
	for (size_t i = 0; stack && i < stack->count; i++)
		text_append(text, sizeof(text), "%s\n",
			    frame_format(&stack->frames[i], (char[FRAME_SIZE]){}));
	free(stack);
	return text;
}

static void assert_has(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("no '%s' in:\n%s", part, text);
}

static void names_functions_lines_and_inlined_calls(void **state)
{
	const char *text;
	char expected[128];

	outer_writer();
	text = unwind(*state);
	snprintf(expected, sizeof(expected),
		 "\ninlined_writer at test_unwind.c:%d (test_unwind, inlined)\nouter_writer at ",
		 call_line);
	assert_has(text, expected);
	assert_has(text, "\n_cmocka_run_group_tests");
	assert_string_equal(strchr(strstr(text, "\nmain at test_unwind.c:"), '('),
			    "(test_unwind)\n");
}

static void on_signal(int number)
{
	outer_writer(), call_line = number;
}

static void passes_through_a_signal_handler(void **state)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	raise(SIGUSR1);
	assert_has(unwind(*state), "\npasses_through_a_signal_handler at ");
}

static void stops_where_the_copy_ends(void **state)
{
	const char *text;

	outer_writer();
	event.call.size = 0;
	text = unwind(*state);
	assert_has(text, "capture at ");
	assert_null(strstr(text, "outer_writer"));
}

static void never_shows_data_from_the_stack(void **state)
{
	outer_writer();
	memset(event.stack, 'A', sizeof(event.stack));
	event.call.size = UINT32_MAX;
	assert_has(unwind(*state), "capture at ");
	assert_null(strstr(unwind(*state), "4141"));
}

static void *map_code(void *address, const char *path)
{
	int fd = path ? open(path, O_RDONLY) : -1;
	int flags = MAP_PRIVATE | (path ? 0 : MAP_ANONYMOUS) | (address ? MAP_FIXED : 0);
	char *code = mmap(address, PAGE, PROT_READ | PROT_EXEC, flags, fd, 0);

	assert_ptr_not_equal(code, MAP_FAILED);
	if (path)
		close(fd);
	event_reset();
	event.call.regs[DWARF_PC] = (uintptr_t)code + 0x11;
	return code;
}

static void notices_files_mapped_and_replaced(void **state)
{
	void *code;

	outer_writer();
	unwind(*state);
	code = map_code(NULL, "/usr/bin/true");
	assert_string_equal(unwind(*state), "0x10 (true)\n");
	map_code(code, "/usr/bin/false");
	assert_string_equal(unwind(*state), "0x10 (false)\n");
	munmap(code, PAGE);
}

/* A copy of this process, which execs cat when `*go` is closed and ends when `*input` is. */
static pid_t twin_start(int *go, int *execed, int *input)
{
	int pipes[3][2];
	pid_t pid;
	char byte;

	for (int i = 0; i < 3; i++)
		assert_int_equal(pipe2(pipes[i], O_CLOEXEC), 0);
	pid = fork();
	if (pid == 0) {
		close(pipes[0][1]);
		dup2(pipes[2][0], STDIN_FILENO);
		if (read(pipes[0][0], &byte, 1) == 0)
			execl("/bin/cat", "cat", NULL);
		_exit(1);
	}
	close(pipes[0][0]), close(pipes[1][1]), close(pipes[2][0]);
	*go = pipes[0][1], *execed = pipes[1][0], *input = pipes[2][1];
	return pid;
}

static void remembers_a_process_that_has_exited(void **state)
{
	int go, execed, input;
	pid_t pid = twin_start(&go, &execed, &input);

	outer_writer();
	event.call.pid = event.call.tid = pid;
	assert_has(unwind(*state), "\nmain at ");
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	assert_has(unwind(*state), "\nmain at ");
	close(go), close(execed), close(input);
}

static void forgets_the_program_before_an_exec(void **state)
{
	int go, execed, input;
	pid_t pid = twin_start(&go, &execed, &input);
	time_t deadline = time(NULL) + 10;
	char byte;

	outer_writer();
	event.call.pid = event.call.tid = pid;
	assert_has(unwind(*state), "\nmain at ");
	close(go);
	assert_int_equal(read(execed, &byte, 1), 0);
	/* The exec closes descriptors before it has finished loading. */
	while (strstr(unwind(*state), "test_unwind") && time(NULL) < deadline)
		;
	assert_null(strstr(unwind(*state), "test_unwind"));
	close(execed), close(input);
	waitpid(pid, NULL, 0);
}

static const char *perf_map_path(void)
{
	static char path[48];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	return path;
}

static void perf_map_append(const void *start, const char *rest)
{
	FILE *map = fopen(perf_map_path(), "a");

	assert_non_null(map);
	if (start)
		fprintf(map, "%lx ", (uintptr_t)start);
	fputs(rest, map);
	fclose(map);
}

static void follows_a_perf_map_as_it_grows(void **state)
{
	void *code = map_code(NULL, NULL);

	assert_string_equal(unwind(*state), "?? (generated code)\n");
	perf_map_append(NULL, "nonsense\n\n");
	perf_map_append(code, "20 JS:*send app.js:3\r\n");
	assert_string_equal(unwind(*state), "JS:*send app.js:3 (perf map)\n");
	perf_map_append(code, "10 ends_just_before\n");
	perf_map_append(code, "0x20 half_wri");
	assert_string_equal(unwind(*state), "JS:*send app.js:3 (perf map)\n");
	perf_map_append(NULL, "tten\xff\n");
	assert_string_equal(unwind(*state), "half_written\\xff (perf map)\n");
	munmap(code, PAGE);
}

static void reads_only_the_end_of_a_huge_perf_map(void **state)
{
	void *code = map_code(NULL, NULL);

	perf_map_append(code, "20 old\n");
	assert_int_equal(truncate(perf_map_path(), TERABYTE), 0);
	perf_map_append(NULL, "\n");
	perf_map_append(code, "20 new\n");
	assert_string_equal(unwind(*state), "new (perf map)\n");
	munmap(code, PAGE);
}

static void does_not_wait_on_a_fifo(void **state)
{
	void *code = map_code(NULL, NULL);

	assert_int_equal(mkfifo(perf_map_path(), 0600), 0);
	assert_string_equal(unwind(*state), "?? (generated code)\n");
	munmap(code, PAGE);
}

/* A copy of this program, in a huge sparse file, in which one section claims another size. */
static int resized_copy(const char *name, uint64_t section_size)
{
	int self = open("/proc/self/exe", O_RDONLY), copy = memfd_create("elf", 0);
	size_t size = lseek(self, 0, SEEK_END);
	char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, self, 0);
	Elf64_Ehdr *header = (Elf64_Ehdr *)bytes;
	Elf64_Shdr *sections = (Elf64_Shdr *)(bytes + header->e_shoff);
	const char *names = bytes + sections[header->e_shstrndx].sh_offset;

	for (int i = 0; i < header->e_shnum; i++)
		if (strcmp(names + sections[i].sh_name, name) == 0)
			sections[i].sh_size = section_size;
	assert_int_equal(write(copy, bytes, size), size);
	assert_int_equal(ftruncate(copy, 2 * TERABYTE), 0);
	munmap(bytes, size);
	close(self);
	return copy;
}

static void leaves_out_tables_past_the_size_limit(void **state)
{
	struct elf_tables tables;

	(void)state;
	assert_true(elf_tables_read(&tables, resized_copy(".debug_info", TERABYTE), ELF_WHOLE));
	assert_null(tables.dwarf);
	assert_non_null(tables.symbols);
	assert_non_null(tables.eh_frame);
	elf_tables_free(&tables);
	assert_false(elf_tables_read(&tables, resized_copy(".symtab", TERABYTE), ELF_WHOLE));
	assert_false(elf_tables_read(&tables, resized_copy(".shstrtab", TERABYTE), ELF_WHOLE));
}

static void a_string_ends_inside_its_section(void **state)
{
	struct elf_tables tables;

	(void)state;
	assert_true(elf_tables_read(&tables, resized_copy(".debug_str", 2), ELF_WHOLE));
	assert_in_range(strlen(dwarf_getstring(tables.dwarf, 0, NULL)), 0, 1);
	elf_tables_free(&tables);
}

static int setup(void **state)
{
	unlink(perf_map_path());
	*state = unwinder_new(NULL, NULL);
	return 0;
}

static int teardown(void **state)
{
	unlink(perf_map_path());
	unwinder_free(*state);
	return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(names_functions_lines_and_inlined_calls),
		TEST(passes_through_a_signal_handler),
		TEST(stops_where_the_copy_ends),
		TEST(never_shows_data_from_the_stack),
		TEST(notices_files_mapped_and_replaced),
		TEST(remembers_a_process_that_has_exited),
		TEST(forgets_the_program_before_an_exec),
		TEST(follows_a_perf_map_as_it_grows),
		TEST(reads_only_the_end_of_a_huge_perf_map),
		TEST(does_not_wait_on_a_fifo),
		TEST(leaves_out_tables_past_the_size_limit),
		TEST(a_string_ends_inside_its_section),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
