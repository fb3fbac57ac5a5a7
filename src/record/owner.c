#include "record/owner.h"

#include <ctype.h>

#define STARTS_WITH_ONE(text, list) starts_with_one(text, list, ARRAY_SIZE(list))

/* The first that a path has is used. From it, this many folders are dropped. */
static const struct folder {
	const char *name;
	int dropped;
} folders[] = {
	{ "/site-packages/", 0 }, { "/dist-packages/", 0 },  { "/node_modules/", 0 },
	{ "/share/nodejs/", 1 },  { "/lib/nodejs/", 1 },     { "/gems/", 0 },
	{ "/vendor_ruby/", 0 },	  { "/site_ruby/", 0 },	     { "/lib/ruby/", 2 },
	{ "/share/ruby/", 1 },	  { "/share/php/", 0 },	     { "/lib/python3.", 1 },
	{ "/lib64/python3.", 1 }, { "/pkg/mod/", 1 },	     { "/gocode/src/", 1 },
	{ "/library/std/", 0 },	  { "/library/core/", 0 },   { "/library/alloc/", 0 },
	{ "/registry/src/", 2 },  { "/cargo/registry/", 1 }, { "/git/checkouts/", 1 },
	{ "/rust/deps/", 1 },	  { "/usr/include/", 1 },    { "/include/c++/", 0 },
	{ "/vendor/", 0 },
};

static const char *const java_packages[] = {
	"java/",
	"javax/",
	"jakarta/",
	"jdk/",
	"sun/",
	"com/sun/",
	"kotlin/",
	"kotlinx/",
	"scala/",
	"clojure/",
	"groovy/",
	"akka/",
	"ch/qos/",
	"com/amazonaws/",
	"com/datastax/",
	"com/fasterxml/",
	"com/google/",
	"com/hazelcast/",
	"com/jcraft/",
	"com/linecorp/armeria/",
	"com/mchange/",
	"com/microsoft/sqlserver/",
	"com/mongodb/",
	"com/mysql/",
	"com/rabbitmq/",
	"com/squareup/",
	"com/zaxxer/",
	"feign/",
	"io/grpc/",
	"io/ktor/",
	"io/lettuce/",
	"io/micrometer/",
	"io/micronaut/",
	"io/nats/",
	"io/netty/",
	"io/opentelemetry/",
	"io/quarkus/",
	"io/reactivex/",
	"io/undertow/",
	"io/vertx/",
	"net/spy/",
	"okhttp3/",
	"okio/",
	"oracle/",
	"org/apache/",
	"org/bouncycastle/",
	"org/codehaus/groovy/",
	"org/conscrypt/",
	"org/eclipse/",
	"org/elasticsearch/",
	"org/glassfish/",
	"org/hibernate/",
	"org/java_websocket/",
	"org/jboss/",
	"org/jooq/",
	"org/mariadb/",
	"org/postgresql/",
	"org/redisson/",
	"org/slf4j/",
	"org/springframework/",
	"org/xnio/",
	"reactor/",
	"redis/clients/",
	"retrofit2/",
	"software/amazon/",
};

/* Those of Go's standard library, which are named for their path. */
static const char *const go_packages[] = {
	"archive", "bufio", "bytes",   "compress", "context",  "crypto",  "database", "encoding",
	"expvar",  "fmt",   "html",    "image",	   "internal", "io",	  "iter",     "log",
	"maps",	   "mime",  "net",     "os",	   "reflect",  "runtime", "slices",   "sort",
	"strings", "sync",  "syscall", "testing",  "text",     "time",	  "vendor",
};

/* Servers, frameworks and clients: such a package is never the application. */
static const char common_packages[] =
	" actionpack activejob activerecord activesupport aiohttp amqplib anyio asgiref bundler "
	"celery"
	" click dalli django excon express fastapi fastify flask gevent gunicorn httpcore httpx"
	" ioredis kafka kafkajs mqtt mqtt-packet mysql mysql2 pg pika pm2 puma pymemcache pymongo"
	" pymysql rack railties rake redis requests sidekiq sinatra sqlalchemy ssh2 starlette thor"
	" tornado ts-node tsx twisted typer urllib3 uvicorn webrick werkzeug ws ";

