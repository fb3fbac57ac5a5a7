#include "serve/listener.h"

#include <event2/buffer.h>
#include <zlib.h>

/* Each line mostly repeats the one before, so a small window does: about 30 kB for each client. */
#define WINDOW_BITS 12
#define MEMORY_LEVEL 4
#define GZIP_FRAMING 16

struct gzip {
	struct body body;
	struct body *plain;
	struct evbuffer *text;
	z_stream stream;
};

bool gzip_accepted(const char *encodings)
{
	const char *gzip = encodings ? strcasestr(encodings, "gzip") : NULL;
	const char *weight;

	if (!gzip)
		return false;
	weight = gzip + strcspn(gzip, ",=");
	return *weight != '=' || strtod(weight + 1, NULL) > 0;
}

static bool gzip_read(struct body *body, struct evbuffer *out, size_t size)
{
	struct gzip *gzip = container_of(body, struct gzip, body);
	bool more = gzip->plain->read(gzip->plain, gzip->text, size);
	size_t length = evbuffer_get_length(gzip->text);
	z_stream *stream = &gzip->stream;
	unsigned char packed[4096];

	stream->next_in = evbuffer_pullup(gzip->text, -1);
	stream->avail_in = stream->next_in ? length : 0;
	do {
		stream->next_out = packed;
		stream->avail_out = sizeof(packed);
		deflate(stream, more ? Z_SYNC_FLUSH : Z_FINISH);
		evbuffer_add(out, packed, sizeof(packed) - stream->avail_out);
	} while (!stream->avail_out);
	evbuffer_drain(gzip->text, length);
	return more;
}

static void gzip_free(struct body *body)
{
	struct gzip *gzip = container_of(body, struct gzip, body);

	gzip->plain->free(gzip->plain);
	deflateEnd(&gzip->stream);
	evbuffer_free(gzip->text);
	free(gzip);
}

struct body *gzip_wrap(struct body *plain)
{
	struct gzip *gzip = xalloc(sizeof(*gzip));

	*gzip = (struct gzip){ { plain->content_type, gzip_read, gzip_free },
			       plain,
			       .text = must(evbuffer_new()) };
	return must(deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED,
				 WINDOW_BITS + GZIP_FRAMING, MEMORY_LEVEL, Z_DEFAULT_STRATEGY)
			    ? NULL
			    : &gzip->body);
}
