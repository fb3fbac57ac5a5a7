/*
 * libevent and libpcap refer to the resolver, and SQLite to dlopen(). nagleprobe calls neither, and
 * both would load the host's modules into a static binary. The static link puts these in their
 * place.
 */
#include <elfutils/version.h>
#include <netdb.h>
#include <search.h>

#include "util/util.h"

#define REFUSES(function, result)                                                                  \
	long function(void)                                                                        \
	{                                                                                          \
		return result;                                                                     \
	}

REFUSES(__wrap_getaddrinfo, EAI_FAIL)
REFUSES(__wrap_getprotobynumber, 0)
REFUSES(__wrap_getservbyname, 0)
REFUSES(__wrap_gethostbyname, 0)
REFUSES(__wrap_getnetbyname_r, ENOSYS)
REFUSES(__wrap_getprotobyname_r, ENOSYS)
REFUSES(__wrap_dlopen, 0)

/* Only for a live capture, from D-Bus, whose library needs one that has no static form. */
REFUSES(__wrap_dbus_create, 0)
REFUSES(__wrap_dbus_findalldevs, 0)

/*
 * This release's libdw.a and libelf.a, as in Debian 13, were installed without the library that has
 * these. They are tsearch() and its kin, on a struct that starts with the root.
 */
#if _ELFUTILS_VERSION == 192
#define STAND_IN __attribute__((weak))

STAND_IN void *eu_tsearch(const void *key, void **root, comparison_fn_t compare)
{
	return tsearch(key, root, compare);
}

STAND_IN void *eu_tfind(const void *key, void **root, comparison_fn_t compare)
{
	return tfind(key, root, compare);
}

STAND_IN void *eu_tdelete(const void *key, void **root, comparison_fn_t compare)
{
	return tdelete(key, root, compare);
}

STAND_IN void eu_tdestroy(void **root, void (*free_node)(void *))
{
	tdestroy(*root, free_node);
	*root = NULL;
}

STAND_IN void eu_search_tree_init(void **root)
{
	*root = NULL;
}

STAND_IN void eu_search_tree_fini(void **root, void (*free_node)(void *))
{
	eu_tdestroy(root, free_node);
}
#endif