/* For code with no file to tell by. */
static const char *const native_prefixes[] = {
	"??",
	"_",
	"std::",
	"alloc::",
	"core::fmt::",
	"core::future::",
	"core::ops::",
	"core::panic::",
	"core::pin::",
	"core::ptr::",
	"tokio::",
	"tokio_util::",
	"mio::",
	"socket2::",
	"hyper::",
	"rustls::",
	"futures_util::",
	"async_std::",
	"boost::",
	"asio::",
	"SSL_",
	"BIO_",
	"uv_",
};

/* A static program has its C library in the same module. */
static const char *const system_calls[] = { "write",	"writev",     "send",	"sendto", "sendmsg",
					    "sendfile", "sendfile64", "splice", "syscall" };

static bool starts_with_one(const char *text, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (text_starts(text, prefixes[i]))
			return true;
	return false;
}

static bool is_one(const char *text, size_t length, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strlen(names[i]) == length && !strncmp(text, names[i], length))
			return true;
	return false;
}

bool frame_is_script(const struct frame *frame)
{
	return frame->runtime >= RUNTIME_PYTHON && frame->runtime <= RUNTIME_NODE;
}

bool frame_is_library(const struct frame *frame)
{
	return strstr(frame->module, ".so");
}

static bool native_is_own(const struct frame *frame)
{
	/* "<&std::net::TcpStream as std::io::Write>::write" is std's, and so is "<T as ...". */
	const char *name = frame->function + strspn(frame->function, "<&*");
	const char *suffix = strrchr(frame->file, '.') ?: "";

	if (!strcmp(suffix, ".go") || !strcmp(suffix, ".s"))
		return !is_one(name, strcspn(name, "./"), go_packages, ARRAY_SIZE(go_packages));
	return *name && !text_starts(name + 1, " as ") && !STARTS_WITH_ONE(name, native_prefixes) &&
	       (*frame->file ||
		!is_one(name, strlen(name), system_calls, ARRAY_SIZE(system_calls)));
}

bool frame_is_own(const struct frame *frame)
{
	static const char *const of_runtimes[] = { "node:",	 " java.",  " sun.",	  " jdk.",
						   "<internal:", "System.", "Microsoft.", "Interop",
						   "(wrapper ",	 "stub<" };
	static const char *const built_in[] = { "<frozen", "<internal:", "<autogenerated",
						"node:" };

	if (strchr(frame->file, '/') || STARTS_WITH_ONE(frame->file, built_in))
		return false;
	if (frame_is_script(frame))
		return *frame->file;
	for (size_t i = 0; frame->runtime == RUNTIME_JIT && i < ARRAY_SIZE(of_runtimes); i++)
		if (strstr(frame->function, of_runtimes[i]))
			return false;
	return !frame_is_library(frame) && native_is_own(frame);
}

