#include "util/util.h"

#include <link.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/text.h"

static void log_line(const char *prefix, const char *format, va_list args)
{
	char raw[2048], safe[4096];

	vsnprintf(raw, sizeof(raw), format, args);
	fprintf(stderr, "nagleprobe: %s%s\n", prefix, text_for_terminal(raw, safe, sizeof(safe)));
}

void log_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_line("", format, args);
	va_end(args);
}

void log_warning(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_line("warning: ", format, args);
	va_end(args);
}

void *must(void *allocated)
{
	if (!allocated) {
		log_error("out of memory");
		exit(EXIT_FAILED);
	}
	return allocated;
}

void *xalloc(size_t size)
{
	return must(calloc(1, size ? size : 1));
}

void *xshare(size_t size)
{
	void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	return must(shared == MAP_FAILED ? NULL : shared);
}

void *xcopy(const void *source, size_t size)
{
	return memcpy(xalloc(size), source, size);
}

char *xstrdup(const char *text)
{
	return xcopy(text, strlen(text) + 1);
}

uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t wall_clock_us(void)
{
	return (int64_t)(clock_ns(CLOCK_REALTIME) / 1000);
}

unsigned int hash_words(const void *key, size_t size)
{
	uint64_t hash = 0, word;

	for (size_t at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
		memcpy(&word, (const char *)key + at, sizeof(word));
		hash = (hash ^ word ^ hash >> 32) * 0x9e3779b97f4a7c15;
	}
	return hash >> 32;
}

static int segments_shed(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
	     at++) {
		uintptr_t start = roundup(object->dlpi_addr + at->p_vaddr, getpagesize());
		uintptr_t end =
			(object->dlpi_addr + at->p_vaddr + at->p_memsz) & -(uintptr_t)getpagesize();

		if (at->p_type == PT_LOAD && !(at->p_flags & PF_W) && start < end)
			madvise((void *)start, end - start, MADV_DONTNEED);
	}
	return 0;
}

void memory_shed(void)
{
	malloc_trim(0);
	dl_iterate_phdr(segments_shed, NULL);
}
