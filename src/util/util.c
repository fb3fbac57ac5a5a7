#include "util/util.h"

#include <link.h>
#include <malloc.h>
#include <stdarg.h>
#include <sys/mman.h>

void log_error(const char *format, ...)
{
	char raw[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);
	fprintf(stderr, "nagleprobe: %s\n", SAFE(raw));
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
	return must(calloc(1, size ?: 1));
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

void close_fd(const int *fd)
{
	int error = errno;

	if (*fd >= 0)
		close(*fd);
	errno = error;
}

void close_file(FILE **file)
{
	if (*file)
		fclose(*file);
}

void close_dir(DIR **folder)
{
	if (*folder)
		closedir(*folder);
}

const char *file_start(int folder, const char *path, char *text, size_t size)
{
	AUTO_FD fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
	ssize_t length = read(fd, text, size - 1);

	text[MAX(length, 0)] = '\0';
	return text;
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

static int segments_shed(struct dl_phdr_info *object, size_t size UNUSED, void *unused UNUSED)
{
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