const char *owner_unread_runtime(const struct frame *frame)
{
	static const char *const runtimes[][3] = {
		{ "perl", "libperl", "Perl's frames are not read" },
		{ "beam.", "beam.", "Erlang's frames are not read" },
		{ "libR.so", "libR.so", "R's frames are not read" },
		{ "libSystem.Native", "libcoreclr",
		  "start .NET with DOTNET_PerfMapEnabled=1 to get the function" },
		{ "mono-sgen", "libmono", "start Mono with --jitmap to get the function" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
		if (starts_with_one(frame->module, runtimes[i], 2))
			return runtimes[i][2];
	return NULL;
}

/* How much of a file's path is its package's; 0 unless that package may be the application. */
static size_t package_length(const char *file)
{
	static const char *const shelves[] = { "site-packages/", "dist-packages/", "node_modules/",
					       "gems/" };
	const char *version = strstr(file, "@v"), *name, *end;
	char word[NAME_SIZE];

	if (!STARTS_WITH_ONE(file, shelves))
		return version && !strstr(file, "golang.org/") ? version - file : 0;
	name = strchr(file, '/') + 1;
	end = strchrnul(*name == '@' ? strchr(name, '/') ?: name : name + 1, '/');
	end = *name == '@' && *end ? strchrnul(end + 1, '/') : end;
	snprintf(word, sizeof(word), " %.*s ",
		 (int)((*file == 'g' ? memrchr(name, '-', end - name) ?: end : end) -
		       (const void *)name),
		 name);
	return strstr(common_packages, word) ? 0 : end - file;
}

/* What pip or gem writes: a few lines at the top level of a file with no suffix. */
static bool is_launcher(const struct frame *frame)
{
	return frame_is_script(frame) && *frame->function == '<' && !strchr(frame->file, '.');
}

/* Where every frame is in a package, the outermost that may be the application is the user's. */
void frames_claim(struct frame *frames, size_t count)
{
	const struct frame *outermost = NULL;
	bool is_in_runtime = false, has_own = false, has_script = false;
	size_t length;

	for (size_t i = 0; i < count; i++) {
		is_in_runtime |= !!owner_unread_runtime(&frames[i]);
		has_script |= frame_is_script(&frames[i]);
	}
	for (struct frame *frame = frames; frame < frames + count; frame++) {
		if (is_in_runtime && !frame->runtime && !*frame->file)
			frame->own = false;
		has_own |=
			frame->own && !is_launcher(frame) && has_script == frame_is_script(frame);
		outermost = package_length(frame->file) ? frame : outermost;
	}
	length = outermost && !has_own ? package_length(outermost->file) : 0;
	for (struct frame *frame = frames; length && frame < frames + count; frame++)
		frame->own = package_length(frame->file) == length &&
			     !strncmp(frame->file, outermost->file, length);
}

const char *owner_path(enum runtime runtime, const char *path)
{
	/* A relocated copy of a library keeps its package inside the new one's. */
	if (runtime == RUNTIME_JAVA)
		return STARTS_WITH_ONE(path, java_packages) || strstr(path, "/shaded/")
			       ? path
			       : basename(path);
	if (text_starts(path, "node:") || text_starts(path, "<internal:"))
		return path;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		const char *found = NULL;

		for (const char *at = path; (at = strstr(at, folders[i].name)); at++)
			found = at;
		for (int dropped = 0; found && dropped < folders[i].dropped; dropped++)
			found = strchr(found + 1, '/');
		if (found)
			return found + 1;
	}
	/* Go's -trimpath leaves a dependency as MODULE@VERSION/FILE. */
	return runtime == RUNTIME_NATIVE && *path != '/' && strstr(path, "@v") ? path
									       : basename(path);
}

const char *owner_library(const struct frame *frame, char *text, size_t size)
{
	const char *name = strchr(frame->file, '/');
	size_t length = 0;

	if (frame_is_library(frame)) {
		name = frame->module;
		length = strcspn(name, ".");
	} else if (frame_is_script(frame) && !*frame->file) {
		name = frame->function;
		length = strlen(name);
	} else if (text_starts(frame->file, "node:")) {
		name = frame->file;
		length = text_starts(name, "node:internal/") ? 0 : strlen(name);
	} else if (name && frame->runtime == RUNTIME_JAVA) {
		name = frame->file;
		length = strrchr(name, '/') - name;
	} else if (name && !strcmp(strrchr(name, '.') ?: "", ".go")) {
		const char *last = strrchr(frame->function, '/') ?: frame->function;

		name = frame->function;
		length = last - name + strcspn(last, ".");
	} else if (name++) {
		length = strcspn(name, text_starts(frame->file, "python3") ? "." : "./");
	}
	snprintf(text, size, "%.*s", (int)length, length ? name : "");
	for (char *at = text; *at; at++) {
		if (*at == '-' && isdigit((unsigned char)at[1]))
			at[0] = at[1] = '\0';
		else if (*at == '/' &&
			 (frame->runtime == RUNTIME_JAVA || frame->runtime == RUNTIME_PYTHON))
			*at = '.';
	}
	return text;
}
