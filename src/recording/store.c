#include "recording/store.h"

#include <lz4.h>
#include <sqlite3.h>

#define CACHE_BYTES (4 << 20) /* as in the schema; what fits needs no file */

static const char schema[] =
	"PRAGMA page_size = 16384; PRAGMA cache_size = -4096; PRAGMA journal_mode = OFF; BEGIN;"
	"CREATE TABLE records (connection, position, host, time, run, detail, parcel, ports);"
	"CREATE TABLE actions (row, partner, verb);"
	"CREATE TABLE spans (start, end, host);";

/* For what a capture has without a handshake: the same byte, with a port that NAT left alone. */
static const char find_connections[] =
	"CREATE INDEX bytes ON records (position >> 8) WHERE connection >> 32;"
	"UPDATE records AS own SET connection = coalesce((SELECT connection FROM records WHERE "
	"connection >> 32 AND position >> 8 = own.position >> 8 AND (ports >> 16 = own.ports >> 16 "
	"OR ports & 65535 = own.ports & 65535)), connection) WHERE detail = 0 AND connection = "
	"ports;";

enum statement {
	ADD,
	GET,
	NEXT,
	NEXT_KEY,
	ADD_ACTION,
	NEXT_ACTION,
	ADD_SPAN,
	NEXT_SPAN,
	STATEMENTS
};

static const char *const sql[STATEMENTS] = {
	[ADD] = "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
	[GET] = "SELECT rowid, host, parcel FROM records WHERE rowid = ?",
	[NEXT] = "SELECT rowid, host, parcel FROM records ORDER BY rowid",
	[NEXT_KEY] = ("SELECT connection, position, host, time, rowid, run, detail FROM records "
		      "WHERE connection != 0 ORDER BY 1, 2, 3, 4, 5"),
	[ADD_ACTION] = "INSERT INTO actions VALUES (?, ?, ?)",
	[NEXT_ACTION] = "SELECT * FROM actions ORDER BY row",
	[ADD_SPAN] = "INSERT INTO spans VALUES (?, ?, ?)",
	[NEXT_SPAN] = "SELECT * FROM spans ORDER BY start",
};

struct store {
	sqlite3 *database;
	sqlite3_stmt *statements[STATEMENTS];
	bool failed;
	uint64_t bytes;
	bool needs_join, has_runs, lacks_connections;
	struct join join;
	struct join_action due; /* the next action, once `playing` */
	bool playing;
	char packed[LZ4_COMPRESSBOUND(sizeof(struct parcel))]; /* most of a parcel is zeros */
};

static void fail(struct store *store, const char *cause)
{
	if (!store->failed)
		log_error("can't use a temporary file: %s. Set TMPDIR to a folder with room for "
			  "the recordings",
			  cause);
	store->failed = true;
}

/* Returns the statement if it has a row. */
static sqlite3_stmt *step(struct store *store, enum statement which)
{
	int result = store->failed ? SQLITE_DONE : sqlite3_step(store->statements[which]);

	if (result != SQLITE_ROW && result != SQLITE_DONE)
		fail(store, sqlite3_errmsg(store->database));
	return result == SQLITE_ROW ? store->statements[which] : NULL;
}

static sqlite3_stmt *run(struct store *store, enum statement which, const int64_t *values,
			 int count)
{
	for (int i = 0; i < count; i++)
		sqlite3_bind_int64(store->statements[which], i + 1, values[i]);
	return step(store, which);
}

#define RUN(store, which, ...)                                                                     \
	run(store, which, (int64_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((int64_t[]){ __VA_ARGS__ })))
#define INSERT(store, which, ...)                                                                  \
	(RUN(store, which, __VA_ARGS__), sqlite3_reset((store)->statements[which]))
#define COLUMN(index) sqlite3_column_int64(row, index)

static void keep_action(struct join *join, const struct join_action *action)
{
	struct store *store = container_of(join, struct store, join);

	INSERT(store, ADD_ACTION, action->row, action->partner, action->verb);
}

struct store *store_new(void)
{
	struct store *store = xalloc(sizeof(*store));
	int error = sqlite3_open_v2("", &store->database,
				    SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) ||
		    sqlite3_exec(store->database, schema, NULL, NULL, NULL);

	for (int i = 0; !error && i < STATEMENTS; i++)
		error = sqlite3_prepare_v2(store->database, sql[i], -1, &store->statements[i],
					   NULL);
	if (error)
		fail(store, sqlite3_errmsg(store->database));
	store->join.act = keep_action;
	return store;
}

