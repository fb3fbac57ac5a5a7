#include "findings/advice.h"

#include <ctype.h>

#include "record/names.h"

#define EITHER ROLE_COUNT

enum sign {
	FRAME,	 /* a part of the function, file or module of a frame */
	THREAD,	 /* the start of the writing thread's name */
	PROGRAM, /* a name, which may have a version or a suffix, as in php-fpm8.2 */
	SEALED,	 /* the same, of a program in which nothing else can be changed */
	MORE,	 /* the same, of one that holds with MSG_MORE */
};

#define RDKAFKA "librdkafka: socket.nagle.disable=true"
#define PUMA                                                                                       \
	"Puma: add ?low_latency=true to the tcp:// bind; under socket activation, NoDelay=true "   \
	"in the socket's unit"
#define UVICORN                                                                                    \
	"uvicorn with --workers: install uvloop, which it then uses unless --loop says otherwise"
#define JDK_SERVER "The JDK's HTTP server: -Dsun.net.httpserver.nodelay=true"
#define WEBSOCKET "Java-WebSocket: setTcpNoDelay(true) on the client or server, before it connects"
#define MINA "Apache MINA SSHD: CoreModuleProperties.TCP_NODELAY.set(clientOrServer, true)"
#define MQTT "MQTT.js: client.on('connect', () => client.stream.setNoDelay(true))"
#define PHP_CONTEXT "stream_context_create(['socket' => ['tcp_nodelay' => true]])"
#define PYTHON_OPTION "setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)"
#define NGINX(line) "nginx, if these requests have a body: " line
#define DOTNET ".NET: socket.NoDelay = true"
#define SSHD                                                                                       \
	"For a tunnel, give ssh a command such as 'sleep infinity' in place of -N: before 10.1, "  \
	"sshd sets "                                                                               \
	"TCP_NODELAY only once a session starts"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/*
 * The first that fits is used, so the code that owns a socket comes before what it calls, and a
 * language comes last. docs/dev/verdicts.md says how each was checked.
 */
