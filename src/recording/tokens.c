#include "recording/tokens.h"

#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "util/util.h"

struct tokens {
	uintptr_t text;
	size_t length;
	size_t count;
	size_t depth;
	size_t unescaped_used;
	enum tokens_status status;
	struct token *open[NESTING_LIMIT];
	struct token *all;
	char *unescaped;
	size_t room; /* the longest text that those two are sure to hold */
};

struct tokens *tokens_new(void)
{
	return xalloc(sizeof(struct tokens));
}

void tokens_free(struct tokens *tokens)
{
	free(tokens->all);
	free(tokens->unescaped);
	free(tokens);
}

/* Every token takes two bytes with its comma or its closing bracket, but for those still open. */
static size_t token_limit(const struct tokens *tokens)
{
	return tokens->room / 2 + NESTING_LIMIT + 1;
}

static void make_room(struct tokens *tokens, size_t length)
{
	if (length <= tokens->room)
		return;
	free(tokens->all);
	free(tokens->unescaped);
	tokens->room = length + length / 4;
	tokens->all = xalloc(token_limit(tokens) * sizeof(struct token));
	tokens->unescaped = xalloc(tokens->room);
}

/* As in all of yajl's callbacks, 0 stops the parser. */
static inline int add(struct tokens *tokens, enum token_kind kind, const char *text, size_t length)
{
	if (tokens->count == token_limit(tokens))
		return 0;
	/* A string that had escapes comes in a buffer that yajl will use again. */
	if (length && (uintptr_t)text - tokens->text >= tokens->length) {
		if (length > tokens->room - tokens->unescaped_used)
			return 0;
		text = memcpy(tokens->unescaped + tokens->unescaped_used, text, length);
		tokens->unescaped_used += length;
	}
	tokens->all[tokens->count++] = (struct token){
		.text = length ? text : "", .length = length, .span = 1, .kind = kind
	};
	return 1;
}

static int on_null(void *tokens)
{
	return add(tokens, TOKEN_NULL, NULL, 0);
}

static int on_boolean(void *tokens, int value)
{
	return add(tokens, value ? TOKEN_TRUE : TOKEN_FALSE, NULL, 0);
}

static int on_number(void *tokens, const char *text, size_t length)
{
	return add(tokens, TOKEN_NUMBER, text, length);
}

static int on_string(void *tokens, const unsigned char *text, size_t length)
{
	return add(tokens, TOKEN_STRING, (const char *)text, length);
}

static uint64_t key_bit(const char *key, size_t length)
{
	size_t hash = length ? length * 7 + (size_t)(key[0] * 3 + key[length - 1] * 11) : 0;

	return (uint64_t)1 << hash % 64;
}

static int on_key(void *context, const unsigned char *text, size_t length)
{
	struct tokens *tokens = context;

	tokens->open[tokens->depth - 1]->key_bits |= key_bit((const char *)text, length);
	return add(tokens, TOKEN_STRING, (const char *)text, length);
}

static int descend(struct tokens *tokens, enum token_kind kind)
{
	if (tokens->depth == NESTING_LIMIT) {
		tokens->status = TOKENS_TOO_DEEP;
		return 0;
	}
	tokens->open[tokens->depth++] = &tokens->all[tokens->count];
	return add(tokens, kind, NULL, 0);
}

static int on_object(void *tokens)
{
	return descend(tokens, TOKEN_OBJECT);
}

static int on_array(void *tokens)
{
	return descend(tokens, TOKEN_ARRAY);
}

static int on_close(void *context)
{
	struct tokens *tokens = context;
	struct token *opened = tokens->open[--tokens->depth];

	opened->span = &tokens->all[tokens->count] - opened;
	if (!tokens->depth)
		tokens->status = TOKENS_READ;
	return tokens->depth > 0;
}

enum tokens_status tokens_parse(struct tokens *tokens, const char *text, size_t length,
				struct token **object, size_t *consumed)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_boolean,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_close,
		.yajl_start_array = on_array,
		.yajl_end_array = on_close,
	};
	yajl_handle parser = yajl_alloc(&callbacks, NULL, tokens);

	make_room(tokens, length);
	tokens->text = (uintptr_t)text;
	tokens->length = length;
	tokens->count = tokens->depth = tokens->unescaped_used = 0;
	tokens->status = TOKENS_INVALID;
	yajl_config(parser, yajl_dont_validate_strings, 1);
	if (yajl_parse(parser, (const unsigned char *)text, length) == yajl_status_ok)
		tokens->status = TOKENS_CUT_OFF;
	*object = tokens->all;
	*consumed = yajl_get_bytes_consumed(parser);
	yajl_free(parser);
	return tokens->status;
}

bool token_equals(const struct token *token, const char *text)
{
	return token->length == strlen(text) && !memcmp(token->text, text, token->length);
}

static struct token *find_key(struct token *at, const struct token *end, const char *key,
			      size_t length)
{
	for (; at < end; at = token_after(at + 1))
		if (at->length == length && at->text[0] == key[0] && !memcmp(at->text, key, length))
			return at;
	return NULL;
}

struct token *token_find(struct token *object, const char *key, size_t key_length)
{
	struct token *first = object + 1, *resume = first + object->resume, *found;

	if (!(object->key_bits & key_bit(key, key_length)))
		return NULL;
	found = find_key(resume, token_after(object), key, key_length);
	if (!found)
		found = find_key(first, resume, key, key_length);
	if (!found)
		return NULL;
	found->used = true;
	object->resume = token_after(found + 1) - first;
	return found[1].kind == TOKEN_NULL ? NULL : found + 1;
}
