#include "serve/listener.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <utlist.h>

#define PIECE_BYTES 16384

struct client {
	struct listener *listener;
	struct bufferevent *link;	      /* which lasts as long as this does */
	struct evhttp_connection *connection; /* evhttp shows it only with a whole request */
	size_t received;
	struct event *deadline;		/* evhttp's own timeout starts again with every byte */
	struct evhttp_request *request; /* while its reply is being written, as is the next */
	struct body *body;
	struct client *prev, *next;
};

struct listener {
	struct listener_limits limits;
	listener_page_fn *page;
	void *context;
	struct evhttp *http;
	struct evconnlistener *socket;
	struct event *admission;
	struct evbuffer *piece;
	struct client *clients; /* still for longest first */
	size_t count;
};

static void client_allow(struct client *client, unsigned ms)
{
	struct timeval time = { .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000L };

	evtimer_add(client->deadline, &time);
}

static void client_end_body(struct client *client)
{
	if (client->body)
		client->body->free(client->body);
	client->body = NULL;
	client->request = NULL;
}

static void on_input(struct evbuffer *input UNUSED, const struct evbuffer_cb_info *change,
		     void *context)
{
	struct client *client = context;

	client->received += change->n_added;
	/* evhttp bounds headers, but not a chunk's size line or what follows the request. */
	if (client->received > client->listener->limits.request_bytes)
		event_active(client->deadline, EV_TIMEOUT, 0);
}

static void on_close(struct evhttp_connection *connection UNUSED, void *context)
{
	struct client *client = context;

	/* When a client goes away in mid-reply, evhttp leaves the request to us. */
	if (client->request && !evhttp_request_get_connection(client->request))
		evhttp_request_free(client->request);
	client_end_body(client);
	evbuffer_remove_cb(bufferevent_get_input(client->link), on_input, client);
	bufferevent_decref(client->link);
	event_free(client->deadline);
	DL_DELETE(client->listener->clients, client);
	client->listener->count--;
	free(client);
}

/* Before a request, an error makes evhttp close the connection, if it has not done so already. */
static void client_drop(LIBEVENT_ARGS, void *context)
{
	struct client *client = context;

	if (client->connection) {
		evhttp_connection_free(client->connection);
		return;
	}
	bufferevent_trigger_event(client->link, BEV_EVENT_READING | BEV_EVENT_ERROR, 0);
	on_close(NULL, client);
}

/* evhttp reads again after each write, and takes a client's half-close for its going away. */
static void reading_stop(struct evhttp_connection *connection)
{
	bufferevent_disable(evhttp_connection_get_bufferevent(connection), EV_READ);
}

/* One piece for each turn of the event loop, so that tracing and other clients get theirs. */
static void send_piece(struct evhttp_connection *connection, void *context)
{
	struct client *client = context;
	struct listener *listener = client->listener;
	struct evhttp_request *request = client->request;
	bool more = client->body->read(client->body, listener->piece, PIECE_BYTES);

	DL_DELETE(listener->clients, client);
	DL_APPEND(listener->clients, client);
	evhttp_send_reply_chunk_with_cb(request, listener->piece, more ? send_piece : NULL, client);
	reading_stop(connection);
	if (!more) {
		client_end_body(client);
		evhttp_send_reply_end(request);
	}
}

static void reply(struct client *client, struct evhttp_request *request, struct body *body)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	struct evkeyvalq *asked = evhttp_request_get_input_headers(request);

	/* evhttp would promise an HTTP/1.0 client that asks for keep-alive an empty body. */
	while (!evhttp_remove_header(asked, "Connection"))
		;
	evhttp_add_header(headers, "Connection", "close");
	evhttp_add_header(headers, "Content-Type", body->content_type);
	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD) {
		body->free(body);
		evhttp_send_reply(request, HTTP_OK, "OK", NULL);
		return;
	}
	if (gzip_accepted(evhttp_find_header(asked, "Accept-Encoding"))) {
		body = gzip_wrap(body);
		evhttp_add_header(headers, "Content-Encoding", "gzip");
	}
	client->request = request;
	client->body = body;
	client_allow(client, client->listener->limits.reply_ms);
	evhttp_send_reply_start(request, HTTP_OK, "OK");
	send_piece(client->connection, client);
}

static void on_request(struct evhttp_request *request, void *context)
{
	struct evhttp_connection *connection = evhttp_request_get_connection(request);
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
	const char *path = uri ? evhttp_uri_get_path(uri) : NULL;
	struct listener *listener = context;
	struct body *body = NULL;
	struct client *client;

	DL_SEARCH_SCALAR(listener->clients, client, link,
			 evhttp_connection_get_bufferevent(connection));
	if (client) {
		client->connection = connection;
		evhttp_connection_set_closecb(connection, on_close, client);
	}
	if (client && path)
		body = listener->page(listener->context, path);
	if (body)
		reply(client, request, body);
	else
		evhttp_send_error(request, HTTP_NOTFOUND, NULL);
	reading_stop(connection);
}

static void admit(LIBEVENT_ARGS, void *listener)
{
	evconnlistener_enable(((struct listener *)listener)->socket);
}

/* Accepts one connection for each turn of the event loop, however many are waiting. */
static struct bufferevent *on_accept(struct event_base *events, void *context)
{
	struct listener *listener = context;
	struct client *client = xalloc(sizeof(*client));

	if (listener->count == listener->limits.connections)
		client_drop(-1, 0, listener->clients);
	client->listener = listener;
	client->link = must(bufferevent_socket_new(events, -1, BEV_OPT_CLOSE_ON_FREE));
	client->deadline = must(evtimer_new(events, client_drop, client));
	bufferevent_incref(client->link);
	evbuffer_add_cb(bufferevent_get_input(client->link), on_input, client);
	client_allow(client, listener->limits.request_ms);
	DL_APPEND(listener->clients, client);
	listener->count++;
	evconnlistener_disable(listener->socket);
	event_active(listener->admission, EV_TIMEOUT, 0);
	return client->link;
}

struct listener *listener_new(struct event_base *events, int fd,
			      const struct listener_limits *limits, listener_page_fn *page,
			      void *context)
{
	struct listener *listener = xalloc(sizeof(*listener));

	*listener = (struct listener){
		.limits = *limits,
		.page = page,
		.context = context,
		.http = must(evhttp_new(events)),
		.admission = must(evtimer_new(events, admit, listener)),
		.piece = must(evbuffer_new()),
	};
	listener->socket = evhttp_bound_socket_get_listener(
		must(evhttp_accept_socket_with_handle(listener->http, fd)));
	evhttp_set_allowed_methods(listener->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_max_headers_size(listener->http, (ev_ssize_t)limits->request_bytes);
	evhttp_set_max_body_size(listener->http, 0);
	evhttp_set_bevcb(listener->http, on_accept, listener);
	evhttp_set_gencb(listener->http, on_request, listener);
	return listener;
}

void listener_free(struct listener *listener)
{
	struct client *client, *next;

	DL_FOREACH_SAFE(listener->clients, client, next)
		client_drop(-1, 0, client);
	evhttp_free(listener->http);
	event_free(listener->admission);
	evbuffer_free(listener->piece);
	free(listener);
}
