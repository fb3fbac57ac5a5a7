#include "recording/decode.h"

#include <assert.h>
#include <json_object.h>
#include <linkhash.h>
#include <math.h>

#include "record/names.h"
#include "record/schema.h"

/* Past this, tools that hold numbers as doubles have already changed them. */
#define NUMBER_LIMIT (((int64_t)1 << 53) - 1)
#define QUOTE_LIMIT 40
#define PROBLEM(...) snprintf(decoder->problem, sizeof(decoder->problem), __VA_ARGS__)
#define HEX "0123456789abcdefABCDEF"

enum outcome {
	OUTCOME_EMPTY, /* none of the fields was there */
	OUTCOME_READ,
	OUTCOME_FOREIGN, /* a required field has a value from a later release */
	OUTCOME_INVALID,
};

/* An object being read. We write keys in the tables' order, which spares most the hashing. */
struct members {
	json_object *object;
	struct lh_entry *next;
	int unread;
};

static struct members members_of(json_object *object)
{
	return (struct members){ object, lh_table_head(json_object_get_object(object)),
				 json_object_object_length(object) };
}

/* NULL if the key is absent or null. */
static json_object *member_take(struct members *members, const char *key)
{
	struct lh_entry *entry = members->next;

	if (members->unread && (!entry || strcmp(lh_entry_k(entry), key) != 0))
		entry = lh_table_lookup_entry(json_object_get_object(members->object), key);
	if (!members->unread || !entry)
		return NULL;
	members->next = lh_entry_next(entry);
	members->unread--;
	return lh_entry_v(entry);
}

static void *parcel_alloc(struct parcel *parcel, size_t size)
{
	size_t words = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);

	assert(words <= ARRAY_SIZE(parcel->words) - parcel->used);
	parcel->used += words;
	return memset(parcel->words + parcel->used - words, 0, words * sizeof(uint64_t));
}

static const char *string_of(json_object *json)
{
	return json_object_is_type(json, json_type_string) ? json_object_get_string(json) : NULL;
}

static size_t length_of(json_object *json)
{
	return json_object_is_type(json, json_type_array) ? json_object_array_length(json) : 0;
}

static enum outcome missing(struct decoder *decoder, const char *key)
{
	PROBLEM("\"%s\" is missing", key);
	return OUTCOME_INVALID;
}

static enum outcome invalid(struct decoder *decoder, const char *key, json_object *json,
			    const char *expected)
{
	const char *quote = string_of(json) ? "\"" : "";

	PROBLEM("\"%s\" should be %s, not %s%.*s%s", key, expected, quote, QUOTE_LIMIT,
		json ? json_object_get_string(json) : "null", quote);
	return OUTCOME_INVALID;
}

/* Also takes 43600.0 and 4.36e4, which is how other tools write whole numbers back. */
static bool read_integer(json_object *json, int64_t low, int64_t high, int64_t *number)
{
	bool is_number = json_object_is_type(json, json_type_int) ||
			 json_object_is_type(json, json_type_double);
	double value = is_number ? json_object_get_double(json) : NAN;

	if (!(value >= (double)low && value <= (double)high))
		return false;
	*number = (int64_t)value;
	return (double)*number == value;
}

static bool read_unsigned(json_object *json, void *value, size_t size)
{
	int64_t high = size < sizeof(uint64_t) ? ((int64_t)1 << 8 * size) - 1 : NUMBER_LIMIT;
	int64_t number;

	if (!read_integer(json, 0, high, &number))
		return false;
	field_store(value, size, number);
	return true;
}

static bool read_string(struct parcel *parcel, const char *given, const char **string)
{
	char text[STRING_LIMIT];
	size_t size;

	if (!given)
		return false;
	size = strlen(text_from_bytes(given, SIZE_MAX, text, sizeof(text))) + 1;
	*string = memcpy(parcel_alloc(parcel, size), text, size);
	return true;
}

static bool read_connection_id(const char *text, struct np_conn_id *id)
{
	if (!text || strspn(text, HEX) != 8 || text[8] != '-' || strspn(text + 9, HEX) != 8)
		return false;
	*id = (struct np_conn_id){ strtoul(text, NULL, 16), strtoul(text + 9, NULL, 16) };
	return !text[17];
}

static bool read_sizes(json_object *array, uint32_t *sizes, size_t count)
{
	for (size_t i = 0; i < count && i < length_of(array); i++)
		if (!read_unsigned(json_object_array_get_idx(array, i), &sizes[i], sizeof(*sizes)))
			return false;
	return json_object_is_type(array, json_type_array);
}

