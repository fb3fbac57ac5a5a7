#include "os/file.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "os/privilege.h"

#define MAX_LINKS 40 /* the kernel's own limit */
#define WRITE_FLAGS (O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY)

/*
 * The kernel can refuse all links in a path or none, and fs.protected_symlinks covers only sticky
 * directories. So the path is walked here, one name at a time, through descriptors that nobody can
 * swap. Functions that take a walk return a descriptor or 0, or else a negative errno.
 */
struct walk {
	int directory;
	char rest[PATH_MAX];
	char name[NAME_MAX + 1];
	int links;
	const char *refusal; /* what is wrong with `name`, where errno can't say */
};

static bool is_open_as(const struct stat *file, int fd)
{
	struct stat other;

	return fstat(fd, &other) == 0 && file->st_dev == other.st_dev &&
	       file->st_ino == other.st_ino;
}

static bool owner_is_trusted(uid_t owner)
{
	struct stat root;
	uid_t uid;
	gid_t gid;

	if (owner == 0 || owner == geteuid() || (privilege_invoker(&uid, &gid) && owner == uid))
		return true;
	/* In a user namespace, the system's files show another owner than 0. */
	return stat("/", &root) == 0 && owner == root.st_uid;
}

static bool others_can_write(const struct stat *directory)
{
	return !owner_is_trusted(directory->st_uid) || (directory->st_mode & (S_IWGRP | S_IWOTH));
}

static int walk_refuse(struct walk *walk, const char *refusal)
{
	walk->refusal = refusal;
	return -EACCES;
}

static int walk_enter(struct walk *walk, const char *name, int flags)
{
	int next = openat(walk->directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);

	if (next < 0)
		return -errno;
	close_fd(&walk->directory);
	walk->directory = next;
	return 0;
}

/* Moves the next name out of `rest`, which is left empty only after the last one. */
static int walk_take_name(struct walk *walk)
{
	const char *name = walk->rest + strspn(walk->rest, "/");
	size_t length = strcspn(name, "/");

	if (length == 0)
		return -EISDIR;
	if (length > NAME_MAX)
		return -ENAMETOOLONG;
	memcpy(walk->name, name, length);
	walk->name[length] = '\0';
	memmove(walk->rest, name + length, strlen(name + length) + 1);
	return 0;
}

static int walk_splice_link(struct walk *walk, int link)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(link, "", target, sizeof(target));
	size_t rest = strlen(walk->rest) + 1;

	if (length <= 0)
		return length ? -errno : -ENOENT;
	if (length + rest > sizeof(walk->rest))
		return -ENAMETOOLONG;
	memmove(walk->rest + length, walk->rest, rest);
	memcpy(walk->rest, target, length);
	return target[0] == '/' ? walk_enter(walk, "/", 0) : 0;
}

/* Keeps descriptors 0 to 2 free, so that a result of 0 can mean "walk on". */
static int descriptor_copy(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	return copy < 0 ? -errno : copy;
}

static int walk_open(const struct walk *walk, int flags)
{
	AUTO_FD fd = openat(walk->directory, walk->name, WRITE_FLAGS | flags, 0666);

	return fd < 0 ? -errno : descriptor_copy(fd);
}

/* A link in /proc leads to an object, such as a pipe, that its text may not name. */
static int walk_follow_in_proc(struct walk *walk)
{
	int own = (int)strtol(walk->name, NULL, 10);
	struct stat file;

	if (walk->rest[0])
		return walk_enter(walk, walk->name, 0);
	/* Opening our own descriptor anew would fail for a socket, such as the journal's. */
	if (fstatat(walk->directory, walk->name, &file, 0) == 0 && is_open_as(&file, own) &&
	    (fcntl(own, F_GETFL) & O_ACCMODE) != O_RDONLY)
		return descriptor_copy(own);
	return walk_open(walk, 0);
}

