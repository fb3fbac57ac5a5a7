#include "findings/settings.h"

#include <ctype.h>
#include <string.h>

#include "record/names.h"
#include "util/util.h"

#define EITHER ROLE_COUNT
#define NAGLE CAUSE_DELAYED_ACK

/* The first that fits is used. docs/causes.md says where each was checked. */
static const struct setting {
	const char *program; /* may be followed by a version or a suffix, as in php-fpm8.2 */
	enum role role;
	enum cause group;
	const char *line;
} settings[] = {
	{ "haproxy", EITHER, CAUSE_MSG_MORE, "HAProxy in HTTP mode: option http-no-delay" },
	{ "mosquitto", ROLE_SERVER, NAGLE, "Mosquitto: set_tcp_nodelay true" },
	{ "nginx", EITHER, NAGLE, "nginx: tcp_nodelay on;" },
	{ "redis-server", ROLE_SERVER, NAGLE,
	  "Redis, towards a replica: repl-disable-tcp-nodelay no" },
	{ "socat", EITHER, NAGLE, "socat: add ,nodelay to both addresses" },
	{ "stunnel", ROLE_SERVER, NAGLE, "stunnel: socket = l:TCP_NODELAY=1" },
	{ "stunnel", ROLE_CLIENT, NAGLE, "stunnel: socket = r:TCP_NODELAY=1" },
	{ "unbound", ROLE_SERVER, NAGLE,
	  "Unbound: for TLS it has no setting, but releases after January 2025 set the option; for "
	  "HTTPS, "
	  "http-nodelay: yes" },
	{ "uvicorn", ROLE_SERVER, NAGLE, "uvicorn with --workers: --loop uvloop" },
	{ "python", ROLE_CLIENT, NAGLE,
	  "Python: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)" },
	{ "python", ROLE_SERVER, NAGLE,
	  "Python: conn.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1); in an http.server "
	  "or socketserver handler, disable_nagle_algorithm = True; for uvicorn with --workers, "
	  "--loop uvloop" },
	{ "node", EITHER, NAGLE, "Node: socket.setNoDelay(true)" },
	{ "java", ROLE_CLIENT, NAGLE, "Java: socket.setTcpNoDelay(true)" },
	{ "java", ROLE_SERVER, NAGLE,
	  "Java: socket.setTcpNoDelay(true); for the JDK's HTTP server, "
	  "-Dsun.net.httpserver.nodelay=true" },
	{ "php", EITHER, NAGLE,
	  "PHP: for Memcached, $cache->setOption(Memcached::OPT_TCP_NODELAY, true); for a stream, "
	  "the socket context option tcp_nodelay" },
	{ "ruby", EITHER, NAGLE,
	  "Ruby: socket.setsockopt(Socket::IPPROTO_TCP, Socket::TCP_NODELAY, 1)" },
};

/* By a part of a frame. Those that call others come first. */
static const struct library {
	const char *file, *function, *module; /* one of them */
	enum role role; /* a server's handler may itself be a client of something else */
	const char *line;
} libraries[] = {
	{ "/pymemcache/", NULL, NULL, ROLE_CLIENT, "pymemcache: Client(..., no_delay=True)" },
	{ "/redis/connection.py", NULL, NULL, ROLE_CLIENT,
	  "redis-py sets it in Connection._connect; a class that replaces that method must too" },
	{ "/urllib3/", NULL, NULL, ROLE_CLIENT,
	  "urllib3: socket_options=HTTPConnection.default_socket_options + [your own], "
	  "since a list of your own, or a proxy, replaces the default that sets it" },
	{ "/http/client.py", NULL, NULL, ROLE_CLIENT,
	  "http.client sets it only in its own connect(). For a socket that you make: "
	  "conn.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)" },
	{ "/uvicorn/", NULL, NULL, ROLE_SERVER, "uvicorn with --workers: --loop uvloop" },
	{ "/socketserver.py", NULL, NULL, ROLE_SERVER,
	  "In the http.server or socketserver handler: disable_nagle_algorithm = True" },
	{ "/asyncio/selector_events.py", NULL, NULL, EITHER,
	  "asyncio: transport.get_extra_info('socket').setsockopt(socket.IPPROTO_TCP, "
	  "socket.TCP_NODELAY, 1)" },
	{ NULL, "Memcached::", NULL, ROLE_CLIENT,
	  "php-memcached: $cache->setOption(Memcached::OPT_TCP_NODELAY, true)" },
	{ NULL, "fwrite", NULL, EITHER,
	  "PHP: stream_context_create(['socket' => ['tcp_nodelay' => true]])" },
	{ NULL, NULL, "libcurl", ROLE_CLIENT,
	  "libcurl: set CURLOPT_TCP_NODELAY to 1, which is its default" },
};

/* What makes a JIT write a perf map. */
static const char *const naming[][2] = {
	{ "node", "For JavaScript frames, start node with --perf-basic-prof "
		  "--interpreted-frames-native-stack." },
	{ "java", "For Java frames, start java with -XX:+PreserveFramePointer, and once it is warm "
		  "run 'jcmd PID Compiler.perfmap'." },
	{ "ruby",
	  "For Ruby frames, start ruby 3.3 or later with --yjit-perf --yjit-call-threshold=1." },
};

static bool is_in(const struct frame *frame, const struct library *library)
{
	if (library->function)
		return frame->runtime == RUNTIME_PHP && strstr(frame->function, library->function);
	return library->file ? strstr(frame->file, library->file)
			     : strstr(frame->module, library->module);
}

static const char *library_setting(const struct finding *finding)
{
	for (const struct library *library = libraries; library < libraries + ARRAY_SIZE(libraries);
	     library++)
		for (size_t i = 0; finding->stack && i < finding->stack->count; i++)
			if (is_in(&finding->stack->frames[i], library) &&
			    (library->role == EITHER || library->role == finding->role))
				return library->line;
	return NULL;
}

static bool is_named(const char *name, const char *program)
{
	size_t length = strlen(program);

	return !strncmp(name, program, length) &&
	       (!name[length] || isdigit((unsigned char)name[length]) ||
		!strcmp(name + length, "js") || !strncmp(name + length, "-fpm", 4) ||
		!strncmp(name + length, "-cgi", 4));
}

const char *setting_find(const struct finding *finding)
{
	const struct process *process = &finding->process;
	const char *line = library_setting(finding);

	if (line && cause_table[finding->cause].group == NAGLE)
		return line;

	/* A script's process has the script's name, but its executable is the interpreter. */
	for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings);
	     setting++)
		if ((is_named(process->comm, setting->program) ||
		     is_named(process->exe, setting->program)) &&
		    (setting->role == EITHER || setting->role == finding->role) &&
		    setting->group == cause_table[finding->cause].group)
			return setting->line;
	return NULL;
}

const char *setting_for_names(const struct finding *finding)
{
	for (size_t i = 0; finding->stack && i < finding->stack->count; i++)
		if (finding->stack->frames[i].runtime == RUNTIME_JIT)
			return NULL;
	for (size_t i = 0; finding->stack && i < ARRAY_SIZE(naming); i++)
		if (is_named(finding->process.exe, naming[i][0]))
			return naming[i][1];
	return NULL;
}
