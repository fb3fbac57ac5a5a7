#include "output/html/parts.h"

#include "output/html/text.h"
#include "record/comparison.h"
#include "record/names.h"

static void print_card(FILE *out, const char *tag, const char *title, const char *note,
		       const struct comparison *comparison)
{
	html_print(out,
		   "<article class=\"card comparison\"><h3><span class=\"tag $\">$</span> $</h3>"
		   "<p>$</p>\n",
		   tag, tag, title, note);
	if (comparison->count)
		html_print(out, "<div role=\"table\"><p role=\"row\"><i></i><b>$</b><b>$</b></p>\n",
			   comparison->heads[0], comparison->heads[1]);
	for (size_t i = 0; i < comparison->count; i++)
		html_print(out, "<p role=\"row\"><i>$</i><span>$</span><span>$</span></p>\n",
			   comparison->rows[i].label, comparison->rows[i].cells[0],
			   comparison->rows[i].cells[1]);
	fputs(comparison->count ? "</div></article>\n" : "</article>\n", out);
}

void comparison_print_finding(FILE *out, const struct finding *finding)
{
	struct comparison comparison;

	comparison_of_finding(finding, &comparison);
	print_card(out, status_names[finding->status], WORDS(finding, finding),
		   cause_table[finding->cause].title, &comparison);
}

void comparison_print_trial(FILE *out, const struct trial *trial)
{
	struct comparison comparison;
	char verdict[SENTENCE_SIZE];

	comparison_of_trial(trial, &comparison);
	print_card(out, "trial", trial->comm, comparison_verdict(trial, verdict), &comparison);
}