static const struct setting {
	enum sign sign;
	enum role role; /* a server's handler may itself be a client of something else */
	const char *name;
	const char *line;
	const char *peer; /* the program that it must be talking to, or NULL */
} settings[] = {
	{ THREAD, ROLE_CLIENT, "rdk:", RDKAFKA },
	{ FRAME, ROLE_CLIENT, "librdkafka", RDKAFKA },
	{ FRAME, ROLE_CLIENT, "libcurl",
	  "libcurl: set CURLOPT_TCP_NODELAY to 1, which is its default" },

	{ FRAME, ROLE_CLIENT, "/pymemcache/", "pymemcache: Client(..., no_delay=True)" },
	{ FRAME, ROLE_CLIENT, "/redis/connection.py",
	  "redis-py sets it in Connection._connect; a class that replaces that method must too" },
	{ FRAME, ROLE_CLIENT, "/urllib3/",
	  "urllib3: socket_options=HTTPConnection.default_socket_options + [your own], since a "
	  "list of your own, or a proxy, replaces the default that sets it" },
	{ FRAME, ROLE_CLIENT, "/http/client.py",
	  "http.client sets it only in its own connect(). For a socket that you make: "
	  "conn.sock." PYTHON_OPTION },
	{ FRAME, ROLE_SERVER, "/uvicorn/", UVICORN },
	{ FRAME, ROLE_SERVER, "/http/server.py",
	  "http.server: in the handler's class, disable_nagle_algorithm = True" },
	{ FRAME, ROLE_SERVER, "/socketserver.py",
	  "socketserver: in the handler's setup(), self.request." PYTHON_OPTION },
	{ FRAME, EITHER, "/asyncio/selector_events.py",
	  "asyncio: transport.get_extra_info('socket')." PYTHON_OPTION },

	{ FRAME, ROLE_CLIENT,
	  "Memcached::", "php-memcached: $cache->setOption(Memcached::OPT_TCP_NODELAY, true)" },

	{ THREAD, ROLE_SERVER, "HTTP-Dispatcher", JDK_SERVER },
	{ FRAME, ROLE_SERVER, "sun/net/httpserver/", JDK_SERVER },
	{ FRAME, ROLE_CLIENT, "okhttp3/",
	  "OkHttp has no setting: give socketFactory() one whose createSocket() calls "
	  "setTcpNoDelay(true)" },
	{ THREAD, EITHER, "WebSocketWrite", WEBSOCKET },
	{ THREAD, EITHER, "WebSocketSelect", WEBSOCKET },
	{ FRAME, EITHER, "org/java_websocket/", WEBSOCKET },
	{ THREAD, EITHER, "sshd-Ssh", MINA },
	{ FRAME, EITHER, "org/apache/sshd/", MINA },
	{ FRAME, ROLE_CLIENT, "org/postgresql/",
	  "pgjdbc: tcpNoDelay=true in the URL, which is the default from 42.3.5" },

	{ FRAME, ROLE_CLIENT, "io/netty/",
	  "Netty: option(ChannelOption.TCP_NODELAY, true), which is its default" },
	{ FRAME, ROLE_SERVER, "io/netty/",
	  "Netty: childOption(ChannelOption.TCP_NODELAY, true), which is its default" },

	{ FRAME, ROLE_CLIENT, "/amqplib/", "amqplib: connect(url, { noDelay: true })" },
	{ FRAME, EITHER, "/ssh2/", "ssh2: setNoDelay(true) on the connection" },
	{ FRAME, ROLE_CLIENT, "/mqtt/", MQTT },
	{ FRAME, ROLE_CLIENT, "/mqtt-packet/", MQTT },
	{ FRAME, ROLE_CLIENT, "/kafkajs/",
	  "KafkaJS has no setting: give it a socketFactory whose sockets call setNoDelay(true)" },
	{ FRAME, ROLE_CLIENT, "/mysql/lib/",
	  "mysqljs has no setting for it, and its socket is private" },
	{ FRAME, ROLE_CLIENT, "TLSWrap",
	  "Node with TLS: call setNoDelay(true) on the socket, since 18 to 22 ignore the noDelay "
	  "option there. For https: request.setNoDelay(true)" },

	{ FRAME, ROLE_SERVER, "node:_http_",
	  "Node's http: createServer({ noDelay: true }), which is its default" },
	{ FRAME, ROLE_CLIENT, "node:_http_", "Node's http: request.setNoDelay(true)" },

	{ THREAD, ROLE_SERVER, "puma ", PUMA },
	{ FRAME, ROLE_SERVER, "/puma/", PUMA },
	{ FRAME, ROLE_SERVER, "/webrick/",
	  "WEBrick: AcceptCallback: ->(socket) { socket.to_io.setsockopt(:TCP, :NODELAY, 1) }" },
	{ FRAME, ROLE_CLIENT, "/excon/", "Excon: tcp_nodelay: true" },
	{ FRAME, ROLE_CLIENT, "/http/request/writer.rb", "http.rb: HTTP.nodelay" },

	{ FRAME, EITHER, "internal/poll.(*FD).",
	  "Go turns Nagle off, so remove the call that turns it on, or add conn.SetNoDelay(true)" },
	{ FRAME, EITHER, "std::net::", "Rust: stream.set_nodelay(true)" },
	{ FRAME, EITHER, "/tokio-", "Rust: stream.set_nodelay(true)" },
	{ FRAME, EITHER, "library/std/src/net/", "Rust: stream.set_nodelay(true)" },

	{ MORE, EITHER, "haproxy", "HAProxy in HTTP mode: option http-no-delay" },
	{ PROGRAM, ROLE_SERVER, "mosquitto", "Mosquitto: set_tcp_nodelay true" },
	{ PROGRAM, ROLE_SERVER, "nginx", "nginx, if it was turned off: tcp_nodelay on;" },
	{ SEALED, ROLE_CLIENT, "nginx", NGINX("fastcgi_request_buffering off;"), "php" },
	{ SEALED, ROLE_CLIENT, "nginx", NGINX("uwsgi_request_buffering off;"), "uwsgi" },
	{ SEALED, ROLE_CLIENT, "nginx",
	  NGINX("proxy_request_buffering off; (or fastcgi_, uwsgi_ or scgi_, as in its _pass "
		"line)") },
	{ SEALED, EITHER, "openvpn", "OpenVPN, at both ends: socket-flags TCP_NODELAY" },
	{ PROGRAM, ROLE_SERVER, "redis-server",
	  "Redis, towards a replica: repl-disable-tcp-nodelay no" },
	{ PROGRAM, EITHER, "socat", "socat: add ,nodelay to both addresses" },
	{ SEALED, ROLE_SERVER, "sshd", SSHD },
	{ SEALED, ROLE_SERVER, "sshd-session", SSHD },
	{ PROGRAM, ROLE_SERVER, "stunnel", "stunnel: socket = l:TCP_NODELAY=1" },
	{ PROGRAM, ROLE_CLIENT, "stunnel", "stunnel: socket = r:TCP_NODELAY=1" },
	{ PROGRAM, ROLE_SERVER, "unbound",
	  "Unbound: for TLS it has no setting, but releases after January 2025 set the option; for "
	  "HTTPS, http-nodelay: yes" },
	{ PROGRAM, ROLE_SERVER, "uvicorn", UVICORN },

	{ FRAME, EITHER, "libSystem.Native", DOTNET },
	{ THREAD, EITHER, ".NET ", DOTNET },
	{ PROGRAM, EITHER, "dotnet", DOTNET },
	{ PROGRAM, EITHER, "beam.smp", "Erlang or Elixir: the socket option {nodelay, true}" },
	{ PROGRAM, EITHER, "R",
	  "R: options(socketOptions = \"no-delay\"), before the socket is made" },
	{ PROGRAM, EITHER, "python", "Python, on your own socket: sock." PYTHON_OPTION },
	{ PROGRAM, EITHER, "node", "Node, on your own socket: socket.setNoDelay(true)" },
	{ PROGRAM, EITHER, "java", "Java, on your own socket: socket.setTcpNoDelay(true)" },
	{ PROGRAM, EITHER, "ruby",
	  "Ruby, on your own socket: socket.setsockopt(Socket::IPPROTO_TCP, Socket::TCP_NODELAY, "
	  "1)" },
	{ PROGRAM, EITHER, "perl",
	  "Perl, on your own socket: setsockopt($socket, Socket::IPPROTO_TCP, Socket::TCP_NODELAY, "
	  "1)" },
	{ PROGRAM, ROLE_SERVER, "php", "PHP: give stream_socket_server " PHP_CONTEXT },
	{ PROGRAM, ROLE_CLIENT, "php", "PHP: give stream_socket_client " PHP_CONTEXT },
};