void store_free(struct store *store)
{
	for (int i = 0; i < STATEMENTS; i++)
		sqlite3_finalize(store->statements[i]);
	sqlite3_close(store->database);
	free(store);
}

bool store_failed(const struct store *store)
{
	return store->failed;
}

static void unpack(sqlite3_stmt *row, struct parcel *parcel, uint32_t *host)
{
	const char *packed = sqlite3_column_blob(row, 2);

	LZ4_decompress_safe(packed, (char *)parcel, sqlite3_column_bytes(row, 2), sizeof(*parcel));
	*host = COLUMN(1);
}

void store_add(struct store *store, const struct parcel *parcel, struct join_origin origin)
{
	int size = LZ4_compress_default(
		(const char *)parcel, store->packed,
		(int)(offsetof(struct parcel, words) + parcel->used * sizeof(*parcel->words)),
		sizeof(store->packed));
	bool outgrows_cache = store->bytes < CACHE_BYTES && store->bytes + size >= CACHE_BYTES;
	const char *folder = outgrows_cache ? getenv("TMPDIR") : NULL;
	struct join_key key;

	/* SQLite would go on to other folders, of which /tmp is often memory. */
	if (folder && *folder && access(folder, W_OK))
		fail(store, strerror(errno));
	if (store->failed)
		return;
	store->bytes += size;
	join_key_make(&parcel->record, origin, &key);
	store->needs_join |= origin.run > 1 || (key.type == RECORD_SUSPECTED_STALL && key.detail);
	store->has_runs |= origin.run > 1;
	store->lacks_connections |= !key.detail && !key.id.send;
	sqlite3_bind_int64(store->statements[ADD], 8, key.ports);
	sqlite3_bind_blob(store->statements[ADD], 7, store->packed, size, SQLITE_STATIC);
	INSERT(store, ADD, (uint64_t)key.id.send << 32 | key.id.recv,
	       (int64_t)key.seq << 8 | key.type, origin.host, key.time_us, origin.run, key.detail);
}

bool store_join(struct store *store, unsigned int count)
{
	if (store->has_runs && store->lacks_connections &&
	    sqlite3_exec(store->database, find_connections, NULL, NULL, NULL))
		fail(store, sqlite3_errmsg(store->database));
	store->lacks_connections = false;
	while (count--) {
		sqlite3_stmt *row = store->needs_join ? step(store, NEXT_KEY) : NULL;

		if (!row) {
			join_finish(&store->join);
			return false;
		}
		join_add(
			&store->join,
			&(struct join_key){
				.id = { (uint64_t)COLUMN(0) >> 32, COLUMN(0) },
				.seq = COLUMN(1) >> 8,
				.type = COLUMN(1),
				.time_us = COLUMN(3),
				.origin = { .host = COLUMN(2), .row = COLUMN(4), .run = COLUMN(5) },
				.detail = COLUMN(6),
			});
	}
	return true;
}

bool store_get(struct store *store, uint64_t wanted, struct parcel *parcel, uint32_t *host)
{
	sqlite3_stmt *row = RUN(store, GET, wanted);

	if (row)
		unpack(row, parcel, host);
	sqlite3_reset(store->statements[GET]);
	return row;
}

static void action_advance(struct store *store)
{
	sqlite3_stmt *row = step(store, NEXT_ACTION);

	store->due = row ? (struct join_action){ COLUMN(0), COLUMN(1), COLUMN(2) }
			 : (struct join_action){};
	store->playing = true;
}

bool store_next(struct store *store, struct parcel *parcel, struct stored *stored)
{
	sqlite3_stmt *row = step(store, NEXT);

	if (!row)
		return false;
	if (!store->playing)
		action_advance(store);
	*stored = (struct stored){ .row = COLUMN(0) };
	unpack(row, parcel, &stored->host);
	if (store->due.row == stored->row) {
		stored->action = store->due;
		action_advance(store);
	}
	return true;
}

void store_add_span(struct store *store, struct span span)
{
	INSERT(store, ADD_SPAN, span.from_us, span.to_us, span.host);
}

bool store_next_span(struct store *store, struct span *span)
{
	sqlite3_stmt *row = step(store, NEXT_SPAN);

	if (row)
		*span = (struct span){ COLUMN(0), COLUMN(1), COLUMN(2) };
	return row;
}
