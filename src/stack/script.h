/* What the readers of each runtime's frames share. No address from a target is trusted. */
#pragma once

#include "control.h"
#include "record/model.h"
#include "stack/step.h"

#define SCRIPT_NAME_SIZE 160
#define SCRIPT_PATH_SIZE 512
#define SCRIPT_SYMBOLS 16
#define SCRIPT_NOTE_SIZE 160
#define WALK_STEPS 512

/* One runtime in one process. */
struct script {
	const struct language *language;
	struct np_runtime runtime;
	/* Of the language's symbols; 0 for one that is missing. */
	uint64_t symbols[SCRIPT_SYMBOLS], symbol_sizes[SCRIPT_SYMBOLS];
	unsigned int version;
	void *state; /* the language's own, zeroed at first */
};

struct script_place {
	char function[SCRIPT_NAME_SIZE];
	char file[SCRIPT_PATH_SIZE]; /* "" for a function that is built in */
	unsigned int line;	     /* 0 if it is not known */
};

/* Takes the frames of one stack, innermost first. */
struct walk {
	const struct memory *memory;
	/* Returns false once it wants no more. */
	bool (*add)(struct walk *walk, const struct script_place *place);
	const char *note; /* why a line is missing, or the rest of the frames */
	int root;	  /* the process's root folder */
};

enum progress { GO_ON, DONE, LOST }; /* of a walk, at each frame */
enum script_status { SCRIPT_KNOWN, SCRIPT_STARTING, SCRIPT_UNKNOWN };
enum place_status { PLACE_NAMED, PLACE_NO_CALL, PLACE_UNREADABLE };

/* Has `place` if the kernel side notes its frames, and `walk` if they are on the native stack. */
struct language {
	enum runtime runtime;
	const char *files[2]; /* how the name of its program or library starts, after any "lib" */
	/* A file that defines the first is this runtime. The last need not be exported. */
	const char *symbols[SCRIPT_SYMBOLS];
	size_t state_size;
	/* Fills in the rest of `script`, or else `note`. `file` is the name of that file. */
	enum script_status (*identify)(struct script *script, const struct memory *memory,
				       const char *file, char note[SCRIPT_NOTE_SIZE]);
	enum place_status (*place)(const struct script *script, const struct memory *memory,
				   const struct np_script_frame *frame, struct script_place *place);
	/* From the first frame that no file has rules for. Returns false if it lost its way. */
	bool (*walk)(const struct script *script, struct walk *walk, struct cursor *cursor);
};

extern const struct language python_language, php_language, ruby_language, java_language,
	node_language;