static bool read_stack(struct parcel *parcel, json_object *array, struct stack *stack)
{
	size_t count = MIN(length_of(array), STACK_FRAMES);
	struct frame *frames = parcel_alloc(parcel, count * sizeof(*frames));
	const char *text;

	for (stack->frames = frames; stack->count < count; stack->count++) {
		if (!read_string(parcel, string_of(json_object_array_get_idx(array, stack->count)),
				 &text))
			return false;
		frames[stack->count] = frame_parse((char *)text);
	}
	frames_claim(frames, count);
	return json_object_is_type(array, json_type_array);
}

/* Returns NULL, or what the value should have been. */
static const char *read_plain(struct parcel *parcel, const struct field *field, json_object *json,
			      void *value)
{
	const char *text = string_of(json);

	switch (field->kind) {
	case FIELD_UNSIGNED:
		return read_unsigned(json, value, field->size) ? NULL : "a whole number in range";
	case FIELD_SIGNED:
		return read_integer(json, -NUMBER_LIMIT, NUMBER_LIMIT, value) ? NULL
									      : "a whole number";
	case FIELD_FLAG:
		field_store(value, field->size, json_object_get_boolean(json));
		return json_object_is_type(json, json_type_boolean) ? NULL : "a boolean";
	case FIELD_TEXT:
		return text && text_from_bytes(text, SIZE_MAX, value, field->size) ? NULL
										   : "a string";
	case FIELD_STRING:
		return read_string(parcel, text, value) ? NULL : "a string";
	case FIELD_ENDPOINT:
		return text && endpoint_parse(text, value) ? NULL : "an address and a port";
	case FIELD_CONNECTION_ID:
		return read_connection_id(text, value) ? NULL : "like \"0123abcd-4567ef89\"";
	case FIELD_SIZES:
		return read_sizes(json, value, field->size / sizeof(uint32_t))
			       ? NULL
			       : "an array of whole numbers";
	case FIELD_STACK:
		return read_stack(parcel, json, value) ? NULL : "an array of strings";
	default: /* the rest are in findings alone */
		return NULL;
	}
}

/* Returns `count` for a name that is not there. */
static size_t name_find(const char *name, const char *const *names, size_t count)
{
	size_t index = 0;

	while (index < count && (!names[index] || strcmp(name, names[index]) != 0))
		index++;
	return index;
}

static enum outcome read_name(struct decoder *decoder, const struct field *field, json_object *json,
			      void *value)
{
	const char *name = string_of(json);
	size_t index;

	if (!name)
		return invalid(decoder, field->key, json, "a string");
	index = name_find(name, field->names, field->count);
	field_store(value, field->size, index < field->count ? index : field->unknown);
	if (index < field->count)
		return OUTCOME_READ;
	decoder->unknown(decoder, field->key, name);
	return field->required ? OUTCOME_FOREIGN : OUTCOME_READ;
}

/* Here and below, the recursion is as deep as the tables, whatever the input. */
static bool fields_have(const struct field *fields, const char *key)
{
	for (const struct field *field = fields; field->kind; field++)
		if (field->key ? !strcmp(field->key, key) : fields_have(field->fields, key))
			return true;
	return false;
}

static void report_unread(struct decoder *decoder, const struct members *members,
			  const struct field *fields)
{
	if (!members->unread)
		return;
	json_object_object_foreach(members->object, key, value)
	{
		(void)value;
		if (!fields_have(fields, key) && strcmp(key, "type") != 0 &&
		    strcmp(key, "time") != 0)
			decoder->unknown(decoder, "field", key);
	}
}

static enum outcome read_fields(struct decoder *decoder, const struct field *fields,
				struct members *members, void *target);

static enum outcome read_object(struct decoder *decoder, const struct field *field,
				json_object *object, void *target)
{
	struct members members;
	enum outcome outcome;

	if (!json_object_is_type(object, json_type_object))
		return invalid(decoder, field->key, object, "made of objects");
	members = members_of(object);
	outcome = read_fields(decoder, field->fields, &members, target);
	if (outcome > OUTCOME_READ)
		return outcome;
	report_unread(decoder, &members, field->fields);
	return OUTCOME_READ;
}

