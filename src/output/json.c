#include "output/sinks.h"

#include <json_object.h>
#include <math.h>
#include <unistr.h>

#include "output/sentences.h"
#include "record/names.h"
#include "record/schema.h"
#include "record/stack.h"

#define SENTENCE(member)                                                                           \
	{                                                                                          \
		.key = #member, .kind = FIELD_TEXT, .offset = offsetof(struct sentences, member)   \
	}

static const struct field sentence_fields[] = {
	SENTENCE(pattern),	SENTENCE(why),
	SENTENCE(cost),		SENTENCE(fix),
	SENTENCE(alternatives), SENTENCE(one_liner),
	SENTENCE(stack_note),	SENTENCE(filter),
	SENTENCE(route),	{ 0 },
};

static bool is_zero(const void *value, size_t size)
{
	const char *bytes = value;

	return !bytes[0] && !memcmp(bytes, bytes + 1, size - 1);
}

static size_t list_length(const struct field *field, const char *holder)
{
	return *(const size_t *)(holder + field->length_offset);
}

static bool is_known(const struct field *field, const void *object);

static bool any_known(const struct field *fields, const void *object)
{
	for (const struct field *field = fields; field->kind; field++)
		if (is_known(field, object) &&
		    (field->key || any_known(field->fields, field_value(field, object))))
			return true;
	return false;
}

static bool is_known(const struct field *field, const void *object)
{
	const void *value = field_value(field, object);
	uint64_t number;

	if (field->applies)
		return field->applies(object);
	if (!value)
		return false;
	switch (field->kind) {
	case FIELD_NAME:
		number = field_load(value, field->size);
		return number < field->count && field->names[number];
	case FIELD_TEXT:
		return *(const char *)value;
	case FIELD_STRING:
		return *(const char *const *)value && **(const char *const *)value;
	case FIELD_RATIO:
		return isnormal(*(const double *)value);
	case FIELD_STACK:
		return ((const struct stack *)value)->count;
	case FIELD_LIST:
		return list_length(field, value);
	case FIELD_OBJECT:
		return field->indirect || !field->key || any_known(field->fields, value);
	default:
		return !is_zero(value, field->size);
	}
}

static void member_add(json_object *object, const char *key, json_object *value)
{
	json_object_object_add_ex(object, key, must(value),
				  JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT);
}

static json_object *fields_add(json_object *json, const struct field *fields, const void *object);

static json_object *array_of(const struct field *field, const void *value)
{
	json_object *array = must(json_object_new_array());
	const struct stack *stack = value;
	const uint32_t *sizes = value;
	size_t count = field->size / sizeof(*sizes);

	if (field->kind == FIELD_STACK) {
		for (size_t i = 0; i < stack->count; i++)
			json_object_array_add(array,
					      json_object_new_string(FRAME(&stack->frames[i])));
	} else if (field->kind == FIELD_LIST) {
		for (size_t i = 0; i < list_length(field, value); i++)
			json_object_array_add(
				array, fields_add(must(json_object_new_object()), field->fields,
						  (const char *)value + field->items_offset +
							  i * field->size));
	} else {
		while (count && !sizes[count - 1])
			count--;
		for (size_t i = 0; i < count; i++)
			json_object_array_add(array, json_object_new_uint64(sizes[i]));
	}
	return array;
}

static json_object *json_of(const struct field *field, const void *value)
{
	const struct np_conn_id *id = value;
	char text[ENDPOINT_SIZE];

	switch (field->kind) {
	case FIELD_UNSIGNED:
		return json_object_new_uint64(field_load(value, field->size));
	case FIELD_SIGNED:
		return json_object_new_int64(*(const int64_t *)value);
	case FIELD_RATIO:
		snprintf(text, sizeof(text), "%.6g", *(const double *)value);
		return json_object_new_double_s(*(const double *)value, text);
	case FIELD_FLAG:
		return json_object_new_boolean(field_load(value, field->size) != 0);
	case FIELD_NAME:
		return json_object_new_string(field->names[field_load(value, field->size)]);
	case FIELD_TEXT:
		return json_object_new_string(value);
	case FIELD_STRING:
		return json_object_new_string(*(const char *const *)value);
	case FIELD_ENDPOINT:
		return json_object_new_string(endpoint_format(value, text));
	case FIELD_CONNECTION_ID:
		snprintf(text, sizeof(text), "%08" PRIx32 "-%08" PRIx32, id->send, id->recv);
		return json_object_new_string(text);
	case FIELD_SIZES:
	case FIELD_STACK:
	case FIELD_LIST:
		return array_of(field, value);
	case FIELD_OBJECT:
	case FIELD_END:
		break;
	}
	return fields_add(must(json_object_new_object()), field->fields, value);
}

static json_object *fields_add(json_object *json, const struct field *fields, const void *object)
{
	for (const struct field *field = fields; field->kind; field++) {
		if (!is_known(field, object))
			continue;
		if (field->key)
			member_add(json, field->key, json_of(field, field_value(field, object)));
		else
			fields_add(json, field->fields, field_value(field, object));
	}
	return json;
}

/* JSON allows DEL, C1 controls, line separators and direction marks, which a terminal obeys. */
static void write_line(FILE *stream, const char *line, size_t length)
{
	const char *unwritten = line, *end = line + length;

	for (const char *at = line; at < end;) {
		uint32_t code = (unsigned char)*at;
		int step = code < 0x80 ? 1 : u8_mbtouc(&code, (const uint8_t *)at, end - at);

		if (code >= 0x7f && text_steers_terminal(code)) {
			fwrite(unwritten, 1, at - unwritten, stream);
			fprintf(stream, "\\u%04x", code);
			unwritten = at + step;
		}
		at += step;
	}
	fwrite(unwritten, 1, end - unwritten, stream);
	fputc('\n', stream);
}

static void sentences_add(json_object *object, const struct finding *finding)
{
	struct sentences said;

	sentences_write(finding, &said);
	fields_add(object, sentence_fields, &said);
}

static void json_put(struct sink *sink, const struct record *record)
{
	struct file_sink *json = container_of(sink, struct file_sink, sink);
	char time[TIMESTAMP_SIZE];
	json_object *object = must(json_object_new_object());
	const char *line;
	size_t length;

	member_add(object, "type", json_object_new_string(record_names[record->type]));
	if (record->time_us != NO_TIME)
		member_add(object, "time",
			   json_object_new_string(timestamp_format(record->time_us, time)));
	fields_add(object, record_fields[record->type], record);
	if (record->type == RECORD_FINDING)
		sentences_add(object, record->finding);
	line = must((char *)json_object_to_json_string_length(
		object, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, &length));
	write_line(json->stream, line, length);
	file_sink_check(json);
	json_object_put(object);
}

struct sink *json_sink_new(FILE *stream)
{
	return file_sink_new(sizeof(struct file_sink), stream, json_put);
}
