#include "os/file.h"

bool path_is_standard(const char *path)
{
	return !path || !strcmp(path, "-");
}

static bool stat_regular(const char *path, int standard, struct stat *status)
{
	return !(path_is_standard(path) ? fstat(standard, status) : stat(path, status)) &&
	       S_ISREG(status->st_mode);
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool path_would_overwrite(const char *output, const char *input)
{
	struct stat written, read;

	return stat_regular(output, STDOUT_FILENO, &written) &&
	       stat_regular(input, STDIN_FILENO, &read) && same_inode(&written, &read);
}

/* Returns the file's own name, or NULL if its folder does not exist. */
static const char *stat_folder(const char *path, struct stat *status)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;

	return stat(FORMAT("%.*s.", (int)(name - path), path), status) ? NULL : name;
}

bool path_same_output(const char *one, const char *other)
{
	struct stat a, b;

	if (stat_regular(one, STDOUT_FILENO, &a) && stat_regular(other, STDOUT_FILENO, &b))
		return same_inode(&a, &b);
	if (path_is_standard(one) || path_is_standard(other) || !access(one, F_OK))
		return false;
	one = stat_folder(one, &a);
	other = stat_folder(other, &b);
	return one && other && same_inode(&a, &b) && !strcmp(one, other);
}

uint64_t paths_total_size(char *const *inputs, int count)
{
	uint64_t total = 0;
	struct stat status;

	for (int i = 0; i < count; i++) {
		if (!stat_regular(inputs[i], STDIN_FILENO, &status))
			return 0;
		total += status.st_size;
	}
	return total;
}
