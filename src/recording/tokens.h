/* One JSON object as a flat array, so that its keys can be looked up in any order. */
#ifndef NP_RECORDING_TOKENS_H
#define NP_RECORDING_TOKENS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NESTING_LIMIT 32

enum token_kind {
	TOKEN_NULL,
	TOKEN_FALSE,
	TOKEN_TRUE,
	TOKEN_NUMBER,
	TOKEN_STRING,
	TOKEN_ARRAY,  /* its elements follow */
	TOKEN_OBJECT, /* each key follows, and then its value */
};

struct token {
	const char *text; /* of a number, string or key: not terminated, and not checked as UTF-8 */
	uint32_t length;
	uint32_t span; /* how far it is to the next token that this one does not contain */
	uint8_t kind;
	bool used; /* a key that token_find() has been asked for */

	/* An object's keys are mostly asked for in their own order, or are absent. */
	uint32_t resume;   /* how far past its first key the last search ended */
	uint64_t key_bits; /* a key whose bit is clear is absent */
};

enum tokens_status { TOKENS_READ, TOKENS_CUT_OFF, TOKENS_INVALID, TOKENS_TOO_DEEP };

struct tokens;

struct tokens *tokens_new(void);
void tokens_free(struct tokens *tokens);

/*
 * Reads the object at the start of `text`, which begins with '{' and is shorter than 4 GiB.
 * `*object` lasts as long as the text, and until the next call.
 */
enum tokens_status tokens_parse(struct tokens *tokens, const char *text, size_t length,
				struct token **object, size_t *consumed);

bool token_equals(const struct token *token, const char *text);

/* The value of a key, which is then marked as used. NULL if it is absent or null. */
struct token *token_find(struct token *object, const char *key, size_t key_length);

static inline struct token *token_after(struct token *token)
{
	return token + token->span;
}

#endif