static bool is_named(const char *name, const char *program)
{
	size_t length = strlen(program);

	return !strncmp(name, program, length) &&
	       (!name[length] || isdigit((unsigned char)name[length]) ||
		!strcmp(name + length, "js") || !strncmp(name + length, "-fpm", 4) ||
		!strncmp(name + length, "-cgi", 4));
}

static bool has_frame(const struct stack *stack, const char *part)
{
	for (size_t i = 0; stack && i < stack->count; i++)
		if (strstr(stack->frames[i].function, part) ||
		    strstr(stack->frames[i].file, part) || strstr(stack->frames[i].module, part))
			return true;
	return false;
}

static bool fits(const struct setting *setting, const struct finding *finding)
{
	const struct process *process = &finding->process;

	if ((setting->role != EITHER && setting->role != finding->role) ||
	    cause_table[finding->cause].group !=
		    (setting->sign == MORE ? CAUSE_MSG_MORE : CAUSE_DELAYED_ACK))
		return false;
	if (setting->peer && !is_named(finding->peer.process.comm, setting->peer))
		return false;
	if (setting->sign == FRAME)
		return has_frame(finding->stack, setting->name);
	if (setting->sign == THREAD)
		return text_starts(process->thread, setting->name);
	/* A script's process has the script's name, but its executable is the interpreter. */
	return is_named(process->comm, setting->name) || is_named(process->exe, setting->name);
}

void setting_choose(struct finding *finding)
{
	for (size_t i = 0; i < ARRAY_SIZE(settings) && !finding->setting; i++) {
		if (fits(&settings[i], finding)) {
			finding->setting = settings[i].line;
			finding->only_by_setting = settings[i].sign == SEALED;
		}
	}
}