static enum outcome read_list(struct decoder *decoder, const struct field *field,
			      json_object *array, char *holder)
{
	size_t *length = (size_t *)(holder + field->length_offset);

	if (!json_object_is_type(array, json_type_array))
		return invalid(decoder, field->key, array, "an array");
	for (size_t i = 0; *length < field->count && i < length_of(array); i++) {
		char *target = holder + field->items_offset + *length * field->size;
		enum outcome outcome =
			read_object(decoder, field, json_object_array_get_idx(array, i),
				    memset(target, 0, field->size));

		if (outcome == OUTCOME_INVALID)
			return outcome;
		*length += outcome == OUTCOME_READ;
	}
	return *length ? OUTCOME_READ : OUTCOME_EMPTY;
}

static enum outcome read_value(struct decoder *decoder, const struct field *field,
			       json_object *json, void *value)
{
	const char *expected;

	if (field->kind == FIELD_OBJECT)
		return read_object(decoder, field, json, value);
	if (field->kind == FIELD_LIST)
		return read_list(decoder, field, json, value);
	if (field->kind == FIELD_NAME)
		return read_name(decoder, field, json, value);
	expected = read_plain(decoder->parcel, field, json, value);
	return expected ? invalid(decoder, field->key, json, expected) : OUTCOME_READ;
}

static enum outcome read_field(struct decoder *decoder, const struct field *field,
			       struct members *members, void *member)
{
	json_object *json = field->key ? member_take(members, field->key) : NULL;
	size_t used = decoder->parcel->used;
	enum outcome outcome;
	void *value = member;

	if (field->key && !json)
		return field->required ? missing(decoder, field->key) : OUTCOME_EMPTY;
	if (field->indirect)
		value = parcel_alloc(decoder->parcel, field->holder_size ?: field->size);
	outcome = json ? read_value(decoder, field, json, value)
		       : read_fields(decoder, field->fields, members, value);
	if (outcome == OUTCOME_EMPTY)
		decoder->parcel->used = used;
	else if (field->indirect)
		*(void **)member = value;
	return outcome;
}

static enum outcome read_fields(struct decoder *decoder, const struct field *fields,
				struct members *members, void *target)
{
	enum outcome all = OUTCOME_EMPTY;

	for (const struct field *field = fields; field->kind && all <= OUTCOME_READ; field++) {
		enum outcome outcome =
			read_field(decoder, field, members, (char *)target + field->offset);

		all = MAX(all, outcome);
	}
	return all;
}

static enum outcome read_record(struct decoder *decoder, struct members *members)
{
	struct record *record = &decoder->parcel->record;
	json_object *time = member_take(members, "time");
	enum outcome outcome;

	if (time && (!string_of(time) || !timestamp_parse(string_of(time), &record->time_us)))
		return invalid(decoder, "time", time, "an RFC 3339 time");
	outcome = read_fields(decoder, record_fields[record->type], members, record);
	if (record->type == RECORD_START)
		decoder->is_baseline = record->start.baseline;
	return time || decoder->is_baseline ? outcome : missing(decoder, "time");
}

/* Looked at before all else in a start record, since a newer schema may have changed the rest. */
static bool has_newer_schema(struct decoder *decoder, json_object *object)
{
	int64_t schema;

	if (!read_integer(json_object_object_get(object, "schema"), SCHEMA_VERSION + 1,
			  NUMBER_LIMIT, &schema))
		return false;
	PROBLEM("schema %" PRId64 " is newer than schema %d, which this nagleprobe reads", schema,
		SCHEMA_VERSION);
	return true;
}

enum decode_status decode_record(struct decoder *decoder, json_object *object)
{
	struct members members = members_of(object);
	json_object *name = member_take(&members, "type");
	enum outcome outcome;
	size_t type;

	if (!string_of(name)) {
		PROBLEM("the object has no \"type\"");
		return DECODE_INVALID;
	}
	type = name_find(string_of(name), record_names, RECORD_COUNT);
	if (type == RECORD_COUNT) {
		invalid(decoder, "type", name, "one of nagleprobe's");
		decoder->unknown(decoder, "record type", string_of(name));
		return DECODE_UNKNOWN_TYPE;
	}
	if (type == RECORD_FINDING)
		return DECODE_FINDING;
	if (type == RECORD_START && has_newer_schema(decoder, object))
		return DECODE_NEWER_SCHEMA;

	memset(decoder->parcel, 0, offsetof(struct parcel, words));
	decoder->parcel->record.type = type;
	outcome = read_record(decoder, &members);
	if (outcome == OUTCOME_FOREIGN)
		PROBLEM("it has an unknown value");
	if (outcome > OUTCOME_READ)
		return DECODE_INVALID;
	report_unread(decoder, &members, record_fields[type]);
	return DECODE_RECORD;
}