static int walk_follow(struct walk *walk, int link, const struct stat *status)
{
	struct statfs filesystem;

	if (!owner_is_trusted(status->st_uid))
		return walk_refuse(walk, "is a symbolic link that belongs to another user");
	if (++walk->links > MAX_LINKS)
		return -ELOOP;
	if (fstatfs(link, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC)
		return walk_follow_in_proc(walk);
	return walk_splice_link(walk, link);
}

static int walk_create(const struct walk *walk)
{
	int fd = walk_open(walk, O_CREAT | O_EXCL);
	uid_t uid;
	gid_t gid;

	if (fd > 0 && privilege_invoker(&uid, &gid) && fchown(fd, uid, gid))
		log_warning("%s will belong to root: %s", walk->name, strerror(errno));
	return fd;
}

/* A hard link does not record who made it, so judge by who could have. */
static int walk_check_entry(struct walk *walk, const struct stat *entry)
{
	struct stat directory;

	if (fstat(walk->directory, &directory))
		return -errno;
	if (S_ISDIR(entry->st_mode))
		return 0;
	if (entry->st_nlink > 1 && others_can_write(&directory))
		return walk_refuse(walk, "is a hard link that another user could have made");
	if ((directory.st_mode & S_ISVTX) && !S_ISLNK(entry->st_mode) &&
	    !owner_is_trusted(entry->st_uid) && entry->st_uid != directory.st_uid)
		return walk_refuse(walk, "was put in a shared directory by another user");
	return 0;
}

static int walk_open_existing(struct walk *walk, const struct stat *checked)
{
	int fd = walk_open(walk, O_NOFOLLOW);

	if (fd > 0 && !is_open_as(checked, fd)) {
		close(fd);
		return walk_refuse(walk, "was replaced while it was being opened");
	}
	return fd;
}

static int walk_visit(struct walk *walk, int entry)
{
	struct stat status;
	int error;

	/* By name: the count of links must be from a moment when this one was among them. */
	if (fstatat(walk->directory, walk->name, &status, AT_SYMLINK_NOFOLLOW))
		return -errno;
	if (!is_open_as(&status, entry))
		return walk_refuse(walk, "was replaced while it was being opened");
	error = walk_check_entry(walk, &status);
	if (error)
		return error;
	if (S_ISLNK(status.st_mode))
		return walk_follow(walk, entry, &status);
	if (walk->rest[0])
		return walk_enter(walk, walk->name, O_NOFOLLOW);
	return walk_open_existing(walk, &status);
}

static int walk_step(struct walk *walk)
{
	int result = walk_take_name(walk);
	AUTO_FD entry = -1;

	if (result)
		return result;
	entry = openat(walk->directory, walk->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (entry < 0)
		return errno == ENOENT && !walk->rest[0] ? walk_create(walk) : -errno;
	return walk_visit(walk, entry);
}

static int walk_path(struct walk *walk, const char *path)
{
	size_t length = strlen(path);
	int result;

	if (length == 0 || length >= sizeof(walk->rest))
		return length ? -ENAMETOOLONG : -ENOENT;
	memcpy(walk->rest, path, length + 1);
	result = walk_enter(walk, path[0] == '/' ? "/" : ".", 0);
	while (result == 0)
		result = walk_step(walk);
	close_fd(&walk->directory);
	return result;
}

FILE *output_open(const char *path)
{
	struct walk walk = { .directory = AT_FDCWD };
	int fd;

	if (path_is_standard(path))
		return stdout;
	fd = walk_path(&walk, path);
	if (walk.refusal) {
		log_error("won't write to %s: '%s' %s; choose another path", path, walk.name,
			  walk.refusal);
		return NULL;
	}
	if (fd < 0)
		log_error("can't write to %s: %s; choose another path", path, strerror(-fd));
	return fd < 0 ? NULL : must(fdopen(fd, "w"));
}

void output_truncate(FILE *stream)
{
	struct stat file;

	/* What the shell opened, it has already truncated or meant to append to. */
	if (fstat(fileno(stream), &file) || !S_ISREG(file.st_mode) ||
	    is_open_as(&file, STDOUT_FILENO) || is_open_as(&file, STDERR_FILENO))
		return;
	if (ftruncate(fileno(stream), 0))
		log_warning("can't empty the output file, so adding to it: %s", strerror(errno));
}

int output_close(FILE *stream, const char *path, int error)
{
	bool failed_before = ferror(stream);

	if ((stream == stdout ? fflush(stream) : fclose(stream)) && !error)
		error = -errno;
	if (failed_before && !error)
		error = -EIO;
	if (!error || error == -EPIPE)
		return EXIT_DONE;
	log_error("can't write to %s: %s; the output is incomplete%s",
		  path_is_standard(path) ? "standard output" : path, strerror(-error),
		  error == -ENOSPC || error == -EDQUOT ? ", so free space or write elsewhere" : "");
	return EXIT_FAILED;
}
