/*
 * Prints what the verifier kept of some loaded programs: a line for each place in the source that
 * still has code. bpftool can too, but takes seconds for each program in a guest.
 *
 *   kept PROGRAM-ID...
 */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_PLACES 100000

int main(int argc, char **argv)
{
	static struct bpf_line_info places[MOST_PLACES];

	for (int at = 1; at < argc; at++) {
		struct bpf_prog_info info = { .line_info = (__u64)places,
					      .nr_line_info = MOST_PLACES,
					      .line_info_rec_size = sizeof(*places) };
		int program = bpf_prog_get_fd_by_id(strtoul(argv[at], NULL, 10));
		struct btf *btf;

		if (bpf_obj_get_info_by_fd(program, &info, &(__u32){ sizeof(info) }) ||
		    info.nr_line_info > MOST_PLACES)
			err(1, "program %s", argv[at]);
		btf = btf__load_from_kernel_by_id(info.btf_id);
		for (__u32 i = 0; i < info.nr_line_info; i++)
			printf("%s %s:%u\n", info.name,
			       btf__name_by_offset(btf, places[i].file_name_off),
			       BPF_LINE_INFO_LINE_NUM(places[i].line_col));
		btf__free(btf);
	}
	return 0;
}
