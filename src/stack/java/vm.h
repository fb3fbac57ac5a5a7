/* HotSpot's own description of its structures, and its methods. */
#pragma once

#include "stack/script.h"

/* ID, the field or for a size NULL, and the types that have had it. */
/* clang-format off */
#define VM_NEEDED(X) \
	X(VERSION, "_vm_major_version", "Abstract_VM_Version") \
	X(HEAPS, "_heaps", "CodeCache") \
	X(ARRAY_LENGTH, "_len", "GrowableArrayBase", "GenericGrowableArray") \
	X(ARRAY_DATA, "_data", "GrowableArray<int>") \
	X(HEAP_MEMORY, "_memory", "CodeHeap") \
	X(HEAP_SEGMENTS, "_segmap", "CodeHeap") \
	X(HEAP_SHIFT, "_log2_segment_size", "CodeHeap") \
	X(SPACE_LOW, "_low", "VirtualSpace") \
	X(SPACE_HIGH, "_high", "VirtualSpace") \
	X(BLOCK_SIZE, NULL, "HeapBlock") \
	X(BLOB_NAME, "_name", "CodeBlob") \
	X(BLOB_FRAME_WORDS, "_frame_size", "CodeBlob") \
	X(BLOB_DATA, "_data_offset", "CodeBlob") \
	X(CODE_METHOD, "_method", "nmethod", "CompiledMethod") \
	X(CODE_POSITIONS, "_scopes_pcs_offset", "nmethod") \
	X(CODE_SAVED_PC, "_orig_pc_offset", "nmethod") \
	X(POSITION_SIZE, NULL, "PcDesc") \
	X(POSITION_PC, "_pc_offset", "PcDesc") \
	X(POSITION_SCOPE, "_scope_decode_offset", "PcDesc") \
	X(METHOD_CONSTANT, "_constMethod", "Method") \
	X(CONSTANT_SIZE, NULL, "ConstMethod") \
	X(CONSTANT_POOL, "_constants", "ConstMethod") \
	X(CONSTANT_NAME, "_name_index", "ConstMethod") \
	X(CONSTANT_CODE_SIZE, "_code_size", "ConstMethod") \
	X(CONSTANT_FLAGS, "_flags", "ConstMethod") \
	X(POOL_SIZE, NULL, "ConstantPool") \
	X(POOL_CLASS, "_pool_holder", "ConstantPool") \
	X(CLASS_NAME, "_name", "Klass") \
	X(SYMBOL_LENGTH, "_length", "Symbol") \
	X(SYMBOL_BODY, "_body", "Symbol")
#define VM_OF_SOME(X) \
	X(BLOB_CODE_BEGIN, "_code_begin", "CodeBlob") \
	X(BLOB_CODE_OFFSET, "_code_offset", "CodeBlob") \
	X(BLOB_MUTABLE, "_mutable_data", "CodeBlob") \
	X(BLOB_RELOCATIONS, "_relocation_size", "CodeBlob") \
	X(CODE_IMMUTABLE, "_immutable_data", "nmethod") \
	X(CODE_SCOPES_BEGIN, "_scopes_data_begin", "CompiledMethod") \
	X(CODE_SCOPES_OFFSET, "_scopes_data_offset", "nmethod") \
	X(CODE_DEPENDENCIES, "_dependencies_offset", "nmethod") \
	X(CODE_METADATA, "_metadata_offset", "nmethod") \
	X(POOL_FILE, "_source_file_name_index", "ConstantPool") \
	X(CLASS_FILE, "_source_file_name_index", "InstanceKlass")
/* clang-format on */

#define VM_ID(id, ...) VM_##id,
enum vm_member { VM_NEEDED(VM_ID) VM_OF_SOME(VM_ID) VM_MEMBERS };

/* An offset, a size, or the address of a static field. */
struct vm {
	uint64_t at[VM_MEMBERS];
	bool has[VM_MEMBERS];
};

#define VM(id) (((const struct vm *)script->state)->at[VM_##id])
#define VM_HAS(id) (((const struct vm *)script->state)->has[VM_##id])

enum script_status vm_identify(struct script *script, const struct memory *memory, const char *file,
			       char note[SCRIPT_NOTE_SIZE]);

/* The next number of HotSpot's packed tables. */
uint32_t vm_number(const struct script *script, struct reel *reel);

/* Where a method's bytecode starts. */
uint64_t vm_bytecode(const struct script *script, const struct memory *memory, uint64_t method);

/* `index` is into that. One that is outside it gives no line. */
enum place_status vm_place(const struct script *script, const struct memory *memory,
			   uint64_t method, uint64_t index, struct script_place *place);
